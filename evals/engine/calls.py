"""A call that costs money or has effects: replayed if a log has it, and logged at once if not."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from evals.core.errors import Halt, SampleError
from evals.engine.context import RunContext, current_run, setting
from evals.record.base import current_trial
from evals.store.events import Line
from evals.util import jsonio, redaction

Data = dict[str, Any]

_OUTER: ContextVar[Call | None] = ContextVar("outer call", default=None)
# An eval may ask from several threads within one sample.
_lock = threading.Lock()


def is_under_test(role: str) -> bool:
    return role not in ("judge", "helper")


class Call:
    def __init__(self, role: str, kind: str, request: Any, run: RunContext | None = None) -> None:
        """`request` is what makes two calls the same call, for replay."""
        self.run = current_run() or run or RunContext()
        self.trial = current_trial() or self.run.recorder.trial_named(None)
        self.role, self.kind = role, kind
        self.name = f"{kind}:{jsonio.digest(request)}"
        #: Which of the sample's identical calls this is.
        self.nth = self._claim(role, self.name)
        #: The role and name of each logged call that was made on the way to this one's answer.
        self.inner: list[tuple[str, str]] = []
        self._outer = _OUTER.get()

    def _claim(self, role: str, name: str) -> int:
        with _lock:
            self.trial.calls[role, name] += 1
            return self.trial.calls[role, name] - 1

    def enclosing(self) -> AbstractContextManager[None]:
        """Calls made within are this one's inner calls."""
        return setting(_OUTER, self)

    def replayed(self, *, required: bool = True) -> Data | None:
        """The logged answer. A call that is not `required` may be absent from a finished sample."""
        if self.run.check_only:
            raise Halt("checked")
        self.trial.recorder.start()
        if line := self._from_own_log(self.role, self.name, required):
            for role, name in line.get("inner", ()):
                self._claim(role, name)
                self._from_own_log(role, name, required=False)
            self._count(line["data"])
            return dict(line["data"])
        if not (saved := self.run.saved_replies):
            return None
        if line := saved.find(self.role, self.name, self.trial, self.nth):
            return self.log(line["type"], {**line["data"], "source": "rescore"})
        if is_under_test(self.role) and (required or saved.has_kind(self.kind)):
            raise self.failed(
                SampleError("no_saved_reply", "The saved run has no reply to this prompt.")
            )
        return None

    def _from_own_log(self, role: str, name: str, required: bool) -> Line | None:
        trial, kind = self.trial, f"{self.kind}:"
        with _lock:
            if trial.saved is None:
                trial.saved = self.run.replay.calls(trial.key)
            own = [line for line in trial.saved if line["role"] == role]
            line = next((line for line in own if line["call"] == name), None)
            # A prompt with the time or an unseeded draw in it changes; a finished sample stands.
            if line is None and trial.finished and required:
                line = next((line for line in own if line["call"].startswith(kind)), None)
                trial.inexact_replay |= line is not None
            if line:
                trial.saved.remove(line)
            return line

    def answer(self, cache_key: Any, ask: Callable[[], Data], *, reserve: bool = True) -> Data:
        """The reply from a log, from the cache, or else from `ask`, which must call `log`."""
        if (data := self.replayed()) is not None:
            return data
        run = self.run
        run.check()
        key = None
        if run.cache and cache_key is not None:
            key = jsonio.digest([cache_key, self.trial.repeat, self.nth], 64)
            if (data := self._with_cache(run.cache.get, key)) is not None:
                return self.log("sampling", {**data, "source": "cache"})
        try:
            if run.budget:
                run.budget.check()
            with run.budget.reserve() if run.budget and reserve else nullcontext():
                run.check()
                with self.enclosing():
                    data = ask()
        except SampleError as error:
            raise self.failed(error) from error.__cause__
        except Halt as halt:
            run.halt(str(halt))
            raise
        if run.cache and key and not self.inner:
            self._with_cache(run.cache.put, key, data)
        return data

    def _with_cache(self, action: Callable[..., Data | None], *args: Any) -> Data | None:
        try:
            return action(*args)
        except sqlite3.Error as error:
            self.run.warn(f"The cache failed, and the run goes on without it: {error}.", "cache")
            return None

    def log(self, type: str, data: Data) -> Data:
        event = {"type": type, "data": data, "role": self.role, "call": self.name}
        inner = {"inner": self.inner} if self.inner else {}
        self.trial.recorder.commit(self.trial, [event | inner])
        self._count(data)
        return data

    def log_spend(self, type: str, data: Data) -> None:
        """Log what was paid for on the way to the answer. It is counted, and never replayed."""
        event = {"type": type, "data": data, "role": self.role, "call": ""}
        self.trial.recorder.commit(self.trial, [event])

    def failed(self, error: SampleError) -> SampleError:
        error.args = (redaction.scrub(str(error)),)
        self.trial.failures[self.role, self.name] = error
        return error

    def _count(self, data: Data) -> None:
        outer = self._outer
        while outer and outer.trial is self.trial:
            outer.inner.append((self.role, self.name))
            outer = outer._outer
        self.trial.failures.pop((self.role, self.name), None)
        self.trial.truncated |= data.get("finish_reason") == "length"
