"""`versus=[A,B]`: the replies of two finished runs, as the rows of a new one."""

import copy
from collections.abc import Iterator
from pathlib import Path

from evals.analysis.comparing.pairing import ScoredSample, pair_samples
from evals.analysis.comparing.replies import asked_of_both, first_repeats
from evals.analysis.results import Results
from evals.config import overrides as grammar
from evals.config.invocation import Invocation
from evals.core import InputError, JsonObject
from evals.core.provenance import Side, Sides
from evals.core.spec import PASSED_ROWS, VERSUS_CLASS, RunSpec
from evals.data.files import passed_rows
from evals.data.tables import marks_must_pass
from evals.store.masking import lost_secret
from evals.store.tally import B_FAILED

_FROM_THE_RUNS = ("model", "solver", "eval", "eval_set", "eval.args.samples_jsonl")


def needs_baseline(spec: RunSpec) -> bool:
    """For a verdict of its own, any run does but one that holds both sides."""
    return spec.eval.class_ != VERSUS_CLASS


def with_pairs(invocation: Invocation) -> Invocation:
    """The command as one that runs `eval=versus` on rows that are passed to it."""
    for key in sorted(invocation.keys):
        if key in _FROM_THE_RUNS or key.startswith("model."):
            raise InputError(f"versus asks only a judge, so it takes no {key}. Use judge=MODEL.")
    if not any(key.partition(".")[0] == "judge" for key in invocation.keys):
        raise InputError("versus needs a judge: add judge=MODEL.")
    a, b = map(_finished, invocation.versus)
    pairing = pair_samples(a, b, by_grades=False)
    answered = [(x, y) for x, y in zip(pairing.a, pairing.b, strict=True) if x.errored < 1]
    if all(y.errored == 1 for _, y in answered):
        raise InputError(f"{a.run_id} and {b.run_id} have answered no sample in common.")
    answered.sort(key=lambda both: both[0].key.place)
    if not (rows := list(_rows(a, b, answered))):
        raise InputError(str(lost_secret()))
    unpaired = len(pairing.padded.a) - len(rows) + pairing.dropped
    other = copy.copy(invocation)
    other.rows = passed_rows(rows)
    first, second = (Side(run_id=run.run_id, name=_name(run, a, b)) for run in (a, b))
    other.sides = Sides(a=first, b=second, pairs=len(rows), unpaired=unpaired)
    facts = [f for f in ("cluster", "group") if all(f in x.first.facts for x, _ in answered)]
    given = {"model": "dummy", "eval": "versus", "eval.args.samples_jsonl": PASSED_ROWS}
    given |= {f"eval.args.{fact}_by": fact for fact in facts}
    other.overrides = [*(grammar.assignment(*each) for each in given.items()), *other.overrides]
    other.parsed = grammar.parse(other.overrides)
    return other


def _finished(folder: Path) -> Results:
    run = Results(folder)
    if run.is_versus:
        raise InputError(f"{folder} is itself a run of versus. Name two runs that gave replies.")
    run.require_all_samples("versus")
    return run


def _name(run: Results, a: Results, b: Results) -> str:
    return f"{run.name} ({run.run_id})" if a.name == b.name else run.name


def _rows(
    a: Results, b: Results, pairs: list[tuple[ScoredSample, ScoredSample]]
) -> Iterator[JsonObject]:
    ours = first_repeats(a, [x for x, _ in pairs], lambda outcome: not outcome.error)
    replied = [y for _, y in pairs if y.errored < 1]
    theirs = iter(first_repeats(b, replied, lambda outcome: not outcome.error))
    for x, (_, sample) in zip(ours, pairs, strict=True):
        y = next(theirs) if sample.errored < 1 else None
        first, second = x.real_reply, y.real_reply if y else ""
        if first is None or second is None:
            continue
        row = dict(x.outcome.get("fields") or {})
        row |= {name: x.outcome[name] for name in ("id", "cluster", "group") if name in x.outcome}
        row |= {"input": asked_of_both(x, y or x), "reply_a": first, "reply_b": second}
        row |= {} if y else {B_FAILED: True}
        yield {name: value for name, value in row.items() if not marks_must_pass(name)}
