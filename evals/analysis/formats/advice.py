"""One plain sentence on what to do, and how sure that is."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.criteria import PRIMARY
from evals.analysis.comparing.gate import Gate, losses, may_lose
from evals.analysis.formats import sentences
from evals.wording import counted

_MOST_NAMES = 3


class Advice(NamedTuple):
    """What to do. It says to switch only to a system that a plain gate would pass."""

    sentence: str
    #: The verdict that it acts on; UNDECIDED if it says to look further first.
    acts_on: str = UNDECIDED


def advise(comparisons: ComparisonSet) -> Advice:
    """The comparison set must have a system pair."""
    if unfinished := comparisons.unfinished:
        return Advice(
            f"Do not decide yet: {counted(len(unfinished), 'run')} "
            f"{'are' if unfinished[1:] else 'is'} incomplete, so these figures can still change."
        )
    if not comparisons.system_pairs[1:]:
        return _on_contest(comparisons, comparisons.system_pairs[0], "A", "B")
    advice = {
        each: _on_contest(comparisons, each, each.a, each.b) for each in comparisons.system_pairs
    }
    first, *others = {each.a for each in comparisons.system_pairs}
    if not others:
        return _on_candidates(comparisons, advice, first)
    # Each has a baseline of its own, as when one change is tried on several models.
    harmed = [each for each, said in advice.items() if said.acts_on == WORSE]
    if harmed := harmed or [place.systems for place in comparisons.findings(WORSE)]:
        return advice[harmed[0]]
    return _on_candidates(comparisons, advice, "the baselines")


def _on_candidates(
    comparisons: ComparisonSet, advice: dict[SystemPair, Advice], baseline: str
) -> Advice:
    if (winners := [each for each, said in advice.items() if said.acts_on == BETTER])[1:]:
        return _on_winners(comparisons, winners, baseline)
    if hopeful := winners or [each for each in advice if each.verdict == BETTER]:
        return advice[hopeful[0]]
    actions = {said.acts_on for said in advice.values()}
    if actions == {WORSE}:
        where = " on some metric" * bool(comparisons.criteria.metrics[1:])
        return Advice(
            f"Keep {baseline}: the others are worse{where}, and that is unlikely to be chance.",
            WORSE,
        )
    if actions == {EQUIVALENT}:
        return Advice(
            f"Use any of them: with 95% confidence, each is within the margin of {baseline}.",
            EQUIVALENT,
        )
    return Advice(f"Keep {baseline} for now: none of the others is shown to be better.")


def _on_winners(comparisons: ComparisonSet, winners: Sequence[SystemPair], baseline: str) -> Advice:
    sure = _sureness(max(_found(comparisons, each, BETTER)[0].p_value for each in winners))
    # Gains can be ranked only on one metric, from one baseline.
    can_rank = not comparisons.criteria.metrics[1:] and len({each.a for each in winners}) == 1
    best, *rest = sorted(winners, key=_gain, reverse=True) if can_rank else winners
    if can_rank and _gain(best) > _gain(rest[0]) + 1e-9:
        return Advice(
            f"Switch to {best.b}: it scores best of the {len(winners):,} that are better than "
            f"{baseline}, and its gain is {_sureness(_found(comparisons, best, BETTER)[0].p_value)}.",
            BETTER,
        )
    names = _listed([each.b for each in (best, *rest)], "or")
    return Advice(f"Switch to {names}: each is better than {baseline}, and that is {sure}.", BETTER)


def _gain(systems: SystemPair) -> float:
    if systems.mean_of_evals:
        return systems.mean_of_evals.by_eval.difference
    firsts = [pair.overall[0] for pair in systems.run_pairs]
    return fmean(c.metric.sign * c.change.difference.mean for c in firsts)


def _on_contest(comparisons: ComparisonSet, systems: SystemPair, a: str, b: str) -> Advice:
    verdict, overall = systems.verdict, [c for pair in systems.run_pairs for c in pair.overall]
    if all(m.a.log == m.b.log and not m.pairing.is_versus for m in systems.run_pairs):
        return Advice("There is nothing to decide: A and B are the same run.")
    if failed := sum(len(pair.must_pass_failures) for pair in systems.run_pairs):
        return Advice(f"Keep {a}: {b} did not pass {counted(failed, 'row')} that must pass.", WORSE)
    fallen = _found(comparisons, systems, WORSE)
    if not fallen and all(pair.with_flips.all_fail for pair in systems.run_pairs):
        return Advice("Check the test before you decide: every sample fails in both runs.")
    deciding = [f.comparison for f in fallen if f.comparison] or overall
    if any(c.verdict == verdict and c.unread.could_explain for c in deciding if not c.is_part):
        return Advice(
            "Read the replies before you decide: in some of them no answer could be found, "
            "which may explain the result."
        )
    if fallen:
        is_better = bool(comparisons.only and comparisons.only.verdict == BETTER)
        state = "better overall but worse" if is_better else "worse"
        return Advice(f"Keep {a}: {b} is {state}{_where_and_how_sure(comparisons, fallen)}.", WORSE)
    if doubt := _missing_results(comparisons, systems, b):
        return Advice(f"Do not decide yet: {doubt}.")
    if verdict != UNDECIDED and all(c.metric.is_usage for c in overall):
        return Advice("Compare the scores too before you switch: add --metric primary.")
    if verdict == BETTER:
        return _on_a_gain(comparisons, systems, b)
    if verdict == EQUIVALENT:
        margin = "the margin" if overall[1:] else f"{overall[0].metric.margin:.3g}"
        return Advice(
            f"Use either: with 95% confidence, they differ by no more than {margin}.", EQUIVALENT
        )
    if any(c.has_erratic_judge for c in overall):
        return Advice("Try another judge before you decide: this one often contradicts itself.")
    more = "Test" if all(c.method.trusts_judge for c in overall) else "Label"
    return Advice(f"{more} more samples before you decide: so far, any difference could be chance.")


def _on_a_gain(comparisons: ComparisonSet, systems: SystemPair, b: str) -> Advice:
    """A gain on one metric, such as cost, does not show that the scores have held."""
    found = _found(comparisons, systems, BETTER)
    gained = {f.comparison.metric.name for f in found if f.comparison}
    if systems.mean_of_evals and systems.mean_of_evals.verdict == BETTER:
        gained |= {c.metric.name for c in systems.mean_of_evals.comparisons}
    for c in (c for pair in systems.run_pairs if pair.overall[1:] for c in pair.overall):
        metric = c.metric
        if not (metric.is_usage or metric.name in gained) and may_lose(metric, c.change):
            return Advice(
                f"Test more samples before you switch: {b} is better{_where(comparisons, found)}, but "
                f"its {metric.name} may be worse by up to "
                f"{sentences.value(metric, losses(metric, c.change)[1])}."
            )
    return Advice(f"Switch to {b}: it is better{_where_and_how_sure(comparisons, found)}.", BETTER)


def _missing_results(comparisons: ComparisonSet, systems: SystemPair, b: str) -> str | None:
    for c in (c for pair in systems.run_pairs for c in pair.overall + pair.parts):
        worst = c.worst_case
        is_undone = worst and not c.is_part and c.verdict_on(worst) != c.verdict == BETTER
        if worst and (is_undone or c.fell_in(worst)):
            return f"some samples of {b} have no score or no pair, and could change the verdict"
        if not c.is_part and (share := c.too_many_unpaired):
            return f"{100 * share:.3g}% of the samples could not be compared"
    if comparisons.alone:
        return f"{counted(len(comparisons.alone), 'run')} could not be compared"
    objections = (each for each in Gate().objections(comparisons) if each.pair in systems.run_pairs)
    return next((each.reason.removesuffix(".") for each in objections), None)


def _found(comparisons: ComparisonSet, systems: SystemPair, verdict: str) -> list[Location]:
    """The findings that the system pair's verdict rests on. A gain in a part decides nothing."""
    own = (f for f in comparisons.findings(verdict) if f.systems is systems)
    return [f for f in own if verdict == WORSE or not (f.comparison and f.comparison.is_part)]


def _where_and_how_sure(comparisons: ComparisonSet, found: Sequence[Location]) -> str:
    """It is only as sure as the weakest of the findings that it names."""
    named = (
        found
        if found[0].comparison and sentences.place_within(comparisons, found[0])
        else found[:1]
    )
    return f"{_where(comparisons, found)}, and that is {_sureness(max(f.p_value for f in named))}"


def _sureness(p_value: float) -> str:
    if p_value < 0.001:
        return "almost certainly not chance"
    return "very unlikely to be chance" if p_value < 0.01 else "unlikely to be chance"


def _where(comparisons: ComparisonSet, found: Sequence[Location]) -> str:
    """Nothing is named if the first finding is about the primary score as a whole."""
    first = found[0].comparison
    if first is None:
        return " overall"
    if sentences.place_within(comparisons, found[0]):
        return f" on {_places(comparisons, found)}"
    if found[0].is_only_on_these_rows:
        return " on these rows"
    if first.pairing.is_versus and first.method.trusts_judge:
        return " in the judge's view"
    return f" on {first.metric.name}" * (comparisons.criteria.metrics != (PRIMARY,))


def _places(comparisons: ComparisonSet, found: Sequence[Location]) -> str:
    return _listed([" ".join(sentences.place_within(comparisons, each)) for each in found], "and")


def _listed(names: Sequence[str], joint: str) -> str:
    if names[_MOST_NAMES:]:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} others"]
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
