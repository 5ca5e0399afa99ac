"""A system that ran into its limit has failed, whatever an eval makes of its empty reply."""

from evals.core import OVER_LIMIT, Graded, JsonObject, SampleError
from evals.engine.trial import Trial
from evals.store.events import Line
from evals.store.scores import events_of
from evals.store.tally import DOUBT


def as_wrong(trial: Trial, returned: object) -> object:
    """Give the worst scores to its events, and to what `eval_sample` returned.

    Raises SampleError if the worst score is not known, since the sample must then not count.
    """
    spec = trial.log.spec
    about = (spec.get("run_config") or {}).get("eval") or {}
    primary, ranges = next(iter(about.get("metrics", ())), None), spec.get("ranges", {})
    known, unknown = set[str](), set[str]()

    def worst(name: str, score: object) -> object:
        if not isinstance(score, int | float):
            return score
        if name not in ranges and score not in (0, 1):
            unknown.add(name)
            return score
        known.add(name)
        is_lower_better = name in spec.get("lower_is_better", ()) or (
            name == primary and not about["higher_is_better"]
        )
        end = ranges.get(name, (0, 1))[1 if is_lower_better else 0]
        return bool(end) if isinstance(score, bool) else end

    def each_worst(scores: JsonObject) -> JsonObject:
        return {name: worst(name, score) for name, score in scores.items()}

    def failed(event: Line) -> Line:
        if not isinstance(data := event["data"], dict):
            return event
        if event["type"] == "match":
            known.add("accuracy")
            return event | {"data": data | {"correct": False, "reason": trial.why_unanswered}}
        return event | {"data": each_worst(data)} if event["type"] == "metrics" else event

    events = trial.pending_events or []
    if isinstance(returned, Graded):
        events, returned = events + events_of(returned), None
    trial.pending_events = [failed(event) for event in events if event["type"] != DOUBT]
    result = each_worst(returned) if isinstance(returned, dict) else worst(primary or "", returned)
    if primary in unknown or (unknown and not known):
        raise SampleError(OVER_LIMIT, f"{trial.why_unanswered} Its worst score is not known.")
    return result
