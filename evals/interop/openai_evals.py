"""A log of openai/evals. It has our events, but does not say how each sample ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evals.core import JsonObject
from evals.interop.log import OPENAI_EVALS
from evals.store.events import OUTCOME, Line, read_log
from evals.store.scores import scores_and_facts
from evals.store.tally import INVALID


@dataclass
class OpenAIEvalsLog:
    """Reads its file again each time that its lines are asked for."""

    path: Path
    spec: JsonObject
    tool = OPENAI_EVALS
    filters = ()

    def use_common_name(self) -> None:
        """Its scores have our names already."""

    def lines(self) -> Iterator[Line]:
        samples: dict[str, list[Line]] = {}
        for _, _, line in read_log(self.path):
            if not isinstance(line.get("sample_id"), str) or "type" not in line:
                yield line
            elif isinstance(line["data"], dict):
                paid = {"role": "model", "call": ""} if line["type"] == "sampling" else {}
                samples.setdefault(line["sample_id"], []).append(line | paid)
        for sample_id, events in samples.items():
            yield from events
            if outcome := _outcome(events):
                yield {"sample_id": sample_id, "type": OUTCOME, "data": outcome}


def _outcome(events: list[Line]) -> JsonObject | None:
    scores, facts = scores_and_facts(events)
    if "score" in scores and facts.get("choice", INVALID) != INVALID:
        scores["score_of_valid"] = scores["score"]
    if scores or facts:
        return {"scores": scores, **facts}
    errors = [event["data"] for event in events if event["type"] == "error"]
    return {"error": "error", "message": str(errors[0].get("message"))} if errors else None
