import random

from evals.checks.reading.markdown import unwrapped_json
from evals.checks.reading.tool_calls import read_calls
from evals.checks.tool_call import SameCalls
from evals.core import Chat, InputError, JsonObject, Reply, closest, reply_in
from evals.data.samples import Row, written
from evals.elsuite.template import Template
from evals.prompt.base import as_chat
from evals.util import jsonio


class ToolCall(Template):
    """The model makes just the ideal calls, in any order. `"ideal": []` asks for none."""

    Check = SameCalls
    is_stateless = True
    checker: SameCalls
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
    graded_fields = ("tools", "ideal")

    def check(self, sample: Row) -> None:
        self.prompt(sample)
        offered = [tool["name"] for tool in self.checker.tools(sample)]
        for name in {call["name"] for call in self.checker.expected(sample)} - set(offered):
            raise InputError(
                f"the ideal calls {name}, which is not in 'tools'.{closest(name, offered)}"
            )

    def example(self, row: Row) -> Chat:
        asked = {"role": "user", "content": as_chat(self.question(row), "user")[-1]["content"]}
        prefix, calls = jsonio.digest(row, 8), []
        for number, call in enumerate(self.checker.expected(row)):
            function = {"name": call["name"], "arguments": written(call["arguments"])}
            calls.append({"id": f"{prefix}{number}", "type": "function", "function": function})
        made = [{"role": "assistant", "content": None, "tool_calls": calls}] if calls else []
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
        closing = "Done." if calls else "That needs no tool."
        return [asked, *made, *results, {"role": "assistant", "content": closing}]

    def eval_sample(self, sample: Row, rng: random.Random) -> None:
        tools = self.checker.offered_tools(sample)
        reply = reply_in(self.completion_fn(self.prompt(sample), tools=tools, **self._params))
        calls = reply.tool_calls or self._calls_in(reply.text)
        score = self.checker(sample, Reply(reply.texts, tool_calls=calls))
        shown = written(score.picked or reply.tool_calls) if reply.tool_calls else reply.text
        self._record(score, written(self.expected(sample)), sampled=shown)

    def _calls_in(self, text: str) -> list[JsonObject] | None:
        """A text is taken for calls if it is recorded, or if `extract` or `unwrap` says so."""
        text = unwrapped_json(text) if self.args.unwrap else text
        if self.args.extract is not None and (found := self.extracted(text)) is not None:
            calls = read_calls(found or [])
            return [{}] if calls is None else calls
        return read_calls(text) if self._run.reply_field or self.args.unwrap else None
