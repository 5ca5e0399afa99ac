"""`validate`: what a run would send and cost, found by running it with no model."""

import math
from collections import Counter
from dataclasses import dataclass, field

from evals.config.freeze import load_eval
from evals.core import (
    TOKEN_LIMITS,
    Backend,
    InputError,
    JsonObject,
    Reply,
    Request,
    SampleError,
    Tariff,
)
from evals.core.spec import RunSpec
from evals.engine.run_state import Part
from evals.engine.trial import Trial
from evals.prompt.size import tokens_in
from evals.runner.build import models_by_role
from evals.runner.result import Observer
from evals.runner.run import Run
from evals.util import jsonio

_USUAL_REPLY_TOKENS = 100
_PROMPT_FIELDS = "system", "messages", "prompt", "input", "tools"


@dataclass
class Preview:
    """What a run would send, and roughly what that would cost."""

    eval: str
    model: str
    samples: int = 0
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    first_requests: list[JsonObject] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Listener:
    """Takes each request in place of its back end, and adds it to the estimate."""

    def __init__(self, preview: Preview, spec: RunSpec, shown: int) -> None:
        self._preview, self._repeats, self._shown = preview, spec.repeats, shown
        # Other code may not cope with an empty reply, and may never end.
        self.follows_through: bool = load_eval(spec.eval.class_).is_declarative()
        self._models = models_by_role(spec)
        #: Two rows that ask the same may then differ in the state that they start from.
        self._has_environment = bool(spec.environment)
        self._latest: Trial | None = None
        #: By the hash of a row or of a first request, the first sample that had it.
        self._first_with: dict[str, str | None] = {}
        self.duplicates: list[tuple[str | None, str | None]] = []
        self.too_long: Counter[str] = Counter()

    def _is_batched(self, role: str) -> bool:
        return role in self._models and self._models[role].batch

    def __call__(
        self, request: Request, backend: Backend, tariff: Tariff | None, trial: Trial
    ) -> Reply:
        preview, sample_id, body = self._preview, trial.key.sample_id, backend.body(request)
        if trial is not self._latest:
            self._latest = trial
            # The row counts too: multiple choice shuffles the options of two equal rows apart.
            asked = None if self._has_environment else jsonio.digest(body)
            marks = filter(None, [asked, trial.row_hash])
            firsts = [self._first_with.setdefault(mark, sample_id) for mark in marks]
            if first := next((first for first in firsts if first != sample_id), None):
                self.duplicates.append((first, sample_id))
        if len(preview.first_requests) < self._shown:
            shown = {"sample_id": sample_id, "role": request.role, "body": body}
            preview.first_requests.append(shown)
        read = tokens_in([body.get(key) for key in _PROMPT_FIELDS])
        limit = next((body[name] for name in TOKEN_LIMITS if name in body), math.inf)
        wrote = int(min(limit, _USUAL_REPLY_TOKENS)) * body.get("n", 1)
        preview.requests += self._repeats
        preview.input_tokens += read * self._repeats
        preview.output_tokens += wrote * self._repeats
        usage = {"prompt_tokens": read, "completion_tokens": wrote}
        cost = (
            tariff.cost({"usage": usage, "batch": self._is_batched(request.role)}) if tariff else 0
        )
        if cost is None or preview.cost_usd is None:
            preview.cost_usd = None
        else:
            preview.cost_usd += cost * self._repeats
        if tariff and read > (window := tariff.context_window or math.inf):
            self.too_long[f"{tariff.label}'s context window of {window:,} tokens"] += 1
        if not self.follows_through:
            trial.failures[None] = SampleError("preview", "validate stops at the first request.")
            raise trial.failures[None]
        return Reply([""] * request.params.get("n", 1))


def preview(spec: RunSpec, shown: int) -> Preview:
    found = Preview(spec.eval.name, spec.model_label)
    listener = _Listener(found, spec, shown)
    run = Run(spec.model_copy(update={"repeats": 1}), None, Observer(), Part("preview"))
    run.state.guards.preview = listener
    _walk(run, listener.follows_through, found)
    state = run.state
    if pairs := listener.duplicates:
        state.warn(
            f"Duplicate samples: {len(pairs):,}, such as {pairs[0][1]}, "
            f"which asks the same as {pairs[0][0]}."
        )
    for limit, count in listener.too_long.items():
        state.warn(f"Prompts that look longer than {limit}: {count:,}.")
    if not listener.follows_through:
        state.warn(
            f"{spec.eval.class_} may ask more: the estimate has only each sample's first request."
        )
    found.samples, found.warnings = state.planned, list(state.warnings.values())
    return found


def _walk(run: Run, follows_through: bool, found: Preview) -> None:
    state, failure = run.state, None
    try:
        run()
    except InputError as error:
        failure = error
    if state.interrupted:
        raise KeyboardInterrupt
    if state.halted:
        raise InputError(state.halted)
    if "preview" in state.warnings and not found.requests:
        raise InputError(f"No sample got as far as a request. {state.warnings['preview']}")
    # Someone's own `run` may fail to add up the results, of which there are none here.
    may_lack_replies = found.requests and not follows_through
    if failure and (not may_lack_replies or isinstance(failure.__cause__, InputError)):
        raise failure
