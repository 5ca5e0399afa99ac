"""The sample loop: which samples run, in how many threads, and how each one ends."""

from __future__ import annotations

import contextvars
import copy
import functools
import itertools
import random
import threading
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from evals.core.errors import Halt, InputError, SampleError
from evals.engine import outcome
from evals.engine.context import RunContext, in_run
from evals.record.base import RecorderBase, Trial, in_trial
from evals.store.events import Line, is_outcome, is_paid, trial_key
from evals.util import jsonio

# openai/evals picks samples with this seed, whatever the run's; scores compare only if we do too.
_ORDER_SEED = 123
_ALIKE_FAILURES = 10
_OWN_TO_A_SAMPLE = ("context_length", "content_filter", "no_saved_reply")

Evaluate = Callable[[Any, random.Random], Any]


@functools.lru_cache(maxsize=1)  # once for the checks and once for the loop
def chosen_indices(count: int, max_samples: int | None) -> Sequence[int]:
    indices = array("I", range(count))
    random.Random(_ORDER_SEED).shuffle(indices)
    return indices[:max_samples]


def sample_id(eval_name: str, index: int) -> str:
    return ".".join([*eval_name.split(".")[:2], str(index)])


def sample_rng(sample_id: str, seed: int) -> random.Random:
    return random.Random(f"{sample_id}:{seed}".encode())


class SampleLoop:
    def __init__(
        self,
        run: RunContext,
        recorder: RecorderBase,
        samples: Any,
        name: str,
        seed: int,
        evaluate: Evaluate,
        *,
        needs_results: bool,
    ) -> None:
        """Without `needs_results`, a sample that the log has finished does not run again."""
        self._run, self._recorder, self._samples = run, recorder, samples
        self._name, self._seed, self._evaluate = name, seed, evaluate
        self._needs_results = needs_results
        self._number, run.loops = run.loops, run.loops + 1
        shard, shards = run.shard
        self._indices = chosen_indices(len(samples), run.max_samples)[shard::shards]
        self._total = len(self._indices) * run.repeats
        self._positions = itertools.count()
        self._results: dict[tuple[int, int], Any] = {}
        self._first_failures: list[str] = []
        self._lock = threading.Lock()
        self._active = 0
        self._exhausted = False
        self._idle = threading.Event()

    def __call__(self) -> list[Any]:
        run = self._run
        run.planned += self._total
        self._check_fields()
        if run.check_only:
            raise Halt("checked")
        self._recorder.start()
        try:
            self._supervise()
        except KeyboardInterrupt:
            run.halt("Interrupted.", interrupted=True)
        if run.stopped_in_shard:
            run.halt(run.stopped_in_shard)
        if run.is_shard:
            raise Halt(run.halted or "")
        with self._lock:
            return [result for _, result in sorted(self._results.items())]

    def _check_fields(self) -> None:
        args = self._run.args
        for index in self._indices if args.cluster_by or args.group_by else ():
            sample = self._samples[index]
            try:
                outcome.describe(sample, args)
            except InputError as error:
                raise InputError(
                    f"{getattr(sample, 'where', f'Sample {index}')}: {error}"
                ) from None

    def _supervise(self) -> None:
        run, started = self._run, 0
        while started == 0 or not self._idle.wait(0.1):
            wanted = 1 if run.preview else max(1, min(run.width(), self._total))
            if wanted > started and not self._exhausted:
                self._start_workers(wanted - started)
                started = wanted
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
                context = contextvars.copy_context()
                threading.Thread(target=context.run, args=(self._work, go), daemon=True).start()
        finally:
            go.set()

    def _work(self, go: threading.Event) -> None:
        go.wait()
        run = self._run
        try:
            with in_run(run):
                while not run.halted and (position := next(self._positions)) < self._total:
                    place, repeat = divmod(position, run.repeats)
                    self._trial(self._indices[place], repeat, place)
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

    def _trial(self, index: int, repeat: int, place: int) -> None:
        run, name = self._run, sample_id(self._name, index)
        key = trial_key(name, repeat, self._number)
        finished = key in run.replay.finished
        if finished and key not in run.replay.offsets:
            return
        if not finished and run.is_merge and self._number == 0:
            return
        sample = self._samples[index]
        if run.repeats > 1 and isinstance(self._samples, list):
            sample = copy.deepcopy(sample)
        row_hash = jsonio.digest(getattr(sample, "raw", sample))
        about = outcome.describe(sample, run.args, run.reply_field)
        trial = Trial(self._recorder, name, repeat, self._number, row_hash, sample, [])
        trial.finished = finished
        result, error = self._evaluated(trial)
        if run.interrupted or run.preview:
            return
        if finished:
            self._confirm(trial, error)
        elif error:
            events = outcome.errored(trial, about, error)
            self._recorder.commit(trial, events)
            if place < _ALIKE_FAILURES and not repeat:
                self._stop_if_all_fail(events[-1])
        else:
            self._recorder.commit(trial, outcome.scored(trial, about, result))
        if self._needs_results and not error:
            with self._lock:
                self._results[index, repeat] = result

    def _evaluated(self, trial: Trial) -> tuple[Any, BaseException | None]:
        result, error = None, None
        try:
            with in_trial(trial):
                result = self._evaluate(trial.sample, sample_rng(str(trial.sample_id), self._seed))
        except (Exception, SystemExit) as raised:
            error = raised
        failure: SampleError | None = next(iter(trial.failures.values()), None)
        if error and self._run.preview and not failure:
            self._run.warn(f"{trial.sample_id}: {type(error).__name__}: {error}", "preview")
        return result, failure or error

    def _confirm(self, trial: Trial, error: BaseException | None) -> None:
        if error:
            raise Halt(
                f"{trial.sample_id} was scored before, but fails on its saved replies: "
                f"{type(error).__name__}: {error}"
            )
        events = trial.held or []
        if trial.inexact_replay:
            logged = self._run.replay.events(trial.key)
            events = [line for line in logged if not is_paid(line) and not is_outcome(line)]
            self._run.warn(
                "This eval's prompts change from run to run. Finished samples keep their events, "
                "but what eval_sample returned for them may differ: draw only from its `rng`."
            )
        self._recorder.recall(trial, events)

    def _stop_if_all_fail(self, ending: Line) -> None:
        """Judged on the first samples started: quick failures arrive before slow answers."""
        kind, message = ending["data"]["error"], ending["data"]["message"]
        if kind in _OWN_TO_A_SAMPLE:
            return
        tally = self._recorder.tally
        with self._lock:
            self._first_failures.append(f"{kind} {message.partition(':')[0]}")
            all_alike = self._first_failures == self._first_failures[:1] * _ALIKE_FAILURES
        none_scored = len(tally.outcomes) == tally.errors.total()
        if all_alike and none_scored and self._run.tolerate_errors < 0.5:
            raise Halt(f"The first {_ALIKE_FAILURES} samples all failed alike. {message}")
