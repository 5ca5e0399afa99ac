"""What a rubric's placeholders and a function's parameters can name."""

from evals.checks.reading.tool_calls import read_calls
from evals.core import JsonObject, Trajectory
from evals.data.samples import Row, is_blank
from evals.data.tables import column_key


def offered(sample: Row, trajectory: Trajectory) -> JsonObject:
    """The row's own fields beat the rest, so that an application cannot set its own standard."""
    calls = trajectory.tool_calls or []
    of_reply = {
        "reply": trajectory.text,
        "messages": list(trajectory.prompt),
        "tool_calls": read_calls(calls) or calls,
        "usage": trajectory.reply.usage,
        "seconds": trajectory.seconds,
        "cost_usd": trajectory.cost_usd,
    }
    fields = {column_key(name): value for name, value in sample.items()} | dict(sample)
    filled = {name: value for name, value in fields.items() if not is_blank(value)}
    return fields | trajectory.extras | of_reply | filled
