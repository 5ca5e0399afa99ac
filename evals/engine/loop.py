"""The sample loop: which samples run, in how many threads, and how each one ends."""

import contextlib
import contextvars
import copy
import random
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from evals.core import (
    OVER_LIMIT,
    TOKEN_LIMITS,
    Deferred,
    Halt,
    InputError,
    JsonObject,
    Restart,
    SampleKey,
)
from evals.engine import outcome
from evals.engine.order import in_batches, left_out_must_pass, own_indices
from evals.engine.over_limit import as_wrong
from evals.engine.run_state import RunState
from evals.engine.scope import Scope, entering, in_run, standing_aside
from evals.engine.trial import Trial
from evals.store.events import is_outcome, is_paid
from evals.store.log import EventLog
from evals.store.tally import OUT_OF_TURN
from evals.util import jsonio

_ALIKE_FAILURES = 10
_OWN_TO_A_SAMPLE = ("context_length", "content_filter", "no_saved_reply")


@dataclass(frozen=True)
class Work:
    """What an eval hands to the sample loop."""

    name: str
    seed: int
    samples: Sequence[object]
    evaluate: Callable[[object, random.Random], object]
    #: The fields of a row that hold a reply, and so are no part of what the sample is.
    answer_fields: Collection[str]
    gist: outcome.Gist
    check_names: Callable[[object], Collection[str]]
    #: What each outcome says of how it was graded.
    facts: JsonObject


class SampleLoop:
    """One call of `eval_all_samples`. It returns what each sample gave, if the log keeps events."""

    def __init__(self, run: RunState, log: EventLog, work: Work) -> None:
        self._run, self._log, self._work = run, log, work
        self._options, self._number = run.options, len(run.loops)
        self._indices = own_indices(len(work.samples), run.options)
        #: How many samples have been asked, and how many will have been after each batch to come.
        self.asked, self.ends = 0, [len(self._indices)]
        self._describe = outcome.Describer(
            run.options.args, work.answer_fields, work.gist, run.warn
        )
        self._is_preview = run.options.part.stage == "preview"
        self._must_pass: Collection[int] = ()
        #: In a race, how many samples each group and each check has.
        self.parts: dict[str, int] = {}
        #: What each outcome says of the batch that is being asked.
        self._turn: JsonObject = {}
        self._context = contextvars.copy_context()
        self._positions: Iterator[int] = iter(())
        #: The positions of the trials that wait for a batch.
        self._deferred: list[int] = []
        self._results: dict[tuple[int, int], object] = {}
        self._first_failures: list[str] = []
        self._lock = threading.Lock()
        self._active = 0
        self._exhausted = False
        self._idle = threading.Event()

    def __call__(self) -> list[object]:
        run, part = self._run, self._options.part
        if run.pace and self._log.started:
            raise Halt(
                "until=settled works only with an eval that calls eval_all_samples once. Add "
                "until=null to run this eval."
            )
        run.loops.append(len(self._indices) * self._options.repeats)
        self._arrange()
        if part.stage == "validate":
            raise Halt("validated")
        self._log.start()
        try:
            if run.pace:
                self._keep_pace(run.pace)
            else:
                self._supervise()
            self._ask_out_of_turn()
        except KeyboardInterrupt:
            run.halt("Interrupted.", interrupted=True)
        if part.stopped:
            run.halt(part.stopped)
        if part.stage == "shard":
            raise Halt(run.halted or "")
        with self._lock:
            return [self._results[place] for place in sorted(self._results)]

    def _arrange(self) -> None:
        args = self._options.args
        if self._run.pace:
            batches = in_batches(self._described())
            self._indices, self.ends, largest, self._must_pass, self.parts = batches
            self._log.spec |= {"batch_ends": list(self.ends), "largest_cluster": largest}
        elif args.cluster_by or args.group_by:
            for _ in self._described():
                pass

    def _described(self) -> Iterator[tuple[int, JsonObject]]:
        """Raises InputError at a sample that lacks its cluster or its group."""
        spellings = outcome.Spellings(self._run.warn)
        for index in self._indices:
            sample = self._work.samples[index]
            try:
                spellings.note(about := self._describe(sample, ""))
            except InputError as error:
                where = getattr(sample, "where", f"Sample {index}")
                raise InputError(f"{where}: {error}") from None
            if self._run.pace:
                about["checks"] = self._work.check_names(sample)
            yield index, about

    def _keep_pace(self, pace: "Callable[[SampleLoop], None]") -> None:
        with standing_aside(self._run):
            pace(self)

    def _ask_out_of_turn(self) -> None:
        """The rows that must pass, and that an early stop or `max_samples` has left out."""
        run, samples, asked = self._run, self._work.samples, self.asked
        rest = [index for index in self._indices[asked:] if index in self._must_pass]
        rest += left_out_must_pass(samples, run)
        if rest and not run.halted:
            self._indices, self.asked, self.ends = rest, 0, [len(rest)]
            self._turn = {OUT_OF_TURN: True}
            self._supervise()
        if not run.halted:
            run.loops[self._number] = asked * self._options.repeats

    def advance(self) -> None:
        """Ask the next batch, and wait for all of it."""
        self._turn = {"batch": self._turn.get("batch", 0) + 1}
        with in_run(self._run):
            self._supervise()

    def finished_before(self) -> int:
        """How far in the order an earlier try got."""
        rows = {key.row for key in self._run.guards.replay.finished}
        return max((n for n, index in enumerate(self._indices, 1) if index in rows), default=0)

    def _supervise(self) -> None:
        run, repeats = self._run, self._options.repeats
        first, self.asked = self.asked * repeats, self.ends.pop(0)
        self._go_through(range(first, self.asked * repeats))
        while self._deferred and not run.halted:
            try:
                run.rounds.wait()
            except Halt as halt:
                return run.halt(str(halt))
            self._go_through(sorted(self._deferred))

    def _go_through(self, positions: Sequence[int]) -> None:
        run, started = self._run, 0
        self._positions, self._deferred, self._exhausted = iter(positions), [], False
        while started == 0 or not self._idle.wait(0.1):
            wanted = 1 if self._is_preview else max(1, min(run.width(), len(positions)))
            if wanted > started and not self._exhausted:
                self._start_workers(wanted - started)
                started = wanted
            elif run.chores:
                with contextlib.suppress(Exception):  # It will fail again where it is needed.
                    run.chores.pop(0)()
            run.on_progress(run)
        run.on_progress(run)

    def _start_workers(self, count: int) -> None:
        # Starting a thread waits for the interpreter, so none works until all have started.
        go = threading.Event()
        with self._lock:
            self._active += count
            self._idle.clear()
        try:
            for _ in range(count):
                context = self._context.copy()
                threading.Thread(target=context.run, args=(self._worker, go), daemon=True).start()
        finally:
            go.set()

    def _worker(self, go: threading.Event) -> None:
        go.wait()
        run = self._run
        try:
            while not run.halted and (position := next(self._positions, -1)) >= 0:
                self._trial(position)
        except Halt as halt:
            run.halt(str(halt))
        except BaseException as error:
            run.halt(f"The sample loop failed: {type(error).__name__}: {error}")
        finally:
            with self._lock:
                self._exhausted = True
                self._active -= 1
                if not self._active:
                    self._idle.set()

    def _trial(self, position: int, attempt: int = 1) -> None:
        run, work, replay = self._run, self._work, self._run.guards.replay
        place, repeat = divmod(position, self._options.repeats)
        index = self._indices[place]
        key = SampleKey(".".join([*work.name.split(".")[:2], str(index)]), repeat, self._number)
        finished = key in replay.finished
        if finished and key not in replay.offsets:
            return
        if not finished and self._options.part.stage == "merge" and self._number == 0:
            return
        sample = work.samples[index]
        if (self._options.repeats > 1 or run.rounds.queues) and isinstance(work.samples, list):
            sample = copy.deepcopy(sample)
        row_hash = jsonio.digest(getattr(sample, "raw", sample))
        about = self._describe(sample, row_hash) | work.facts | self._turn
        trial = Trial(self._log, key, row_hash, sample, [], finished, waiting=[])
        trial.is_restarted = attempt > 1
        try:
            result, error = self._evaluated(trial)
        except Deferred:
            return self._defer(trial, position)
        if isinstance(error, Restart) and attempt < error.attempts and not run.halted:
            self._keep_for_replay(trial)
            return self._trial(position, attempt + 1)
        run.rounds.forget(key)
        if run.interrupted or self._is_preview:
            return
        if finished:
            self._confirm(trial, error)
        else:
            ended = (
                outcome.errored(trial, about, error)
                if error
                else outcome.scored(trial, about, result)
            )
            trial.commit(ended)
            if place < _ALIKE_FAILURES and not repeat and OUT_OF_TURN not in about:
                self._stop_if_all_fail(ended[-1]["data"])
        if self._log.keeps_events and not error and OUT_OF_TURN not in about:
            with self._lock:
                self._results[index, repeat] = result

    def _keep_for_replay(self, trial: Trial) -> None:
        if trial.offsets and self._log.file:
            replay = self._run.guards.replay
            replay.path = self._log.file.path
            replay.offsets.setdefault(trial.key, []).extend(trial.offsets)

    def _defer(self, trial: Trial, position: int) -> None:
        rounds = self._run.rounds
        self._keep_for_replay(trial)
        if rounds.is_rehearsal(trial):
            return self._trial(position)
        rounds.defer(trial)
        self._deferred.append(position)

    def _evaluated(self, trial: Trial) -> tuple[object, BaseException | None]:
        run, result, error = self._run, None, None
        rng = random.Random(f"{trial.key.sample_id}:{self._work.seed}".encode())
        run.running.add(trial)
        try:
            with entering(Scope(run, trial)):
                result = self._work.evaluate(trial.sample, rng)
            if trial.over_limit:
                result = as_wrong(trial, result)
        except (Exception, SystemExit) as raised:
            error = raised
        finally:
            run.running.remove(trial)
        failures = list(trial.failures.values())
        for failure in failures:
            if isinstance(failure, Halt):  # The eval caught it, so its result is not to be trusted.
                raise failure
        if error and self._is_preview and not failures:
            run.warn(f"{trial.key.sample_id}: {type(error).__name__}: {error}", "preview")
        return result, failures[0] if failures else error

    def _confirm(self, trial: Trial, error: BaseException | None) -> None:
        if error:
            raise Halt(
                f"{trial.key.sample_id} was scored before, but fails on its saved replies: "
                f"{type(error).__name__}: {error}"
            )
        events = trial.lines(trial.held or [])
        if trial.inexact_replay:
            logged = self._run.guards.replay.events(trial.key)
            events = [line for line in logged if not is_paid(line) and not is_outcome(line)]
            self._run.warn(
                "This eval's prompts change from run to run. Finished samples keep their events, "
                "but what eval_sample returned for them may differ. Take all random numbers from "
                "the `rng` that eval_sample is given."
            )
        self._log.recall(events)

    def _stop_if_all_fail(self, ending: JsonObject) -> None:
        """Judged on the first samples started: quick failures arrive before slow answers."""
        kind, message = ending.get("error"), ending.get("message", "")
        key = str(ending.get(OVER_LIMIT)).partition("=")[0]
        if key.rpartition(".")[2] in TOKEN_LIMITS:
            kind, message = (
                OVER_LIMIT,
                f"The token limit was reached before any answer. Raise {key}.",
            )
        if kind is None or kind in _OWN_TO_A_SAMPLE:
            return
        tally = self._log.tally
        with self._lock:
            self._first_failures.append(f"{kind} {message.partition(':')[0]}")
            all_alike = self._first_failures == self._first_failures[:1] * _ALIKE_FAILURES
        if not all_alike or self._options.tolerate_errors >= 0.5:
            return
        if all(each.error or OVER_LIMIT in each.facts for each in list(tally.outcomes)):
            raise Halt(f"The first {_ALIKE_FAILURES} samples all failed in the same way. {message}")
