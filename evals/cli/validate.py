"""`evals validate [overrides]`."""

import json
import re

from evals import wording
from evals.cli import terminal
from evals.cli.arguments import Parser, invocation_of
from evals.config.invocation import Invocation
from evals.core import InputError, total
from evals.interop.hosted import sharing_workers
from evals.runner.planning import plan_for
from evals.runner.preview import Preview, preview

_SHOWN = 2


def main(argv: list[str]) -> int:
    parser = Parser(
        "evals validate", "Check config and data, and estimate the cost. Sends nothing."
    )
    parser.add_settings()
    parser.add_argument(
        "--limit", type=int, default=_SHOWN, metavar="N", help="how many requests to print"
    )
    parser.add_json()
    options = parser.parse_intermixed_args(argv)
    return validate(invocation_of(options), options.limit, as_json=options.json)


@sharing_workers()
def validate(invocation: Invocation, limit: int = _SHOWN, *, as_json: bool) -> int:
    plan = plan_for(invocation)
    previews = []
    for job in plan.jobs:
        try:
            if job.spec is None:
                raise InputError(job.error)
            previews.append(preview(job.spec, limit))
        except InputError as error:
            if not plan.is_sweep:
                raise
            terminal.error(f"{job.label}: {error}")
        else:
            if not as_json:
                _show(previews[-1])
    if as_json:
        terminal.out_json(previews if plan.is_sweep else previews[0])
    elif len(previews) > 1:
        cost = total(found.cost_usd for found in previews)
        terminal.out(f"All {len(previews)} jobs: cost {wording.dollars(cost)}.")
    return 0 if len(previews) == len(plan.jobs) else 2


def _show(found: Preview) -> None:
    for request in found.first_requests:
        terminal.out(f"{request['sample_id']} asks the {request['role']}:")
        body = json.dumps(request["body"], ensure_ascii=False, indent=2, default=str)
        terminal.out(re.sub(r"(;base64,)[\w+/=]{40,}", r"\1...", body))
    terminal.out(
        f"{found.eval} on {found.model} is valid: "
        f"{wording.counted(found.samples, 'sample')}, {wording.counted(found.requests, 'request')}."
    )
    terminal.out(
        f"Estimate: {found.input_tokens:,} input tokens and {found.output_tokens:,} output "
        f"tokens, assuming up to 100 for each reply; cost {wording.dollars(found.cost_usd)}. A "
        "reasoning model writes far more.\n"
    )
