"""`until=settled`: jobs advance a batch at a time, and each stops when its verdict is known."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evals.analysis.results import Results
from evals.core import Halt, InputError
from evals.core.exit_codes import INCOMPLETE, INTERRUPTED
from evals.engine.loop import SampleLoop
from evals.engine.run_state import RunState
from evals.runner import verdict
from evals.runner.result import JobResult, Observer
from evals.runner.unit import NOT_RUN, Unit
from evals.runner.versus import needs_baseline

_TO_THE_END = "To ask every sample, resume with until=null."


def job_groups(units: Sequence[Unit]) -> list[list[int]]:
    """The places of the jobs that run together: each alone, or a baseline and its challengers."""
    found: dict[object, list[int]] = {}
    for place, unit in enumerate(units):
        race = unit.spec.provenance.race if unit.spec.until else None
        if race and race.baseline and race.baseline.run_id in found:
            found[race.baseline.run_id].append(place)
        else:
            found[unit.spec.run_id if race else place] = [place]
    return list(found.values())


@dataclass(eq=False)
class _RunningJob:
    """A job whose sample loop has begun."""

    unit: Unit
    folder: Path
    run: RunState
    loop: SampleLoop
    #: It cannot stop before this many samples, which it has paid for already.
    paid_for: int
    #: It needs no more samples.
    is_settled: bool = False

    @property
    def has_stopped(self) -> bool:
        return self.is_settled or bool(self.run.halted)

    @property
    def goes_on(self) -> bool:
        return bool(self.loop.ends) and not self.has_stopped

    @property
    def may_stop(self) -> bool:
        return self.loop.asked >= max(1, self.paid_for)


class EarlyStopping:
    """The jobs of one race.

    An eval calls its sample loop, and expects all results when that returns. So each job, once
    in its loop, starts the next, and the last one drives them all. No threads are needed.
    """

    def __init__(self, units: Sequence[Unit], observer: Observer) -> None:
        self._units, self._observer = units, observer
        self._results: dict[int, JobResult] = {}
        self._jobs: list[_RunningJob] = []
        self._started = 0
        #: What ended the race, if that was not Ctrl-C.
        self._fault: str | None = None
        spec = units[0].spec
        race = spec.provenance.race
        self._has_verdict = not (needs_baseline(spec) and spec.provenance.rescore_of)
        #: The job that the others are held against, unless that is a saved run.
        self._leader = units[0] if needs_baseline(spec) and not (race and race.baseline) else None

    def __call__(self) -> list[JobResult]:
        self._start_the_rest()
        code = INTERRUPTED if self._was_interrupted else INCOMPLETE
        return [
            self._results.get(place) or JobResult(None, None, NOT_RUN, code, unit.label)
            for place, unit in enumerate(self._units)
        ]

    @property
    def _was_interrupted(self) -> bool:
        return any(result.exit_code == INTERRUPTED for result in self._results.values())

    def _start_the_rest(self) -> None:
        while self._started < len(self._units) and not self._was_interrupted:
            place, self._started = self._started, self._started + 1
            unit, joined = self._units[place], len(self._jobs)
            self._results[place] = unit(self._observer, functools.partial(self._join, unit))
            self._observer.ended(self._results[place])
            if len(self._jobs) > joined or unit is self._leader:
                return
        try:
            if not self._was_interrupted:
                self._drive()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self._fault = f"The comparison for until=settled cannot continue: {error}"

    def _halt_the_unsettled(self) -> None:
        """Ctrl-C or a fault leaves some, wherever in the jobs' nested calls it was caught."""
        for job in self._jobs:
            if not job.has_stopped:
                job.run.halt(self._fault or "Interrupted.", interrupted=not self._fault)

    def _join(self, unit: Unit, run: RunState, loop: SampleLoop) -> None:
        assert unit.folder
        paid_for = loop.finished_before()
        if not self._has_verdict:
            source = Results(Path(str(unit.spec.provenance.rescore_of)))
            paid_for = loop.ends[-1] - source.not_asked
        self._jobs.append(_RunningJob(unit, unit.folder, run, loop, paid_for))
        self._start_the_rest()
        self._halt_the_unsettled()

    def _drive(self) -> None:
        leader = next((job for job in self._jobs if job.unit is self._leader), None)
        challengers = [job for job in self._jobs if job is not leader]
        baseline = None if leader or not challengers else Results(challengers[0].folder).baseline()
        while running := [job for job in challengers if job.goes_on]:
            if leader and leader.goes_on:
                leader.loop.advance()
                baseline = Results(leader.folder)
            for job in running:
                if leader and leader.run.halted:
                    job.run.halt(f"Its baseline stopped. {leader.run.halted}")
                else:
                    self._step(job, baseline, is_saved=leader is None)
        if leader:
            self._finish(leader, challengers)

    def _step(self, job: _RunningJob, baseline: Results | None, *, is_saved: bool) -> None:
        not_asked = baseline.not_asked if baseline and is_saved else 0
        if not_asked and job.loop.ends[0] > job.loop.ends[-1] - not_asked:
            job.run.halt("Its baseline has no more samples. Resume the sweep to continue both.")
            return
        job.loop.advance()
        if not (job.goes_on and job.may_stop):
            job.is_settled = not (job.loop.ends or job.run.halted)
            return
        run = Results(job.folder)
        try:
            pair = verdict.standing(run, baseline)
        except InputError as error:
            if any(run.tally.scored()):
                job.run.halt(_to_the_end(str(error)))
            return
        if not (metric := pair.overall[0].metric).is_bounded:
            job.run.halt(_to_the_end(f"until=settled needs the range of {metric.name}."))
        # A few early errors can be more than the share that the whole run is going to have.
        tally, tolerated = run.tally, job.unit.spec.tolerate_errors
        is_unlucky = 0 < tolerated < tally.errors.total() / len(tally.outcomes)
        is_known = verdict.is_settled(pair, job.loop.parts)
        job.is_settled = is_known and not is_unlucky

    def _finish(self, leader: _RunningJob, challengers: Sequence[_RunningJob]) -> None:
        while leader.goes_on and leader.loop.asked < leader.paid_for:
            leader.loop.advance()
        is_wanted = self._has_verdict and not any(job.is_settled for job in challengers)
        if leader.goes_on and is_wanted:
            leader.run.halt("No job is left to compare with it.")
        leader.is_settled = not leader.run.halted


def _to_the_end(problem: str) -> Halt:
    return Halt(f"{problem} {_TO_THE_END}", resume_with=["until=null"])
