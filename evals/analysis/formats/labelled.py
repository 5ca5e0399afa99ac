"""What is said of people's labels, in words and as JSON."""

from collections.abc import Iterator

from evals import wording
from evals.analysis.comparing.comparison import UNDECIDED, Comparison
from evals.analysis.comparing.corrected import FEWEST_TO_TRUST, Corrected, CorrectedMean, agreement
from evals.analysis.stats.intervals import Estimate
from evals.core import JsonObject


def of_correction(found: CorrectedMean, agreed: float) -> JsonObject:
    def figure(estimate: Estimate | None) -> JsonObject | None:
        return {"mean": estimate.mean, "interval": estimate.interval} if estimate else None

    return {
        "n": found.ppi.labels,
        "judge": figure(found.judge),
        "labels_alone": figure(found.people),
        "agreement": agreed,
        "judge_weight": found.ppi.weight,
    }


def of_comparison(c: Comparison) -> JsonObject | None:
    """None if it goes by no labels."""
    if not isinstance(method := c.method, Corrected):
        return None
    metric, change = c.metric, c.change
    found = method.correct(change.places, change.before, change.after, metric.bounds)
    both = [
        each
        for place, labels in method.labels.items()
        if metric.is_known(place)
        for each in zip((metric.a[place], metric.b[place]), labels, strict=True)
    ]
    return of_correction(found, agreement(both, metric.bounds)) | {
        "one_sided": method.one_sided,
        "more_labels_needed": found.more_labels(metric.margin) if c.verdict == UNDECIDED else 0,
    }


def lines(labels: JsonObject, *, signed: bool) -> Iterator[str]:
    """From what the functions above return."""
    for name, title in ("judge", "The judge alone says"), ("labels_alone", "The labels alone say"):
        if figure := labels[name]:
            ends = wording.interval(figure["interval"], signed=signed)
            yield f"{title} {wording.number(figure['mean'], signed=signed)} {ends}."
    yield f"The judge agrees with {labels['agreement']:.0%} of the labels."
    if labels["n"] < FEWEST_TO_TRUST:
        yield f"With under {FEWEST_TO_TRUST} labelled samples, the interval is only a rough guide."
    if count := labels.get("one_sided"):
        yield f"Left out: {wording.counted(count, 'label')} for only one of a sample's two replies."
    if (more := labels.get("more_labels_needed", 0)) is None:
        yield "Labels for all of these samples are unlikely to settle it. That takes more samples."
    elif more:
        yield f"Labels for about {more:,} more samples would settle it."
