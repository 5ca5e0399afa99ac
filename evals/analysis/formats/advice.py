"""The advice as one plain sentence on what to do, and how sure that is."""

from collections.abc import Sequence

from evals.analysis.comparing.advice import Advice, Ground
from evals.analysis.comparing.comparison import BETTER
from evals.analysis.comparing.comparison_set import ComparisonSet, Location
from evals.analysis.comparing.criteria import PRIMARY
from evals.analysis.formats import findings, sentences
from evals.wording import counted

_MOST_NAMES = 3
_NOT_YET = "Do not decide yet:"
_SENTENCES = {
    Ground.UNFINISHED: _NOT_YET + " {unfinished} incomplete, so these figures can still change.",
    Ground.SAME_RUN: "There is nothing to decide: A and B are the same run.",
    Ground.MUST_PASS_FAILED: "Keep {a}: {b} did not pass {rows} that must pass.",
    Ground.ALL_FAIL: "Check the test before you decide: every sample fails in both runs.",
    Ground.UNREAD_REPLIES: "Read the replies before you decide: in some of them no answer could "
    "be found, which may explain the result.",
    Ground.LOSS: "Keep {a}: {b} is {worse}{where}, and that is {sure}.",
    Ground.MISSING_SCORES: _NOT_YET + " some samples of {b} have no score or no pair, and could "
    "change the verdict.",
    Ground.TOO_MANY_UNPAIRED: _NOT_YET + " {unpaired:.3g}% of the samples could not be compared.",
    Ground.NOT_COMPARED: _NOT_YET + " {alone} could not be compared.",
    Ground.GATE_FAILS: _NOT_YET + " {failure}",
    Ground.ONLY_USAGE: "Compare the scores too before you switch: add --metric primary.",
    Ground.GAIN_WITH_RISK: "Test more samples before you switch: {b} is better{where}, but its "
    "{metric} may be worse by up to {loss}.",
    Ground.GAIN: "Switch to {b}: it is better{where}, and that is {sure}.",
    Ground.WITHIN_MARGIN: "Use either: with 95% confidence, they differ by no more than {margin}.",
    Ground.ERRATIC_JUDGE: "Try another judge before you decide: this one often contradicts itself.",
    Ground.TOO_FEW_SAMPLES: "Test more samples before you decide: so far, any difference could be "
    "chance.",
    Ground.TOO_FEW_LABELS: "Label more samples before you decide: so far, any difference could be "
    "chance.",
    Ground.LARGEST_GAIN: "Switch to {b}: it scores best of the {count:,} that are better than "
    "{baseline}, and its gain is {sure}.",
    Ground.SEVERAL_GAINS: "Switch to {any}: each is better than {baseline}, and that is {sure}.",
    Ground.ALL_LOSE: "Keep {baseline}: the others are worse{on_some}, and that is unlikely to be "
    "chance.",
    Ground.ALL_WITHIN_MARGIN: "Use any of them: with 95% confidence, each is within the margin of "
    "{baseline}.",
    Ground.NO_GAIN: "Keep {baseline} for now: none of the others is shown to be better.",
}


def sentence(comparisons: ComparisonSet, advice: Advice) -> str:
    every, systems, only = comparisons.system_pairs, advice.system_pairs[0], comparisons.only
    unfinished, overall = comparisons.unfinished, systems.overall
    words: dict[str, object] = {
        "a": systems.a if every[1:] else "A",
        "b": systems.b if every[1:] else "B",
        "any": _listed([each.b for each in advice.system_pairs], "or"),
        "count": len(advice.system_pairs),
        "baseline": systems.a if len({each.a for each in every}) == 1 else "the baselines",
        "unfinished": f"{counted(len(unfinished), 'run')} {'are' if unfinished[1:] else 'is'}",
        "alone": counted(len(comparisons.alone), "run"),
        "rows": counted(sum(len(pair.must_pass_failures) for pair in systems.run_pairs), "row"),
        "worse": "better overall but worse" if only and only.verdict == BETTER else "worse",
        "on_some": " on some metric" if comparisons.criteria.metrics[1:] else "",
        "margin": "the margin" if overall[1:] else f"{overall[0].metric.margin:.3g}",
    }
    if found := advice.found:
        # It is only as sure as the weakest of the findings that it names.
        names_all = found[0].comparison and sentences.place_within(comparisons, found[0])
        named = found if names_all or advice.ground is Ground.SEVERAL_GAINS else found[:1]
        words["where"] = _where(comparisons, found)
        words["sure"] = _sureness(max(each.p_value for each in named))
    if c := advice.doubtful:
        words |= {"metric": c.metric.name, "loss": sentences.value(c.metric, c.change.losses[1])}
        words["unpaired"] = 100 * (c.too_many_unpaired or 0)
    if advice.failure:
        words["failure"] = findings.failure(comparisons, advice.failure)
    return _SENTENCES[advice.ground].format_map(words)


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
        places = [" ".join(sentences.place_within(comparisons, each)) for each in found]
        return f" on {_listed(places, 'and')}"
    if found[0].is_only_on_these_rows:
        return " on these rows"
    if first.metric.is_preference and first.method.trusts_judge:
        return " in the judge's view"
    return "" if comparisons.criteria.metrics == (PRIMARY,) else f" on {first.metric.name}"


def _listed(names: Sequence[str], joint: str) -> str:
    if names[_MOST_NAMES:]:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} others"]
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
