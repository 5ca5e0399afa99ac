"""Which of several runs is compared with which."""

from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.compare import Comparison, Criteria, compare
from evals.analysis.results import Results
from evals.analysis.stats.paired import holm
from evals.core import InputError


@dataclass
class Contender:
    """One of several runs, and how it stands against its baseline."""

    run: Results
    #: With the run as B.
    comparison: Comparison | None = None
    #: Why it could not be compared with the first run of its group.
    obstacle: str | None = None
    is_baseline: bool = False

    @property
    def is_alone(self) -> bool:
        return not (self.comparison or self.is_baseline)


def line_up(runs: Sequence[Results], criteria: Criteria, *, by_eval: bool) -> list[Contender]:
    """Each run against the first; with `by_eval`, against the first of its own eval.

    A run that cannot be compared with that one, as in a sweep over data files, becomes a baseline
    for those after it. Each baseline's comparisons are Holm-corrected together.
    """
    groups: dict[str | None, list[list[Contender]]] = {}
    for run in runs:
        families = groups.setdefault(run.spec.get("eval_name") if by_eval else None, [])
        obstacle = None
        for family in families:
            try:
                family.append(Contender(run, compare(family[0].run, run, criteria)))
                break
            except InputError as error:
                obstacle = obstacle or str(error)
        else:
            families.append([Contender(run, obstacle=obstacle)])
    contenders = []
    for family in (family for families in groups.values() for family in families):
        comparisons = [contender.comparison for contender in family if contender.comparison]
        corrected = holm([comparison.difference.p_value for comparison in comparisons])
        for comparison, p_value in zip(comparisons, corrected, strict=True):
            comparison.p_value, comparison.family = p_value, len(comparisons)
        family[0].is_baseline = bool(comparisons)
        contenders += family
    return contenders
