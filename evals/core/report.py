"""The shape of report.json. docs/formats.md says what each field means."""

from typing import NotRequired, TypedDict

from evals.core.request import JsonObject

REPORT_FORMAT = 1

Interval = tuple[float, float]


class Estimates(TypedDict):
    """Metrics by name, with an interval and a count for each that is a mean."""

    metrics: dict[str, float | None]
    intervals: dict[str, Interval | None]
    n: dict[str, int]


class Report(Estimates):
    """What a run came to."""

    format: int
    run_id: str
    status: str
    stopped: str | None
    eval: str
    model: str
    primary_metric: str | None
    #: None if nobody has said.
    higher_is_better: bool | None
    standard_errors: dict[str, float | None]
    ranges: dict[str, Interval | None]
    samples: dict[str, int]
    errors: dict[str, JsonObject]
    usage: dict[str, int | None]
    cost_usd: float | None
    cache_hits: int
    roles: dict[str, JsonObject]
    warnings: list[str]
    resume_with: NotRequired[list[str] | None]
    worst_case: NotRequired[float]
    verdict: NotRequired[str]
    comparison: NotRequired[JsonObject]
    wins: NotRequired[int]
    ties: NotRequired[int]
    losses: NotRequired[int]
    early_stop: NotRequired[JsonObject]
    must_pass: NotRequired[JsonObject]
    groups: NotRequired[dict[str, Estimates]]
    confusion: NotRequired[dict[str, dict[str, int]]]
    limits: NotRequired[dict[str, int]]
    near_misses: NotRequired[dict[str, int]]
    other_results: NotRequired[JsonObject]
    disclaimer: NotRequired[str]
    lower_is_better: NotRequired[list[str]]
    unclear_checks: NotRequired[list[str]]
    bootstrap: NotRequired[JsonObject]
    undelivered_events: NotRequired[int]
