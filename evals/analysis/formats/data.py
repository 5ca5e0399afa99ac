"""A suite as JSON. docs/compare.md lists the fields."""

from typing import Final

from evals.analysis.comparing.comparison import BETTER, WORSE, Comparison
from evals.analysis.comparing.gate import Gate
from evals.analysis.comparing.matchup import Matchup, usage_ratio
from evals.analysis.comparing.repairing import how_to_pair
from evals.analysis.comparing.suite import Contest, Finding, Suite
from evals.analysis.formats import labelled, sentences
from evals.analysis.formats.flips import fixed_and_broken
from evals.core import JsonObject

_OF_VERSUS: Final = "wins", "ties", "losses"


def as_data(suite: Suite, gate: Gate) -> list[JsonObject]:
    """An object for each matchup."""
    whole = of_suite(suite, gate)
    return [_of_matchup(suite, matchup) | {"suite": whole} for matchup in suite.matchups]


def of_suite(suite: Suite, gate: Gate) -> JsonObject:
    objections = gate.objections(suite)
    return {
        "verdict": suite.verdict,
        "tests": suite.tests,
        **{each: [_finding(suite, f) for f in suite.findings(each)] for each in (WORSE, BETTER)},
        "systems": [_of_contest(contest) for contest in suite.contests],
        "gate": {
            "kind": gate.kind,
            "passed": not objections,
            "reasons": [objection.reason for objection in objections],
            "caveat": None if objections else gate.assurance(suite),
            "samples_needed": max(
                filter(None, (o.samples_needed for o in objections)), default=None
            ),
        },
    }


def _finding(suite: Suite, finding: Finding) -> JsonObject:
    contest, matchup, c = finding
    return {
        "b": contest.b,
        "eval": matchup and suite.task_of[matchup.b],
        "metric": c.metric.name if c else "overall",
        "group": c and c.group,
        "only_on_these_rows": finding.is_only_on_these_rows,
    }


def _of_contest(contest: Contest) -> JsonObject:
    overall = contest.overall
    return {
        "a": contest.a,
        "b": contest.b,
        "verdict": contest.verdict,
        "overall": overall
        and {
            **overall.by_eval._asdict(),
            "p_value": overall.p_value,
            "evals": len(overall.comparisons),
            "by_samples": overall.by_sample._asdict(),
        },
        "ratios": _ratios(contest.matchups),
    }


def _ratios(matchups: list[Matchup]) -> JsonObject:
    return {
        name: (found := usage_ratio(matchups, name)) and found._asdict()
        for name in sentences.RATIOS
    }


def _of_matchup(suite: Suite, matchup: Matchup) -> JsonObject:
    first = matchup.wholes[0]
    fixed, broken = fixed_and_broken(matchup, first)
    figures = _of_comparison(first)
    return figures | {
        "verdict": matchup.verdict,
        "eval": suite.task_of[matchup.b],
        "unread": first.unread._asdict(),
        **{
            letter: {"run_id": side.run_id, **figures[letter], "status": run.report["status"]}
            for letter, side, run in zip("ab", matchup.sides, matchup.pairing.runs, strict=True)
        },
        "changes": matchup.changes(),
        **({"labels": labels} if (labels := labelled.of_comparison(first)) else {}),
        **({"early_stop": stop} if (stop := matchup.b.report.get("early_stop")) else {}),
        **(
            {name: matchup.b.report[name] for name in _OF_VERSUS} if first.pairing.is_versus else {}
        ),
        "metrics": {whole.metric.name: _of_comparison(whole) for whole in matchup.wholes},
        "checks": {c.metric.name: _of_comparison(c) for c in matchup.checks},
        "by": matchup.group_field,
        "groups": [{"group": c.group, **_of_comparison(c)} for c in matchup.groups],
        "ratios": _ratios([matchup]),
        "must_pass_failed": matchup.must_pass_failures,
        "how_to_pair": how_to_pair(matchup.pairing),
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
