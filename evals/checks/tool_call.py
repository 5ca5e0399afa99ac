from evals.checks.base import Check, pass_or_fail, unread
from evals.checks.reading.json_values import same_json
from evals.checks.reading.tool_calls import attempts_a_call, listed, read_calls
from evals.checks.reading.wanted import fits, pair_off, validate_wanted, with_defaults
from evals.core import InputError, JsonObject, Score, Trajectory, Warn
from evals.data.samples import Row, required, written

_CALL_KEYS = {"name", "arguments", "id", "type"}


class SameCalls(Check):
    """The reply makes just the ideal calls, in any order. `"ideal": []` asks for none."""

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        schemas = {tool["name"]: tool.get("parameters") for tool in self.tools(sample)}
        if (calls := read_calls(trajectory.tool_calls or [])) is None:
            return unread("A call has no name, or its arguments are no JSON object.")
        if not calls and attempts_a_call(trajectory.text, schemas):
            cure = "See that the server parses this model's tool calls."
            return unread("The reply's text holds a call that could not be taken as one.", cure)
        made, wanted = (
            [[c["name"], with_defaults(c["arguments"], schemas.get(c["name"]))] for c in side]
            for side in (calls, self.expected(sample))
        )

        same = pair_off(made, wanted, lambda a, b: fits(a, b, same_json))
        score = pass_or_fail(same, "The calls are not the ideal ones.", calls)
        score.answer = written(calls)
        return score

    def tools(self, sample: Row) -> list[JsonObject]:
        try:
            functions = [tool.get("function", tool) for tool in listed(required(sample, "tools"))]
            if functions and all(isinstance(function["name"], str) for function in functions):
                return functions
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise InputError("'tools' must be a list of {name, description, parameters}.")

    def offered_tools(self, sample: Row) -> list[JsonObject]:
        """As a request's `tools` has them."""
        return [{"type": "function", "function": tool} for tool in self.tools(sample)]

    def expected(self, sample: Row) -> list[JsonObject]:
        calls = read_calls(ideal := required(sample, "ideal"))
        if calls is None or any(c.get("function", c).keys() - _CALL_KEYS for c in listed(ideal)):
            raise InputError("'ideal' must be {name, arguments}, or a list of those.")
        return calls

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        validate_wanted([call["arguments"] for call in self.expected(sample)])
