"""What each job of `until=settled` is held against. That is fixed before the first is run."""

import math
from pathlib import Path
from typing import NamedTuple

from evals.analysis.results import Results
from evals.config.invocation import Invocation
from evals.config.plan import Job, Plan
from evals.core import InputError
from evals.core.provenance import Race, SavedRun
from evals.core.spec import RunSpec
from evals.runner.versus import needs_baseline
from evals.store.folder import baseline_folder, folder_of, read_spec
from evals.util import jsonio

# Each job of a race waits inside the one before it, and Python's stack is only so deep.
_MOST_IN_A_RACE = 40
_WHICH_SAMPLES = ("samples_jsonl", "dataset", "cluster_by")


class _RacingJob(NamedTuple):
    """A job with `until`, and the run that it is a rerun or a rescore of."""

    job: Job
    spec: RunSpec
    source: Path
    before: RunSpec | None

    @property
    def earlier(self) -> Race | None:
        return self.before.provenance.race if self.before and self.before.until else None


def assign_baselines(plan: Plan, invocation: Invocation) -> None:
    racers = [
        _RacingJob(job, job.spec, source, read_spec(source) if invocation.mode else None)
        for job in plan.jobs
        if job.spec and job.spec.until and (source := job.source or invocation.source)
    ]
    baselines = _baselines(racers, invocation)
    family = sum(map(bool, baselines)) + sum(not needs_baseline(racer.spec) for racer in racers)
    for racer, baseline in zip(racers, baselines, strict=True):
        is_regraded = invocation.mode == "rescore" and needs_baseline(racer.spec)
        race = Race(baseline=baseline, family=_family_before(racer) if is_regraded else family)
        racer.job.spec = racer.spec.with_provenance(race=race)


def _baselines(racers: list[_RacingJob], invocation: Invocation) -> list[SavedRun | None]:
    raced_each_other = any(racer.earlier and not racer.earlier.baseline for racer in racers)
    tasks: dict[str, list[RunSpec]] = {}

    def baseline(racer: _RacingJob) -> SavedRun | None:
        if invocation.mode == "rescore" or not needs_baseline(racer.spec):
            return None
        if racer.before and ("until" in invocation.keys or not racer.earlier):
            return _saved(racer.source, racer.spec)
        if not raced_each_other and (folder := baseline_folder(racer.earlier, racer.source)):
            return _saved(folder, racer.spec)
        return _first_of(tasks.setdefault(_task(racer.spec), []), racer.spec)

    found = list(map(baseline, racers))
    if any(len(specs) == 1 for specs in tasks.values()):
        raise InputError(
            "until=settled needs a run to compare with. Use rerun=BASELINE with what you change, "
            "or -m with several models or prompts on the same data."
        )
    return found


def _family_before(racer: _RacingJob) -> int:
    if not (racer.before and racer.earlier):
        raise InputError("A rescore asks the model nothing, so it takes no until=settled.")
    orders = {(s.max_samples, s.eval.args.get("cluster_by")) for s in (racer.before, racer.spec)}
    if len(orders) > 1:
        raise InputError(
            "A rescore cannot change max_samples or cluster_by, because they chose the samples of "
            "this until=settled run. First resume it with until=null."
        )
    return racer.earlier.family


def refuse_lone_baseline(spec: RunSpec) -> None:
    race = spec.provenance.race if spec.until and needs_baseline(spec) else None
    if race and not (race.baseline or spec.provenance.rescore_of):
        raise InputError(
            "This run is the baseline of a sweep, so it runs only as many samples as the other "
            "jobs need. Resume the sweep, or add until=null to run every sample."
        )


def _saved(folder: Path, spec: RunSpec) -> SavedRun:
    (run := Results(folder)).require_all_samples("A baseline")
    if (most := run.config["max_samples"]) and (spec.max_samples or math.inf) > most:
        raise InputError(
            f"The baseline has max_samples={most}, so further samples could not be paired with "
            f"it. Set max_samples to {most} or less."
        )
    return SavedRun(run_id=run.run_id, path=str(folder.resolve()))


def _task(spec: RunSpec) -> str:
    """Equal for jobs that ask the same samples in the same order."""
    args = [spec.eval.args.get(name) for name in _WHICH_SAMPLES]
    return jsonio.digest([spec.eval.name, spec.eval.registry, spec.max_samples, args])


def _first_of(task: list[RunSpec], spec: RunSpec) -> SavedRun | None:
    task.append(spec)
    if len(task) > _MOST_IN_A_RACE:
        raise InputError(f"until=settled takes at most {_MOST_IN_A_RACE} jobs on one eval.")
    first = SavedRun(run_id=task[0].run_id, path=str(folder_of(task[0]).resolve()))
    return first if task[1:] else None
