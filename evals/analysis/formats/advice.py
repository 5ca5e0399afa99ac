"""One plain sentence on what to do, and how sure that is."""

from collections.abc import Sequence
from typing import NamedTuple

from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE
from evals.analysis.comparing.criteria import PRIMARY
from evals.analysis.comparing.suite import Contest, Finding, Suite
from evals.analysis.formats import opening, sentences
from evals.analysis.wording import counted

_MOST_NAMES = 3


class Advice(NamedTuple):
    """What to do. It says to switch only where a plain gate would pass."""

    sentence: str
    #: The verdict that it acts on; UNDECIDED if it says to look further first.
    acts_on: str = UNDECIDED


def advise(suite: Suite) -> Advice:
    """The suite must have a contest."""
    if unfinished := suite.unfinished:
        return Advice(
            f"Do not decide yet: {counted(len(unfinished), 'run')} "
            f"{'are' if unfinished[1:] else 'is'} incomplete, so these figures can still change."
        )
    if not suite.contests[1:]:
        return _on_contest(suite, suite.contests[0], "A", "B")
    advice = {each: _on_contest(suite, each, each.a, each.b) for each in suite.contests}
    first, *others = {each.a for each in suite.contests}
    baseline = "the baselines" if others else first
    if (winners := [each for each, said in advice.items() if said.acts_on == BETTER])[1:]:
        least_sure = max(_p_value(_found(suite, each, BETTER)[0]) for each in winners)
        return Advice(
            f"Switch to {_listed([each.b for each in winners], 'or')}: each is better than "
            f"{baseline}, and that is {_sureness(least_sure)}.",
            BETTER,
        )
    if hopeful := winners or [each for each in advice if each.verdict == BETTER]:
        return advice[hopeful[0]]
    if all(said.acts_on == WORSE for said in advice.values()):
        return Advice(
            f"Keep {baseline}: the others are worse, and that is unlikely to be chance.", WORSE
        )
    return Advice(f"Keep {baseline} for now: none of the others is shown to be better.")


def _on_contest(suite: Suite, contest: Contest, a: str, b: str) -> Advice:
    verdict, wholes = contest.verdict, [c for matchup in contest.matchups for c in matchup.wholes]
    if failed := sum(len(matchup.must_pass_failures) for matchup in contest.matchups):
        return Advice(f"Keep {a}: {b} did not pass {counted(failed, 'row')} that must pass.", WORSE)
    if verdict not in (BETTER, WORSE) and any(c.all_fail for c in wholes):
        return Advice("Check the test before you decide: every sample fails in both runs.")
    if any(c.verdict == verdict and c.unread.could_explain for c in wholes):
        return Advice(
            "Read the replies before you decide: in some of them no answer could be found, "
            "which may explain the result."
        )
    if verdict == WORSE:
        found = _found(suite, contest, WORSE)
        sure = _sureness(_p_value(found[0]))
        return Advice(f"Keep {a}: {b} is worse{_where(suite, found)}, and that is {sure}.", WORSE)
    if groups := [each for each in suite.findings(WORSE) if each.contest is contest]:
        but = "better overall but " * (verdict == BETTER)
        return Advice(
            f"Look at {_places(suite, groups)} before you switch: {b} is {but}worse there, "
            f"and that is {_sureness(_p_value(groups[0]))}."
        )
    if doubt := _missing_results(suite, contest, b):
        return Advice(f"Do not decide yet: {doubt}.")
    if verdict == BETTER:
        found = _found(suite, contest, BETTER)
        sure = _sureness(_p_value(found[0]))
        return Advice(
            f"Switch to {b}: it is better{_where(suite, found)}, and that is {sure}.", BETTER
        )
    if verdict == EQUIVALENT:
        margin = "the margin" if wholes[1:] else f"{wholes[0].metric.margin:.3g}"
        return Advice(
            f"Use either: with 95% confidence, they differ by no more than {margin}.", EQUIVALENT
        )
    if any(c.has_erratic_judge for c in wholes):
        return Advice("Try another judge before you decide: this one often contradicts itself.")
    more = "Test" if all(c.method.trusts_judge for c in wholes) else "Label"
    return Advice(f"{more} more samples before you decide: so far, any difference could be chance.")


def _missing_results(suite: Suite, contest: Contest, b: str) -> str | None:
    for c in (c for matchup in contest.matchups for c in matchup.counted):
        at_worst = c.worst_case and c.verdict_on(c.worst_case)
        if at_worst == WORSE or (at_worst and at_worst != c.verdict == BETTER and c.group is None):
            return f"some samples of {b} have no score, and they could change the verdict"
        if c.group is None and (share := c.too_many_unpaired):
            return f"{100 * share:.3g}% of the samples could not be compared"
    return f"{counted(len(suite.alone), 'run')} could not be compared" if suite.alone else None


def _found(suite: Suite, contest: Contest, verdict: str) -> list[Finding]:
    """The findings that the contest's verdict rests on."""
    return [f for f in suite.findings(verdict) if f.contest is contest and opening.counts(suite, f)]


def _p_value(finding: Finding) -> float:
    holder = finding.comparison.change if finding.comparison else finding.contest.overall
    assert holder
    return holder.p_value


def _sureness(p_value: float) -> str:
    if p_value < 0.001:
        return "almost certainly not chance"
    return "very unlikely to be chance" if p_value < 0.01 else "unlikely to be chance"


def _where(suite: Suite, found: Sequence[Finding]) -> str:
    """Nothing is named if the first finding is about the primary score as a whole."""
    first = found[0].comparison
    if first is None:
        return " overall"
    if sentences.place_in_contest(suite, found[0]):
        return f" on {_places(suite, found)}"
    if first.pairing.is_versus and first.method.trusts_judge:
        return " in the judge's view"
    return f" on {first.metric.name}" * (suite.criteria.metrics != (PRIMARY,))


def _places(suite: Suite, found: Sequence[Finding]) -> str:
    return _listed([" ".join(sentences.place_in_contest(suite, each)) for each in found], "and")


def _listed(names: Sequence[str], joint: str) -> str:
    if names[_MOST_NAMES:]:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} others"]
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
