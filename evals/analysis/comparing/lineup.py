"""Which of several runs is compared with which."""

from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.results import Results
from evals.core import InputError
from evals.store.folder import job_words


@dataclass
class Candidate:
    """One of several runs, and how it stands against its baseline."""

    run: Results
    #: With the run as B.
    pair: RunPair | None = None
    #: Why it could not be compared with the first run of its eval.
    obstacle: str | None = None
    is_baseline: bool = False

    @property
    def is_alone(self) -> bool:
        return not (self.pair or self.is_baseline)

    @property
    def why_alone(self) -> str:
        return self.obstacle or f"No other run of {self.run.report['eval']} pairs with it."


def line_up(runs: Sequence[Results], criteria: Criteria, *, by_eval: bool) -> list[list[Candidate]]:
    """The runs of each task, which are those that can be compared with its first.

    With `by_eval`, only runs of one eval share a task. A run that fits none, as in a sweep over
    data files, starts another.
    """
    of_eval: dict[object, list[list[Candidate]]] = {}
    for run in runs:
        if run.is_versus:
            of_eval[run] = [[_against_itself(run, criteria)]]
            continue
        tasks = of_eval.setdefault(run.spec.get("eval_name") if by_eval else None, [])
        obstacle = None
        for task in tasks:
            counterpart = next((each for each in task if _is_counterpart(each.run, run)), None)
            baseline = counterpart or task[0]
            try:
                task.append(Candidate(run, RunPair(baseline.run, run, criteria)))
            except InputError as error:
                obstacle = obstacle or str(error)
                continue
            if counterpart:
                # Two sweeps are compared with each other, not within themselves.
                counterpart.pair = None
            break
        else:
            tasks.append([Candidate(run, obstacle=obstacle)])
    found = [task for tasks in of_eval.values() for task in tasks]
    for task in found:
        baselines = {each.pair.a for each in task if each.pair}
        for candidate in task:
            candidate.is_baseline = candidate.run in baselines
    return found


def _against_itself(run: Results, criteria: Criteria) -> Candidate:
    try:
        return Candidate(run, RunPair(run, run, criteria))
    except InputError as error:
        return Candidate(run, obstacle=str(error))


def _is_counterpart(earlier: Results, later: Results) -> bool:
    if later.race and later.race.baseline and later.race.baseline.run_id == earlier.run_id:
        return True
    in_two_sweeps = bool(earlier.sweep and later.sweep) and earlier.sweep != later.sweep
    return in_two_sweeps and set(job_words(earlier.job)) == set(job_words(later.job))
