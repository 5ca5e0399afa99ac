from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.json_values import same_json
from evals.checks.reading.tool_calls import listed, read_calls
from evals.core import InputError, JsonObject, Reply, Score, Warn
from evals.data.samples import Row, required

_CALL_KEYS = {"name", "arguments", "id", "type"}


class SameCalls(Check):
    """The reply makes just the ideal calls, in any order. `"ideal": []` asks for none."""

    def __call__(self, sample: Row, reply: Reply) -> Score:
        made, wanted = read_calls(reply.tool_calls or []), self.expected(sample)
        if made is None:
            return pass_or_fail(False, "A call has no name, or its arguments are no JSON object.")

        def count(call: JsonObject, among: list[JsonObject]) -> int:
            return sum(same_json(call, other) for other in among)

        same = len(made) == len(wanted) and all(count(c, made) == count(c, wanted) for c in wanted)
        return pass_or_fail(same, "The calls are not the ideal ones.", made)

    def expected(self, sample: Row) -> list[JsonObject]:
        calls = read_calls(ideal := required(sample, "ideal"))
        if calls is None or any(c.get("function", c).keys() - _CALL_KEYS for c in listed(ideal)):
            raise InputError("'ideal' must be {name, arguments}, or a list of those.")
        return calls

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        self.expected(sample)
