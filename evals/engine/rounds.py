"""A run that sends batches goes in rounds, so that a sample holds no thread while it waits.

Each sample runs until it needs a reply from a batch. When all have, the batches go out. When those
have ended, the samples run again, and the log answers the calls that they have made before.
"""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from evals.core import Batches, Halt, SampleKey
from evals.engine.trial import Trial, Waiting

if TYPE_CHECKING:
    from evals.engine.run_state import RunState

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 30.0
#: How many samples are run twice before anything is sent, to see that they ask the same.
_REHEARSALS = 3
_UNSTEADY = (
    "{} sends a different request each time it runs, so no reply from a batch would match it. "
    "Take all random numbers from its `rng` and keep the current time out of its prompts, or run "
    "it without batches."
)


class Rounds:
    """Which samples wait for which batches."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        #: One for each model, however many objects stand for it.
        self.queues: dict[object, Batches] = {}
        #: What the batches are doing, while the run waits for them.
        self.status: str | None = None
        self._awaited: dict[SampleKey, list[tuple[Batches, str]]] = {}
        self._rehearsed: dict[SampleKey, list[str | None]] = {}
        self._adding, self._waiting = threading.Lock(), threading.Lock()

    def is_rehearsal(self, trial: Trial) -> bool:
        """True if the trial, which has been deferred, is to run once more right now."""
        tickets = [each.request.ticket for each in trial.waiting or ()]
        if (before := self._rehearsed.get(trial.key)) and tickets and tickets[0] not in before:
            raise Halt(_UNSTEADY.format(trial.key.sample_id))
        is_due = before is None and len(self._rehearsed) < _REHEARSALS
        if is_due or before:
            self._rehearsed[trial.key] = tickets if is_due else []
        return is_due

    def defer(self, trial: Trial) -> None:
        """Only its first request goes out: an eval that caught Deferred made the rest blindly."""
        awaited = self._awaited.get(trial.key, [])
        unclaimed = [(queue, ticket) for queue, ticket in awaited if queue.has_answer(ticket)]
        if trial.waiting and unclaimed and unclaimed == awaited:
            raise Halt(_UNSTEADY.format(trial.key.sample_id))
        added = filter(self.add, (trial.waiting or [])[:1])
        self._awaited[trial.key] = unclaimed + [(w.batches, str(w.request.ticket)) for w in added]

    def add(self, waiting: Waiting) -> bool:
        """False if it must wait for a later round."""
        request, batches, tariff, backend = waiting
        with self._adding:
            is_sent, budget = batches.is_waiting(str(request.ticket)), self._run.guards.budget
            if not (is_sent or batches.has_room()):
                return False
            if budget and tariff and not budget.sets_aside(request, tariff, is_sent=is_sent):
                return False
            if not is_sent:
                batches.add(request, *backend.for_batch(request))
        return True

    def forget(self, key: SampleKey) -> None:
        """The sample has ended."""
        for _, ticket in self._awaited.pop(key, ()):
            if budget := self._run.guards.budget:
                budget.release(ticket)

    def wait(self) -> None:
        """Send the batches, and return when all have ended."""
        run, pause = self._run, _FIRST_PAUSE
        with self._waiting:
            try:
                for queue in (queues := list(self.queues.values())):
                    self.status = "sending a batch"
                    run.on_progress(run)
                    queue.submit()
                while states := [state for queue in queues for state in queue.poll()]:
                    self.status = "; ".join(states)
                    next_poll, pause = time.monotonic() + pause, min(_LONGEST_PAUSE, 1.5 * pause)
                    while (left := next_poll - time.monotonic()) > 0:
                        run.raise_if_halted()
                        run.on_progress(run)
                        time.sleep(min(left, 0.2))
            finally:
                self.status = None
