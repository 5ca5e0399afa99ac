"""What each job of `until=settled` is held against. That is fixed before the first is run."""

from pathlib import Path

from evals.analysis.results import Results
from evals.config.invocation import Invocation
from evals.config.plan import Plan
from evals.core import InputError
from evals.core.spec import VERSUS_CLASS, Race, RunSpec, SavedRun
from evals.store.folder import folder_of, read_spec, relocated
from evals.util import jsonio

# Each job of a race waits inside the one before it, and Python's stack is only so deep.
_MOST_IN_A_RACE = 40
_WHICH_SAMPLES = ("samples_jsonl", "dataset", "cluster_by")


def assign_baselines(plan: Plan, invocation: Invocation) -> None:
    racing = [(job, job.spec) for job in plan.jobs if job.spec and job.spec.until]
    for _, spec in racing:
        refuse_unless_it_can_race(spec, plan.launcher)
    sources = [job.source or invocation.source for job, _ in racing]
    saved = [read_spec(source) if invocation.mode else None for source in sources]
    earlier = [each.provenance.race if each and each.until else None for each in saved]
    two_sided = [spec.eval.class_ == VERSUS_CLASS for _, spec in racing]
    baselines: list[SavedRun | None] = []
    firsts: dict[str, list[RunSpec]] = {}
    for (_, spec), source, before, is_versus in zip(racing, sources, saved, two_sided, strict=True):
        if is_versus or invocation.mode == "rescore":
            baselines.append(None)
        elif before and "until" in invocation.keys:
            baselines.append(_finished(source, before.run_id))
        elif before and not _raced_each_other(earlier):
            baselines.append(_as_before(before, source))
        else:
            baselines.append(_first_of(firsts.setdefault(_task(spec), []), spec))
    if any(len(specs) == 1 for specs in firsts.values()):
        raise InputError(
            "until=settled needs a run to compare with. Use rerun=BASELINE with what you change, "
            "or -m with several models or prompts on the same data."
        )
    family = sum(two_sided) + sum(each is not None for each in baselines)
    for (job, spec), baseline, race in zip(racing, baselines, earlier, strict=True):
        if invocation.mode == "rescore" and spec.eval.class_ != VERSUS_CLASS:
            if not race:
                raise InputError("A rescore asks the model nothing, so it takes no until=settled.")
            family = race.family
        job.spec = spec.with_provenance(race=Race(baseline=baseline, family=family))


def refuse_lone_baseline(spec: RunSpec) -> None:
    race, has_challengers = spec.provenance.race, spec.eval.class_ != VERSUS_CLASS
    if (
        spec.until
        and race
        and has_challengers
        and not (race.baseline or spec.provenance.rescore_of)
    ):
        raise InputError(
            "This is the baseline of a sweep, and goes as far as the other jobs need. "
            "Resume the sweep, or add until=null to ask every sample."
        )


def refuse_unless_it_can_race(spec: RunSpec, launcher: object) -> None:
    if not spec.until:
        return
    if spec.shards > 1 or launcher is not None:
        raise InputError(
            "until=settled waits for each batch in one process, so it takes no shards and no "
            "launcher. Give shards=1, or until=null."
        )
    if spec.recorder.name == "console":
        raise InputError("until=settled reads the run's log, so it cannot have recorder=console.")


def _raced_each_other(races: list[Race | None]) -> bool:
    return any(race and not race.baseline for race in races)


def _as_before(before: RunSpec, source: Path) -> SavedRun:
    if not (race := before.provenance.race) or not race.baseline:
        raise InputError("Give until=settled on the command line, or until=null.")
    path, run_id = Path(race.baseline.path), race.baseline.run_id
    return _finished(relocated(path, run_id, source), run_id)


def _finished(folder: Path, run_id: str) -> SavedRun:
    Results(folder).require_all_samples("A baseline")
    return SavedRun(run_id=run_id, path=str(folder.resolve()))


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
