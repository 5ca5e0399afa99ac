"""`validate`: what a run would send and cost, found by running it with no model."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from evals.core.errors import InputError, SampleError
from evals.core.spec import RunSpec
from evals.models.model import Model
from evals.models.params import TOKEN_LIMITS
from evals.record.base import Trial, current_trial
from evals.runner.result import Observer
from evals.runner.run import Run
from evals.util import jsonio

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_TOKENS_AN_IMAGE = 800
_USUAL_REPLY_TOKENS = 100


@dataclass
class Preview:
    eval: str
    model: str
    samples: int = 0
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    first_requests: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Listener:
    def __init__(self, preview: Preview, spec: RunSpec, shown: int) -> None:
        self._preview, self._repeats, self._shown = preview, spec.repeats, shown
        # Only our templates are known to cope with an empty reply, and to end.
        self.follows_through = spec.eval.class_.startswith("evals.")
        self._latest: Trial | None = None
        #: By the hash of a row or of a first request, the first sample that had it.
        self._first_with: dict[str, str | None] = {}
        self.duplicates: list[tuple[str | None, str | None]] = []
        self.too_long: Counter[str] = Counter()

    def __call__(self, asker: Any, body: dict[str, Any]) -> None:
        preview, trial = self._preview, current_trial()
        sample_id = trial.sample_id if trial else None
        if trial is not self._latest:
            self._latest = trial
            # The row counts too: multiple choice shuffles the options of two equal rows apart.
            marks = filter(None, [jsonio.digest(body), trial.row_hash if trial else None])
            firsts = [self._first_with.setdefault(mark, sample_id) for mark in marks]
            if first := next((first for first in firsts if first != sample_id), None):
                self.duplicates.append((first, sample_id))
        if len(preview.first_requests) < self._shown:
            where = {"sample_id": sample_id, "role": getattr(asker, "role", "model")}
            preview.first_requests.append({**where, "body": body})
        read = _tokens([body.get(key) for key in ("messages", "prompt", "input", "tools")])
        limit = next((body[name] for name in TOKEN_LIMITS if name in body), math.inf)
        wrote = int(min(limit, _USUAL_REPLY_TOKENS)) * body.get("n", 1)
        preview.requests += self._repeats
        preview.input_tokens += read * self._repeats
        preview.output_tokens += wrote * self._repeats
        pricing = getattr(asker, "pricing", None)
        cost = pricing and pricing.cost({"prompt_tokens": read, "completion_tokens": wrote})
        if cost is None or preview.cost_usd is None:
            preview.cost_usd = None
        else:
            preview.cost_usd += cost * self._repeats
        if isinstance(asker, Model) and read > (window := asker.pricing.context_window or math.inf):
            self.too_long[f"{asker.spec.label}'s context window of {window:,} tokens"] += 1
        if not self.follows_through:
            stop = SampleError("preview", "validate goes as far as a sample's first request.")
            if trial:
                trial.failures["", ""] = stop
            raise stop


def preview(spec: RunSpec, shown: int) -> Preview:
    found = Preview(spec.eval.name, spec.model_label)
    listener = _Listener(found, spec, shown)
    run = Run(spec.model_copy(update={"repeats": 1}), None, Observer(), preview=listener)
    _walk(run, listener.follows_through, found)
    context = run.context
    if pairs := listener.duplicates:
        context.warn(
            f"Duplicate samples: {len(pairs):,}, such as {pairs[0][1]}, "
            f"which asks the same as {pairs[0][0]}."
        )
    for limit, count in listener.too_long.items():
        context.warn(f"Prompts that look longer than {limit}: {count:,}.")
    if not listener.follows_through:
        context.warn(
            f"{spec.eval.class_} may ask more: the estimate has only each sample's first request."
        )
    found.samples, found.warnings = context.planned, list(context.warnings.values())
    return found


def _walk(run: Run, follows_through: bool, found: Preview) -> None:
    context, failure = run.context, None
    try:
        run()
    except InputError as error:
        failure = error
    if context.interrupted:
        raise KeyboardInterrupt
    if context.halted:
        raise InputError(context.halted)
    if "preview" in context.warnings and not found.requests:
        raise InputError(f"No sample got as far as a request. {context.warnings['preview']}")
    # Someone's own `run` may fail to add up the results, of which there are none here.
    may_lack_replies = found.requests and not follows_through
    if failure and (not may_lack_replies or isinstance(failure.__cause__, InputError)):
        raise failure


def _tokens(value: Any) -> int:
    """A rough count: no tokenizer fits every model, and fetching one needs the network."""
    if isinstance(value, list):
        return sum(map(_tokens, value))
    if isinstance(value, dict):
        if "image_url" in value:
            return _TOKENS_AN_IMAGE
        rest = [item for key, item in value.items() if key != "role"]
        return _tokens(rest) + _TOKENS_A_MESSAGE * ("role" in value)
    return math.ceil(len(str(value or "").encode(errors="replace")) / _BYTES_A_TOKEN)
