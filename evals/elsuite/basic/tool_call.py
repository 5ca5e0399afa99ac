from __future__ import annotations

import random
from typing import Any, ClassVar

from evals.api import tool_calls_of
from evals.checks.reading.json_values import parse_json, same_json
from evals.core.errors import InputError, closest
from evals.data.samples import required, written
from evals.elsuite.prompting import Messages
from evals.elsuite.template import Sample, Template
from evals.prompt.base import as_chat
from evals.record import record_match
from evals.util import jsonio

Calls = list[dict[str, Any]]

_CALL_KEYS = {"name", "arguments", "id", "type"}


class ToolCall(Template):
    """The model makes just the ideal calls, in any order. `"ideal": []` asks for none."""

    request_defaults: ClassVar[dict[str, Any]] = {"temperature": 0.0}
    reports_bootstrap_std = True
    graded_fields = ("tools", "ideal")

    def _tools(self, sample: Sample) -> Calls:
        try:
            functions = [tool.get("function", tool) for tool in _listed(required(sample, "tools"))]
            if functions and all(isinstance(function["name"], str) for function in functions):
                return [{"type": "function", "function": function} for function in functions]
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise InputError("'tools' must be a list of {name, description, parameters}.")

    def expected(self, sample: Sample) -> Calls:
        calls = _calls(ideal := required(sample, "ideal"))
        if calls is None or any(
            item.get("function", item).keys() - _CALL_KEYS for item in _listed(ideal)
        ):
            raise InputError("'ideal' must be {name, arguments}, or a list of those.")
        return calls

    def check(self, sample: Sample) -> None:
        self.prompt(sample)
        offered = [tool["function"]["name"] for tool in self._tools(sample)]
        for name in {call["name"] for call in self.expected(sample)} - set(offered):
            raise InputError(
                f"the ideal calls {name}, which is not in 'tools'.{closest(name, offered)}"
            )

    def example(self, row: Sample) -> Messages:
        asked = {"role": "user", "content": as_chat(self.question(row), "user")[-1]["content"]}
        prefix, calls = jsonio.digest(row, 8), []
        for number, call in enumerate(self.expected(row)):
            function = {"name": call["name"], "arguments": written(call["arguments"])}
            calls.append({"id": f"{prefix}{number}", "type": "function", "function": function})
        made = [{"role": "assistant", "content": None, "tool_calls": calls}] if calls else []
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
        closing = "Done." if calls else "That needs no tool."
        return [asked, *made, *results, {"role": "assistant", "content": closing}]

    def eval_sample(self, sample: Any, rng: random.Random) -> Any:
        reply = self.completion_fn(self.prompt(sample), tools=self._tools(sample), **self._params)
        text, native = reply.get_completions()[0], tool_calls_of(reply)
        in_text = self.extracted(text) if self.args.extract is not None else None
        if self._run.reply_field and in_text is None:
            in_text = text if _calls(text) else None
        made, wanted = _calls(native or in_text or []), self.expected(sample)
        correct = made is not None and _same_calls(made, wanted)
        shown = written(made if made is not None else native) if native else text
        record_match(correct, expected=written(wanted), picked=made, sampled=shown)


def _listed(value: Any) -> list[Any]:
    """A table's cell holds JSON as text."""
    value = parse_json(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [value]


def _calls(value: Any) -> Calls | None:
    calls = []
    try:
        for item in _listed(value):
            function = item.get("function", item)
            arguments = function.get("arguments") or {}
            arguments = parse_json(arguments) if isinstance(arguments, str) else arguments
            if not isinstance(function["name"], str) or not isinstance(arguments, dict):
                return None
            calls.append({"name": function["name"], "arguments": arguments})
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return calls


def _same_calls(made: Calls, wanted: Calls) -> bool:
    def count(call: dict[str, Any], among: Calls) -> int:
        return sum(same_json(call, other) for other in among)

    return len(made) == len(wanted) and all(count(c, made) == count(c, wanted) for c in wanted)
