"""The recorder's interface, and the sample in whose name it records."""

from __future__ import annotations

import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from evals.core.errors import Halt, SampleError
from evals.store.events import Event, Line, new_run_id, now, sample_index, trial_key
from evals.store.tally import Tally
from evals.util import jsonio, redaction


@dataclass(eq=False)
class Trial:
    """One repeat of one sample, while it runs."""

    recorder: RecorderBase
    sample_id: str | None = None
    repeat: int = 0
    #: Which of the eval's calls to `eval_all_samples` this belongs to.
    loop: int = 0
    row_hash: str | None = None
    sample: Any = None
    #: Events that wait to be written with the outcome, so that a log never has half a sample.
    held: list[Line] | None = None
    paused: bool = False
    #: True if the log has this trial's outcome already, and it runs only for what it returns.
    finished: bool = False
    #: This trial's calls in the log that have not been replayed yet.
    saved: list[Line] | None = None
    inexact_replay: bool = False
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: Calls that failed. They fail the sample even if the eval catches the exception.
    failures: dict[tuple[str, str], SampleError] = field(default_factory=dict)
    truncated: bool = False
    #: Objects of which each trial has its own copy, by the id of the original.
    copies: dict[int, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return trial_key(self.sample_id, self.repeat, self.loop)


_TRIAL: ContextVar[Trial | None] = ContextVar("trial", default=None)


def current_trial() -> Trial | None:
    return _TRIAL.get()


@contextmanager
def in_trial(trial: Trial) -> Iterator[None]:
    token = _TRIAL.set(trial)
    try:
        yield
    finally:
        _TRIAL.reset(token)


class RecorderBase:
    """Keeps events in memory. A subclass also writes them somewhere."""

    def __init__(self, run_spec: Any = None) -> None:
        self.run_spec = run_spec
        spec = run_spec if isinstance(run_spec, Mapping) else getattr(run_spec, "__dict__", {})
        self.spec = {"run_id": new_run_id(), "created_by": "", **jsonio.plain(spec)}
        self.tally = Tally()
        self.final_report: Any = None
        self.next_event_id = 0
        #: Runs once, before the first event; a run makes or mends its folder here.
        self.prepare: Callable[[], None] = lambda: None
        self.started = False
        self._sealed = False
        self._events: list[Line] = []
        self._lock = threading.RLock()
        self._named: dict[str | None, Trial] = {}

    def trial_named(self, sample_id: str | None) -> Trial:
        """The trial for events outside the sample loop."""
        trial = current_trial()
        if trial and trial.recorder is self and sample_id in (None, trial.sample_id):
            return trial
        with self._lock:
            return self._named.setdefault(sample_id, Trial(self, sample_id))

    @contextmanager
    def as_default_recorder(self, sample_id: str) -> Iterator[None]:
        with in_trial(self.trial_named(sample_id)):
            yield

    def current_sample_id(self) -> str | None:
        return self.trial_named(None).sample_id

    def pause(self) -> None:
        """Drop this sample's events until `unpause`. Calls to a model are still logged."""
        self.trial_named(None).paused = True

    def unpause(self) -> None:
        self.trial_named(None).paused = False

    def start(self) -> None:
        """Called once the checks are over, before anything is sent."""
        if self.started:
            return
        with self._lock:
            if not self.started:
                self.prepare()
                self._open()
                self.started = True

    def _open(self) -> None:
        """Make ready whatever `_write` needs."""

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """For writing the report: samples that an interrupt left running can add nothing more."""
        with self._lock:
            self._sealed = True
            try:
                yield
            finally:
                self.close()

    def close(self) -> None:
        """Release whatever `_open` took."""

    def failures_outside_samples(self) -> list[SampleError]:
        return [error for trial in self._named.values() for error in trial.failures.values()]

    def commit(self, trial: Trial, events: list[Line]) -> None:
        """Number the events and write them together."""
        self.start()
        with self._lock:
            if self._sealed:
                raise Halt("The run is over.")
            lines = [self._line(trial, event) for event in events]
            self._write(lines)
            for line in lines:
                self.tally.add(line)

    def recall(self, trial: Trial, events: list[Line]) -> None:
        """Make events that the log already has visible to `get_events`."""
        with self._lock:
            self._events += [self._line(trial, event, -1) for event in events]

    def _line(self, trial: Trial, event: Line, event_id: int | None = None) -> Line:
        if event_id is None:
            event_id, self.next_event_id = self.next_event_id, self.next_event_id + 1
        line = {
            "run_id": self.spec["run_id"],
            "event_id": event_id,
            "sample_id": trial.sample_id,
            **event,
            "created_by": self.spec["created_by"],
            "created_at": now(),
            "repeat": trial.repeat,
            "row_hash": trial.row_hash,
        }
        if trial.loop:
            line["loop"] = trial.loop
        return line

    def _write(self, lines: list[Line]) -> None:
        self._events += lines

    def _stored(self, type: str) -> list[Line]:
        with self._lock:
            return [line for line in self._events if line["type"] == type]

    def get_events(self, type: str) -> list[Event]:
        """In the order of the samples, so that a metric does not depend on which finished first."""
        trial = self.trial_named(None)
        held = [self._line(trial, e, -1) for e in trial.held or () if e["type"] == type]
        lines = sorted(
            self._stored(type) + held,
            key=lambda e: (e.get("loop", 0), sample_index(e["sample_id"]), e.get("repeat", 0)),
        )
        return [Event.from_line(line) for line in lines]

    def get_metrics(self) -> list[dict[str, Any]]:
        return [event.data for event in self.get_events("metrics")]

    def get_scores(self, key: str) -> list[Any]:
        return [metrics[key] for metrics in self.get_metrics()]

    def record_final_report(self, final_report: Any, **extra: Any) -> None:
        self.final_report = final_report

    def record_event(self, type: str, data: Any = None, sample_id: str | None = None) -> None:
        trial = self.trial_named(sample_id)
        if trial.paused:
            return
        event = {"type": type, "data": data}
        if trial.held is None:
            self.commit(trial, [event])
        else:
            trial.held.append(event)

    def record_match(
        self,
        correct: bool,
        *,
        expected: Any = None,
        picked: Any = None,
        sample_id: str | None = None,
        **extra: Any,
    ) -> None:
        if isinstance(expected, list) and len(expected) == 1:
            expected = expected[0]
        data = {"correct": bool(correct), "expected": expected, "picked": picked, **extra}
        self.record_event("match", data, sample_id)

    def record_sampling(
        self, prompt: Any, sampled: Any, sample_id: str | None = None, **extra: Any
    ) -> None:
        self.record_event("sampling", {"prompt": prompt, "sampled": sampled, **extra}, sample_id)

    def record_metrics(self, **metrics: Any) -> None:
        self.record_event("metrics", metrics)

    def record_error(self, msg: str, error: BaseException | None = None, **extra: Any) -> None:
        cause = {"type": type(error).__name__, "message": redaction.scrub(str(error))}
        self.record_event(
            "error", {"msg": redaction.scrub(msg), **(cause if error else {}), **extra}
        )

    def record_extra(self, data: Any, sample_id: str | None = None) -> None:
        self.record_event("extra", data, sample_id)

    def record_raw(self, data: Any) -> None:
        self.record_event("raw_sample", data)

    def record_embedding(
        self, prompt: Any, embedding_type: Any, sample_id: str | None = None, **extra: Any
    ) -> None:
        data = {"prompt": prompt, "embedding_type": embedding_type, **extra}
        self.record_event("embedding", data, sample_id)

    def record_cond_logp(
        self, prompt: Any, completion: Any, logp: Any, sample_id: str | None = None, **extra: Any
    ) -> None:
        data = {"prompt": prompt, "completion": completion, "logp": logp, **extra}
        self.record_event("cond_logp", data, sample_id)

    def record_pick_option(
        self, prompt: Any, options: Any, picked: Any, sample_id: str | None = None, **extra: Any
    ) -> None:
        data = {"prompt": prompt, "options": options, "picked": picked, **extra}
        self.record_event("pick_option", data, sample_id)

    def record_function_call(
        self,
        name: str,
        arguments: Any,
        return_value: Any,
        sample_id: str | None = None,
        **extra: Any,
    ) -> None:
        data = {"name": name, "arguments": arguments, "return_value": return_value, **extra}
        self.record_event("function_call", data, sample_id)


class DummyRecorder(RecorderBase):
    """Writes no file. With `log`, it prints each event to stderr."""

    def __init__(self, run_spec: Any = None, log: bool = True) -> None:
        super().__init__(run_spec)
        self.log = log

    def _write(self, lines: list[Line]) -> None:
        super()._write(lines)
        for line in lines if self.log else ():
            # As ASCII, so that a reply cannot send escape sequences to the terminal.
            data = json.dumps(jsonio.plain(line["data"]))
            print(line["sample_id"], line["type"], data, file=sys.stderr)
