"""The recorder: the log, with the methods that openai/evals gave it."""

import dataclasses
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

from evals.core import JsonObject, SampleKey
from evals.engine.scope import current_scope, entering
from evals.engine.trial import Trial
from evals.store.events import Line, key_of
from evals.store.log import EventLog, LogFile
from evals.util import jsonio, redaction


@dataclasses.dataclass
class Event:
    """One thing that was recorded, as `get_events` returns it."""

    run_id: str
    event_id: int
    sample_id: str | None
    type: str
    data: Any
    created_by: str
    created_at: str
    repeat: int = 0

    @classmethod
    def from_line(cls, line: Line) -> Self:
        return cls(**{f.name: line[f.name] for f in dataclasses.fields(cls) if f.name in line})


class RecorderBase(EventLog):
    """Keeps events in memory. A subclass also writes them somewhere."""

    def __init__(self, run_spec: object = None) -> None:
        spec = run_spec if isinstance(run_spec, Mapping) else getattr(run_spec, "__dict__", {})
        super().__init__(jsonio.plain(spec))
        self.run_spec = run_spec
        self.final_report: object = None
        self._named: dict[str | None, Trial] = {}

    def trial_named(self, sample_id: str | None) -> Trial:
        """The running trial, if it is the one meant; else one for events outside the loop."""
        trial = current_scope().trial
        if trial and trial.log is self and sample_id in (None, trial.key.sample_id):
            return trial
        with self._lock:
            return self._named.setdefault(sample_id, Trial(self, SampleKey(sample_id)))

    def failures_outside_samples(self) -> list[BaseException]:
        return [error for trial in self._named.values() for error in trial.failures.values()]

    @contextmanager
    def as_default_recorder(self, sample_id: str) -> Iterator[None]:
        with entering(current_scope()._replace(trial=self.trial_named(sample_id))):
            yield

    def current_sample_id(self) -> str | None:
        return self.trial_named(None).key.sample_id

    def pause(self) -> None:
        """Drop this sample's events until `unpause`. Calls to a model are still logged."""
        self.trial_named(None).paused = True

    def unpause(self) -> None:
        self.trial_named(None).paused = False

    def get_events(self, type: str) -> list[Event]:
        """In the order of the samples, so that a metric does not depend on which finished first."""
        trial = self.trial_named(None)
        held = trial.lines([event for event in trial.pending_events or () if event["type"] == type])
        lines = sorted(self.lines_of(type) + held, key=lambda line: key_of(line).place)
        return [Event.from_line(line) for line in lines]

    def get_metrics(self) -> list[JsonObject]:
        return [event.data for event in self.get_events("metrics")]

    def get_scores(self, key: str) -> list[Any]:
        return [metrics[key] for metrics in self.get_metrics()]

    def record_final_report(self, final_report: object, **extra: object) -> None:
        self.final_report = final_report
        if self.file:
            self.start()
            line = {"final_report": final_report, "run_id": self.spec["run_id"], **extra}
            with self._lock:
                self.file.append(line)

    def record_event(self, type: str, data: object = None, sample_id: str | None = None) -> None:
        trial, call = self.trial_named(sample_id), current_scope().call
        if type == "sampling" and call and call.recorded is not None and isinstance(data, dict):
            call.recorded.append(data)  # It becomes the call's own event, so that it is paid for.
        else:
            trial.record({"type": type, "data": data})

    def record_match(
        self,
        correct: bool,
        *,
        expected: object = None,
        picked: object = None,
        sample_id: str | None = None,
        **extra: object,
    ) -> None:
        if isinstance(expected, list) and len(expected) == 1:
            expected = expected[0]
        data = {"correct": bool(correct), "expected": expected, "picked": picked, **extra}
        self.record_event("match", data, sample_id)

    def record_sampling(
        self, prompt: object, sampled: object, sample_id: str | None = None, **extra: object
    ) -> None:
        self.record_event("sampling", {"prompt": prompt, "sampled": sampled, **extra}, sample_id)

    def record_metrics(self, **metrics: object) -> None:
        self.record_event("metrics", metrics)

    def record_error(self, msg: str, error: BaseException | None = None, **extra: object) -> None:
        cause = {"type": type(error).__name__, "message": redaction.scrub(str(error))}
        self.record_event(
            "error", {"msg": redaction.scrub(msg), **(cause if error else {}), **extra}
        )

    def record_extra(self, data: object, sample_id: str | None = None) -> None:
        self.record_event("extra", data, sample_id)

    def record_raw(self, data: object) -> None:
        self.record_event("raw_sample", data)

    def record_embedding(
        self, prompt: object, embedding_type: object, sample_id: str | None = None, **extra: object
    ) -> None:
        data = {"prompt": prompt, "embedding_type": embedding_type, **extra}
        self.record_event("embedding", data, sample_id)

    def record_cond_logp(
        self,
        prompt: object,
        completion: object,
        logp: object,
        sample_id: str | None = None,
        **extra: object,
    ) -> None:
        data = {"prompt": prompt, "completion": completion, "logp": logp, **extra}
        self.record_event("cond_logp", data, sample_id)

    def record_pick_option(
        self,
        prompt: object,
        options: object,
        picked: object,
        sample_id: str | None = None,
        **extra: object,
    ) -> None:
        data = {"prompt": prompt, "options": options, "picked": picked, **extra}
        self.record_event("pick_option", data, sample_id)

    def record_function_call(
        self,
        name: str,
        arguments: object,
        return_value: object,
        sample_id: str | None = None,
        **extra: object,
    ) -> None:
        data = {"name": name, "arguments": arguments, "return_value": return_value, **extra}
        self.record_event("function_call", data, sample_id)


class DummyRecorder(RecorderBase):
    """Writes no file. With `log`, it prints each event to stderr."""

    def __init__(self, run_spec: object = None, log: bool = True) -> None:
        super().__init__(run_spec)
        self.log = log

    def _show(self, line: Line) -> None:
        if self.log:
            # As ASCII, so that a reply cannot send escape sequences to the terminal.
            data = json.dumps(jsonio.plain(line["data"]))
            print(line["sample_id"], line["type"], data, file=sys.stderr)


class LocalRecorder(RecorderBase):
    """Writes each event to a JSONL file as it comes."""

    def __init__(self, log_path: str | PathLike[str], run_spec: object = None) -> None:
        super().__init__(run_spec)
        self.path = Path(log_path)
        self.file = LogFile(self.path)
