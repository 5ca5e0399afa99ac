"""report.json, from a log's tally and the metrics that the eval returned."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast, get_args

from pydantic import BaseModel

from evals.analysis.stats.bootstrap import bootstrap_estimate
from evals.analysis.stats.intervals import Estimate, estimate
from evals.analysis.stats.pass_k import worth_reporting
from evals.core import OVER_LIMIT, REPORT_FORMAT, DoubtKind, Interval, JsonObject, Report
from evals.core.spec import VERSUS_CLASS
from evals.store.tally import (
    BOOTSTRAP,
    PASSED,
    PREFERENCE,
    VALUES,
    Outcome,
    Spend,
    Tally,
    agrees,
    by_sample,
    sample_mean,
)
from evals.util import jsonio
from evals.util.programs.facts import program_at

_STANDS_IN_FOR = {"score": "score_of_valid", "sacrebleu_score": "sacrebleu_sentence_score"}
_USUAL_PRIMARIES = ("accuracy", "metascore", "score")
_TOKEN_TOTALS = ("prompt_tokens", "completion_tokens", "total_tokens")


class RunEnding(BaseModel, defer_build=True):
    """What a log's events cannot tell. Its last line holds this."""

    status: str = "incomplete"
    planned: int = 0
    stopped: str | None = None
    #: The overrides without which a resume would stop in the same way. None if none would help.
    resume_with: list[str] | None = []
    ranges: dict[str, tuple[float, float] | None] = {}
    lower_is_better: list[str] = []
    warnings: list[str] = []
    #: The numbers of check functions that gave only 0 and 1, and so may have meant a failure.
    unclear_checks: list[str] = []
    #: The run's own verdict, and its figures.
    comparison: JsonObject | None = None


def primary_metric(declared: Sequence[str], available: Iterable[str]) -> str | None:
    """Registries often declare a first metric that their template never reports."""
    names = list(available)
    usual = () if PASSED in declared[:1] else _USUAL_PRIMARIES  # Checks put theirs in order.
    wanted = [*declared[:1], *usual, *declared[1:], *names]
    return next((name for name in wanted if name in names and not name.startswith("counts/")), None)


def per_sample_metric(metric: str | None, tally: Tally) -> str | None:
    """The score of each sample that a comparison uses for `metric`."""
    for name in _STANDS_IN_FOR.get(metric or ""), metric:
        if name in tally.score_counts:
            return name
    return None


def shown_metric(primary: str | None, tally: Tally) -> str | None:
    """The score that says whether a sample is right."""
    return per_sample_metric(primary, tally) or primary_metric([], tally.score_counts)


def bounds_of(metric: str, tally: Tally, ranges: Mapping[str, Interval | None]) -> Interval | None:
    if metric in ranges:
        return (known := ranges[metric]) and (known[0], known[1])
    in_unit = all(0 <= outcome.scores.get(metric, 0) <= 1 for outcome in tally.outcomes)
    return (0, 1) if in_unit else None


def is_pass_or_fail(metric: str, tally: Tally, ranges: Mapping[str, Interval | None]) -> bool:
    scores = (outcome.scores.get(metric, 0) for outcome in tally.outcomes)
    return bounds_of(metric, tally, ranges) == (0, 1) and all(score in (0, 1) for score in scores)


def is_graded_score(metric: str, outcomes: Iterable[Outcome]) -> bool:
    """A preference has only a few values, like the share of two tries that passed."""
    return metric != PREFERENCE and any(o.scores.get(metric, 0) not in (0, 1) for o in outcomes)


def best_score(report: Report, tally: Tally) -> tuple[str, float | None]:
    """The score that says whether a sample is right, and its best value if it has a range."""
    shown = shown_metric(report["primary_metric"], tally) or ""
    ends = bounds_of(shown, tally, report["ranges"]) if shown else None
    return shown, ends and ends[0 if report["higher_is_better"] is False else 1]


def build_report(
    spec: JsonObject, tally: Tally, returned: Mapping[str, object], ending: RunEnding
) -> Report:
    """`spec` is the log's first line."""
    config = spec.get("run_config") or {}
    about = config.get("eval") or {}
    results = jsonio.plain(returned)
    metrics: JsonObject = {
        k: v + 0 if v is not None else v
        for k, v in results.items()
        if isinstance(v, int | float | None)
    }
    declared = about.get("metrics") or []
    primary, lower_is_better = primary_metric(declared, metrics), ending.lower_is_better
    if program := program_at(about.get("class")):
        own = program.metric or ""
        if own not in metrics and own in tally.score_counts:  # It reported that as text.
            metrics[own] = tally.means()[own]
        # No other result stands in, since it may be a rate of errors.
        primary = next((name for name in [*declared[:1], own] if name in metrics), None)
        lower_is_better = [own] if program.is_lower_better else []
    bounds = {name: bounds_of(name, tally, ending.ranges) for name in tally.score_counts}
    estimates = {
        name: found
        for name in metrics
        if name in bounds
        and metrics[name] is not None
        and (found := _estimate(tally.outcomes, name, bounds[name]))
        # An eval may report something else under a score's name, such as a total.
        and agrees(found.mean, metrics[name])
    }
    bootstrap = results.pop(BOOTSTRAP) if tally.count(VALUES) and BOOTSTRAP in results else {}
    for name, draws in bootstrap.get("draws", {}).items():
        sizes = bootstrap["n"], bootstrap["units"]
        estimates[name] = bootstrap_estimate(metrics[name], draws, *sizes, ending.ranges.get(name))
    # The direction belongs to the declared metric, not to one that stands in for it.
    stated = about.get("higher_is_better", True) if declared[:1] in ([], [primary]) else True
    higher_is_better = primary not in lower_is_better and stated
    repeats, graded = config.get("repeats", 1), per_sample_metric(primary, tally)
    if repeats > 1 and graded and higher_is_better and is_pass_or_fail(graded, tally, bounds):
        for name, found in _pass_k(tally, graded, repeats).items():
            metrics[name], estimates[name] = found.mean, found
    errors, spends = tally.errors.total(), list(tally.spend.values())
    costs, doubts = [spend.cost for spend in spends], _doubts(spec, tally, primary)
    report = {
        "format": REPORT_FORMAT,
        "run_id": spec.get("run_id"),
        "status": ending.status,
        "stopped": ending.stopped,
        **({"resume_with": ending.resume_with} if ending.resume_with != [] else {}),
        "eval": spec.get("eval_name"),
        "model": spec.get("label") or ",".join(spec.get("completion_fns") or []),
        "primary_metric": primary,
        "higher_is_better": higher_is_better,
        "metrics": metrics,
        "intervals": {name: found.interval for name, found in estimates.items()},
        "n": {name: found.n for name, found in estimates.items()},
        "standard_errors": {name: found.standard_error for name, found in estimates.items()},
        # Another tool's metric that is no mean has no worst case, as if it had no range.
        "ranges": dict.fromkeys(
            name for name in metrics if tally.count(VALUES) and name not in bounds
        )
        | {name: bounds[name] for name in estimates if name in bounds},
        "samples": {
            "planned": ending.planned,
            "scored": len(tally.outcomes) - errors,
            "errors": errors,
            "truncated": tally.count("truncated"),
            **doubts,
        },
        "errors": _errors(tally),
        "usage": _usage(spends),
        "cost_usd": None if None in costs or not costs else round(sum(filter(None, costs)), 10),
        "cache_hits": sum(spend.cache_hits for spend in spends),
        "roles": {role: _role(spend) for role, spend in sorted(tally.spend.items())},
        "warnings": ending.warnings,
    }
    has_errors = (errors or "unscored" in doubts) and higher_is_better is not None
    if has_errors and primary and primary in estimates and (known := bounds.get(primary)):
        worst = known[0] if report["higher_is_better"] else known[1]
        report["worst_case"] = _worst_case(tally, primary, worst)
    if tally.must_pass:
        unmet = unmet_rows(tally, *best_score(cast(Report, report | {"ranges": bounds}), tally))
        report["must_pass"] = {"rows": len(tally.must_pass), "failed": unmet}
    if figures := dict(ending.comparison or {}):
        report |= {"verdict": figures.pop("verdict"), "comparison": figures}
    if about.get("class") == VERSUS_CLASS:
        report |= wins_and_losses(
            sample_mean(r, PREFERENCE) for r in by_sample(tally.outcomes, PREFERENCE)
        )
    optional = {
        "early_stop": config.get("until")
        and _early_stop(spec, tally, ending.planned, report["cost_usd"]),
        "groups": _groups(tally, {name: bounds[name] for name in estimates if name in bounds}),
        "confusion": _confusion(tally),
        "limits": dict(tally.cures(OVER_LIMIT).most_common()),
        "near_misses": dict(tally.cures("near_miss").most_common()),
        "other_results": {name: value for name, value in results.items() if name not in metrics},
        "disclaimer": about.get("disclaimer"),
        "lower_is_better": lower_is_better,
        "unclear_checks": ending.unclear_checks,
        BOOTSTRAP: bootstrap,
    }
    return cast(Report, jsonio.plain(report | {k: part for k, part in optional.items() if part}))


def wins_and_losses(preferences: Iterable[float]) -> dict[str, int]:
    """B's."""
    signs = Counter((value > 1e-9) - (value < -1e-9) for value in preferences)
    return {"wins": signs[1], "ties": signs[0], "losses": signs[-1]}


def _errors(tally: Tally) -> dict[str, JsonObject]:
    found = {
        k: {"count": n, "example": tally.first_errors[k]} for k, n in tally.errors.most_common()
    }
    for outcome in (each for each in tally.outcomes if "needs_rescore" in each.facts):
        found[str(outcome.error)]["needs_rescore"] = True
    return found


def _early_stop(spec: JsonObject, tally: Tally, asked: int, cost: Any) -> JsonObject | None:
    """The dollars suppose that the other samples would have cost as much."""
    total, repeats = spec.get("planned") or 0, spec["run_config"]["repeats"]
    if not 0 < asked < total:
        return None
    paid = asked + len(tally.out_of_turn)
    return {
        "samples": asked // repeats,
        "of": total // repeats,
        "samples_saved": (total - paid) // repeats,
        "usd_saved": None if cost is None else round(cost * (total - paid) / paid, 10),
    }


def final_report(report: Report) -> dict[str, object]:
    """The flat form that readers of openai/evals logs expect."""
    flat = {**report["metrics"], **report.get("other_results", {})}
    if "bootstrap_std" in flat:
        flat["boostrap_std"] = flat["bootstrap_std"]
    return flat | {f"usage_{name}": n for name, n in report["usage"].items() if n is not None}


def release_of(spec: JsonObject) -> str | None:
    """The release that began a run, from its log's first line. None for openai/evals."""
    version = ((spec.get("run_config") or {}).get("provenance") or {}).get("version")
    return version and str(version)


def _doubts(spec: JsonObject, tally: Tally, primary: str | None) -> dict[str, int]:
    """Where unread replies were not counted, their number is unknown rather than 0."""
    kinds = [*(kind for kind in get_args(DoubtKind) if kind != "near_miss"), OVER_LIMIT]
    counts = {kind: tally.count(kind) for kind in kinds}
    were_counted = release_of(spec) not in (None, "1.0.0")
    unscored = sum(outcome.lacks_verdict(primary or "") for outcome in tally.outcomes)
    counts["unscored"] = 0 if primary == PREFERENCE else unscored
    counts["no_verdict"] = sum(o.facts.get("unscored") == PREFERENCE for o in tally.outcomes)
    return {kind: n for kind, n in counts.items() if n or (kind == "unread" and were_counted)}


def _worst_case(tally: Tally, metric: str, worst: float) -> float:
    """Each sample counts once, as in the score itself, however many of its repeats were lost."""

    def counts(outcome: Outcome) -> bool:
        return bool(metric in outcome.scores or outcome.error or outcome.lacks_verdict(metric))

    return statistics.fmean(
        statistics.fmean(outcome.scores.get(metric, worst) for outcome in repeats)
        for repeats in by_sample(filter(counts, tally.outcomes))
    )


def _clusters(samples: Iterable[list[Outcome]]) -> list[Hashable] | None:
    clusters = [repeats[0].facts.get("cluster") for repeats in samples]
    return clusters if any(cluster is not None for cluster in clusters) else None


def _estimate(outcomes: Sequence[Outcome], metric: str, bounds: Interval | None) -> Estimate | None:
    values = [sample_mean(repeats, metric) for repeats in by_sample(outcomes, metric)]
    has_clusters = any("cluster" in outcome.facts for outcome in outcomes)
    clusters = _clusters(by_sample(outcomes, metric)) if has_clusters else None
    is_graded = is_graded_score(metric, outcomes)
    return estimate(values, clusters, bounds, is_graded=is_graded) if values else None


def _pass_k(tally: Tally, metric: str, repeats: int) -> dict[str, Estimate]:
    samples, estimates = list(by_sample(tally.outcomes, metric)), {}
    for pass_k in worth_reporting(repeats):
        if enough := [each for each in samples if len(each) >= pass_k.k]:
            values = [pass_k.chance([o.scores[metric] for o in each]) for each in enough]
            estimates[str(pass_k)] = estimate(values, _clusters(enough), (0, 1))
    return estimates


def _groups(tally: Tally, bounds: Mapping[str, Interval | None]) -> dict[str, object]:
    members: dict[str, list[Outcome]] = {}
    for outcome in tally.scored():
        if "group" in outcome.facts:
            members.setdefault(outcome.facts["group"], []).append(outcome)
    groups: dict[str, object] = {}
    for group, outcomes in sorted(members.items()):
        found = {name: e for name in bounds if (e := _estimate(outcomes, name, bounds[name]))}
        groups[group] = {
            "metrics": {name: each.mean for name, each in found.items()},
            "intervals": {name: each.interval for name, each in found.items()},
            "n": {name: each.n for name, each in found.items()},
        }
    return groups


def _confusion(tally: Tally) -> dict[str, dict[str, int]]:
    """For each label in the data, how often the judge made each choice."""
    facts = (outcome.facts for outcome in tally.scored())
    pairs = Counter((f["label"], f["choice"]) for f in facts if "label" in f and "choice" in f)
    choices = sorted({name for pair in pairs for name in pair})
    return {label: {c: pairs[label, c] for c in choices} for label in sorted({p[0] for p in pairs})}


def _usage(spends: Iterable[Spend]) -> dict[str, int | None]:
    total: Counter[str] = Counter()
    for spend in spends:
        total.update(spend.usage)
    return {**dict.fromkeys(_TOKEN_TOTALS), **dict(sorted(total.items()))}


def _median_and_p95(seconds: Iterable[float]) -> dict[str, float] | None:
    if not (times := sorted(seconds)):
        return None
    p95 = times[math.ceil(0.95 * len(times)) - 1]
    return {"median": round(statistics.median(times), 4), "p95": round(p95, 4)}


def _role(spend: Spend) -> dict[str, object]:
    if_any = {
        "first_token_seconds": _median_and_p95(spend.first_tokens),
        "attempts_of_unknown_cost": spend.abandoned,
    }
    return {
        "calls": spend.calls,
        "retries": spend.retries,
        "cache_hits": spend.cache_hits,
        "usage": _usage([spend]),
        "cost_usd": spend.cost,
        "latency_seconds": _median_and_p95(spend.latencies),
        "served_by": sorted(spend.served),
        **{name: value for name, value in if_any.items() if value},
    }


def unmet_rows(tally: Tally, metric: str, best: float | None) -> list[JsonObject]:
    """Each `must_pass` row that lacks the `best` score in any of its repeats, and `why`."""
    asked = itertools.chain(tally.outcomes, tally.out_of_turn)
    marked = (o for o in asked if tally.must_pass and o.key.sample in tally.must_pass)
    return [
        tally.must_pass[repeats[0].key.sample] | {"why": why}
        for repeats in by_sample(marked)
        if (why := shortfall(repeats, metric, best))
    ]


def shortfall(repeats: Sequence[Outcome], metric: str, best: float | None) -> str | None:
    scores = [outcome.scores[metric] for outcome in repeats if metric in outcome.scores]
    if best is not None and (failed := sum(abs(score - best) > 1e-9 for score in scores)):
        return f"failed in {failed} of {len(repeats)} repeats" if repeats[1:] else "failed"
    if any(outcome.error for outcome in repeats):
        return "ended in an error"
    if best is None or len(scores) < len(repeats):
        return "has no score that says whether it passed"
    return None
