"""A comparison set as JSON. docs/formats.md lists the fields."""

from evals.analysis.comparing.comparison import BETTER, WORSE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.corrected import LabelReview
from evals.analysis.comparing.gate import GateResult
from evals.analysis.comparing.replies import fixed_and_broken, flips
from evals.analysis.comparing.run_pair import RunPair, usage_ratio
from evals.analysis.formats import confirmation, findings, sentences
from evals.analysis.formats.how_to_pair import how_to_pair
from evals.analysis.stats.intervals import Estimate
from evals.core import JsonObject

_FROM_THE_REPORT = ("early_stop", "wins", "ties", "losses")


def as_data(comparisons: ComparisonSet, gate: GateResult) -> list[JsonObject]:
    """An object for each run pair."""
    summary = of_set(comparisons, gate)
    return [_of_pair(comparisons, pair) | {"suite": summary} for pair in comparisons.run_pairs]


def of_set(comparisons: ComparisonSet, gate: GateResult) -> JsonObject:
    return {
        "verdict": comparisons.verdict,
        "tests": comparisons.tests,
        **{
            each: [_location(comparisons, f) for f in comparisons.where(each)]
            for each in (WORSE, BETTER)
        },
        "systems": [_of_systems(systems) for systems in comparisons.system_pairs],
        "gate": {
            "kind": gate.kind,
            "passed": not gate.failures,
            "reasons": findings.failures(comparisons, gate),
            "caveat": findings.caveat(comparisons, gate),
            "samples_needed": gate.samples_needed,
        },
    }


def _location(comparisons: ComparisonSet, location: Location) -> JsonObject:
    systems, pair, c = location
    return {
        "b": systems.b,
        "eval": pair and comparisons.task_of[pair.b],
        "metric": c.metric.name if c else "overall",
        "group": c and c.group,
        "only_on_these_rows": location.is_only_on_these_rows,
    }


def _of_systems(systems: SystemPair) -> JsonObject:
    mean = systems.mean_of_evals
    return {
        "a": systems.a,
        "b": systems.b,
        "verdict": systems.verdict,
        "overall": mean
        and {
            **mean.by_eval._asdict(),
            "p_value": mean.p_value,
            "evals": len(mean.comparisons),
            "by_samples": mean.by_sample._asdict(),
        },
        "ratios": _ratios(systems.run_pairs),
    }


def _ratios(run_pairs: list[RunPair]) -> JsonObject:
    return {
        name: (found := usage_ratio(run_pairs, name)) and found._asdict()
        for name in sentences.RATIOS
    }


def _of_pair(comparisons: ComparisonSet, pair: RunPair) -> JsonObject:
    first, report = pair.overall[0], dict(pair.b.report)
    fixed, broken = fixed_and_broken(pair, first)
    figures = _of_comparison(first)
    return figures | {
        "verdict": pair.verdict,
        "eval": comparisons.task_of[pair.b],
        "unread": first.unread._asdict(),
        **{
            letter: {"run_id": side.run_id, **figures[letter], "status": run.report["status"]}
            for letter, side, run in zip("ab", pair.sides, pair.pairing.runs, strict=True)
        },
        "changes": pair.changes(),
        **({"labels": _of_paired_labels(first.labels)} if first.labels else {}),
        **{name: report[name] for name in _FROM_THE_REPORT if report.get(name) is not None},
        "metrics": {total.metric.name: _of_comparison(total) for total in pair.overall},
        "checks": {c.metric.name: _of_comparison(c) for c in pair.checks},
        "by": pair.group_field,
        "groups": [{"group": c.group, **_of_comparison(c)} for c in pair.groups],
        "ratios": _ratios([pair]),
        "must_pass_failed": pair.must_pass_failures,
        "how_to_pair": how_to_pair(pair.pairing),
        "fixed": fixed,
        "broken": broken,
        "flaky": flips(first, first.flaky),
        "confirmation": comparisons.confirmation and confirmation.as_data(comparisons, pair),
    }


def _of_comparison(c: Comparison) -> JsonObject:
    difference, worst = c.change.difference, c.worst_case
    whole = c.whole_score if c.group is None else None
    return {
        "verdict": c.verdict,
        "metric": c.metric.name,
        "higher_is_better": c.metric.higher_is_better,
        "difference": difference.mean,
        "interval": difference.interval,
        "p_value": c.change.p_value,
        "uncorrected_p_value": difference.p_value,
        "test": difference.test,
        "worse_on_these_rows": c.fell,
        "margin": c.metric.margin,
        "samples_needed": c.samples_needed,
        "paired": c.paired,
        "left_out": c.left_out,
        "worst_case": worst
        and {
            "difference": worst.difference.mean,
            "interval": worst.difference.interval,
            "verdict": c.verdict_on(worst),
            "worse_on_these_rows": c.fell_in(worst),
        },
        "a": {"mean": c.change.means[0]},
        "b": {"mean": c.change.means[1], "whole": whole and whole[0]},
    }


def of_labels(review: LabelReview) -> JsonObject:
    def figure(estimate: Estimate | None) -> JsonObject | None:
        return {"mean": estimate.mean, "interval": estimate.interval} if estimate else None

    found = review.corrected
    return {
        "n": found.ppi.labels,
        "judge": figure(found.judge),
        "labels_alone": figure(found.people),
        "agreement": review.agreement,
        "judge_weight": found.ppi.weight,
    }


def _of_paired_labels(review: LabelReview) -> JsonObject:
    counts = {"one_sided": review.one_sided, "more_labels_needed": review.more_needed}
    return of_labels(review) | counts
