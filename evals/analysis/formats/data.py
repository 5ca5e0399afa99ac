"""A comparison set as JSON. docs/compare.md lists the fields."""

from typing import Final

from evals.analysis.comparing.comparison import BETTER, WORSE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.gate import Gate
from evals.analysis.comparing.run_pair import RunPair, usage_ratio
from evals.analysis.formats import labelled, sentences
from evals.analysis.formats.flips import fixed_and_broken
from evals.analysis.formats.how_to_pair import how_to_pair
from evals.core import JsonObject

_OF_VERSUS: Final = "wins", "ties", "losses"


def as_data(comparisons: ComparisonSet, gate: Gate) -> list[JsonObject]:
    """An object for each run pair."""
    whole = of_suite(comparisons, gate)
    return [_of_pair(comparisons, pair) | {"suite": whole} for pair in comparisons.run_pairs]


def of_suite(comparisons: ComparisonSet, gate: Gate) -> JsonObject:
    objections = gate.objections(comparisons)
    return {
        "verdict": comparisons.verdict,
        "tests": comparisons.tests,
        **{
            each: [_finding(comparisons, f) for f in comparisons.findings(each)]
            for each in (WORSE, BETTER)
        },
        "systems": [_of_systems(systems) for systems in comparisons.system_pairs],
        "gate": {
            "kind": gate.kind,
            "passed": not objections,
            "reasons": [objection.reason for objection in objections],
            "caveat": None if objections else gate.assurance(comparisons),
            "samples_needed": max(
                filter(None, (o.samples_needed for o in objections)), default=None
            ),
        },
    }


def _finding(comparisons: ComparisonSet, place: Location) -> JsonObject:
    systems, pair, c = place
    return {
        "b": systems.b,
        "eval": pair and comparisons.task_of[pair.b],
        "metric": c.metric.name if c else "overall",
        "group": c and c.group,
        "only_on_these_rows": place.is_only_on_these_rows,
    }


def _of_systems(systems: SystemPair) -> JsonObject:
    overall = systems.mean_of_evals
    return {
        "a": systems.a,
        "b": systems.b,
        "verdict": systems.verdict,
        "overall": overall
        and {
            **overall.by_eval._asdict(),
            "p_value": overall.p_value,
            "evals": len(overall.comparisons),
            "by_samples": overall.by_sample._asdict(),
        },
        "ratios": _ratios(systems.run_pairs),
    }


def _ratios(run_pairs: list[RunPair]) -> JsonObject:
    return {
        name: (found := usage_ratio(run_pairs, name)) and found._asdict()
        for name in sentences.RATIOS
    }


def _of_pair(comparisons: ComparisonSet, pair: RunPair) -> JsonObject:
    first = pair.overall[0]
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
        **({"labels": labels} if (labels := labelled.of_comparison(first)) else {}),
        **({"early_stop": stop} if (stop := pair.b.report.get("early_stop")) else {}),
        **({name: pair.b.report[name] for name in _OF_VERSUS} if first.pairing.is_versus else {}),
        "metrics": {whole.metric.name: _of_comparison(whole) for whole in pair.overall},
        "checks": {c.metric.name: _of_comparison(c) for c in pair.checks},
        "by": pair.group_field,
        "groups": [{"group": c.group, **_of_comparison(c)} for c in pair.groups],
        "ratios": _ratios([pair]),
        "must_pass_failed": pair.must_pass_failures,
        "how_to_pair": how_to_pair(pair.pairing),
        "fixed": fixed,
        "broken": broken,
    }


def _of_comparison(c: Comparison) -> JsonObject:
    difference, worst = c.change.difference, c.worst_case
    whole = sentences.whole_score(c) if c.group is None else None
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
