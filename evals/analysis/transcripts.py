"""What was asked and answered for each sample, read from the log one sample at a time."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evals.analysis.results import Results
from evals.analysis.steps import Step, is_instruction, steps_in
from evals.core import Chat, JsonObject, Message, SampleKey, excerpt
from evals.core.request import GRADERS
from evals.interop.log import OPENAI_EVALS
from evals.prompt.base import as_text, content_text, is_chat_prompt, is_conversation
from evals.prompt.judging import transcript_of
from evals.store import masking
from evals.store.events import Line, is_outcome, is_paid, key_of
from evals.util import jsonio
from evals.wording import with_notes

CALLS = ("sampling", "completion")
EPISODE = "episode"
# A log of `versus` has the judge's two choices only in this sentence.
_BOTH_ORDERS = re.compile(r"With A first, the judge chose (\w+); with B first, (\w+)\.")


@dataclass
class Transcript:
    """One repeat of one sample, as the log has it."""

    key: SampleKey
    #: The data of its outcome event: scores and facts, or error and message.
    outcome: JsonObject
    #: Its other events in order, without the environment's state and the simulated user's calls.
    events: list[Line]
    #: The environment's final state. A large one would take several times the memory if parsed.
    state_as_json: str | None = None
    has_simulated_user: bool = False

    @property
    def scores(self) -> dict[str, float]:
        return dict(self.outcome.get("scores", {}))

    def data_of(self, *types: str) -> list[JsonObject]:
        return [
            e["data"] for e in self.events if e["type"] in types and isinstance(e["data"], dict)
        ]

    def calls(self, *, by_judge: bool) -> list[JsonObject]:
        """The data of each call to the judge, or to any other model."""
        calls = (e for e in self.events if e["type"] in CALLS)
        return [
            call["data"]
            for call in calls
            if isinstance(call["data"], dict)
            and (call.get("role") == "judge" if by_judge else call.get("role") not in GRADERS)
        ]

    @cached_property
    def episode(self) -> JsonObject | None:
        """Its `messages` are what was graded. The calls may also hold abandoned attempts."""
        found = (data for data in self.data_of(EPISODE) if is_conversation(data.get("messages")))
        return next(found, None)

    @property
    def has_steps(self) -> bool:
        """True for an agent's episode, even one that an older log has only as calls."""
        is_an_agents = self.has_simulated_user or any(
            event["type"] == "tool_call" and event.get("role") == "model" for event in self.events
        )
        return bool(self.episode or (is_an_agents and self.calls(by_judge=False)))

    @property
    def steps(self) -> list[Step]:
        """Where the log has no episode, those of the model's last prompt and of its reply."""
        if self.episode:
            return steps_in(self.episode["messages"])
        own = (e for e in reversed(self.events) if e.get("role") == "model")
        last: JsonObject = next((e["data"] for e in own if e["type"] == "sampling"), {})
        if not is_conversation(last.get("prompt")):
            return steps_in([*self.messages, Message.of("assistant", self.reply)])
        return steps_in([*last["prompt"], *last.get("steps", ()), as_message(last)])

    @property
    def state(self) -> object:
        """The environment's final state, or the last that an application returned, or None."""
        if self.state_as_json is not None:
            return json.loads(self.state_as_json)
        extras = (call.get("extras") for call in reversed(self.calls(by_judge=False)))
        return next((e["state"] for e in extras if isinstance(e, dict) and "state" in e), None)

    @property
    def question(self) -> str:
        """The sample's last message; only its start, if no prompt has it as it was written."""
        prompts = [call.get("prompt") for call in self.calls(by_judge=False)]
        prompts = prompts or [data.get("input") for data in self.data_of("judged")] or [None]
        start = str(self.outcome.get("question", _last_message(prompts[0])))
        asked = map(_last_message, prompts)
        return next((text for text in asked if excerpt(text, max(len(start), 4)) == start), start)

    @property
    def whole_question(self) -> str:
        """Without what a template put round it, unless the log has only its start."""
        asked = str(self.messages[-1]["content"])
        own = re.search(r"\s+".join(map(re.escape, self.question.split())), asked)
        return own[0] if own and own[0] else asked

    @property
    def messages(self) -> Chat:
        """What `whole_reply` answers, as text."""
        if self.episode and self.has_simulated_user:
            opening = filter(is_instruction, self.episode["messages"])
            said = [Message.of(m["role"], content_text(m.get("content"))) for m in opening]
            return [*said, Message.of("user", self.question)]
        prompts = [call.get("prompt") for call in self.calls(by_judge=False)]
        given = (data.get("input") for data in self.data_of("judged"))
        prompt: Any = next(filter(None, [*prompts[-1:], *given]), None) or self.question
        return [
            {"role": _speaker(message), "content": content_text(message.get("content"))}
            for message in (prompt if is_chat_prompt(prompt) else [{"content": prompt}])
        ]

    @property
    def whole_reply(self) -> str:
        """With the tool calls that it ends in.

        A simulated user says something else to each agent, so there it is the whole conversation.
        """
        if self.episode and self.has_simulated_user:
            return transcript_of([m for m in self.episode["messages"] if not is_instruction(m)])
        calls = next((call.get("tool_calls") for call in self.calls(by_judge=False)[-1:]), None)
        made = (each.get("function", each) for each in calls or ())
        return "\n".join([*filter(None, [self.reply]), *map(jsonio.dumps, made)])

    @property
    def real_reply(self) -> str | None:
        """`whole_reply` with any secret that the log masks in it. None if one is lost."""
        lists = [event[masking.MASKED] for event in self.events if masking.MASKED in event]
        marks = [mark for each in lists for mark in each] if lists else None
        reply = masking.unmasked(self.whole_reply, marks)
        return None if masking.has_lost_secret(reply, marks) else str(reply)

    @property
    def rival_reply(self) -> str | None:
        """In a run of `versus`, A's reply. B's is `reply`."""
        return next((str(d["reply_a"]) for d in self.data_of("judged") if "reply_a" in d), None)

    @property
    def preferences(self) -> list[str]:
        """What the judge of `versus` did when it saw A's reply first, and when it saw B's first."""
        reasons = (str(data.get("reason")) for data in self.data_of("judged") if "reply_a" in data)
        if not (found := _BOTH_ORDERS.fullmatch(next(reasons, ""))):
            return []
        return [
            {"FIRST": f"preferred {x}", "SECOND": f"preferred {y}", "TIE": "found a tie"}.get(
                picked, "gave no verdict"
            )
            for picked, x, y in zip(found.groups(), "AB", "BA", strict=True)
        ]

    @cached_property
    def reply(self) -> str:
        """The reply that was graded."""
        if self.episode:
            said = [m.get("content") for m in self.episode["messages"] if m["role"] == "assistant"]
            return content_text(said[-1]) if said else ""
        sources = [*self.calls(by_judge=False), *self.data_of("match", "judged")]
        return "\n".join(next(filter(None, map(replies, reversed(sources))), []))

    @cached_property
    def answer_read(self) -> str | None:
        """What was read in the reply, by a check or a pattern. None if the whole was graded."""
        if "unread" in self.outcome:
            return None
        grades = self.data_of("match", "judged")
        found = (data.get(name) for data in grades for name in ("answer", "extracted"))
        return next((str(text) for text in found if text is not None), None)

    @property
    def row_id(self) -> str | None:
        """The row's own id, if it has one."""
        return str(self.outcome["id"]) if "id" in self.outcome else None

    @cached_property
    def checks(self) -> list[JsonObject]:
        """Those of `eval=checks`, each with `name`, `passed` and `reason`."""
        lists = (
            data["checks"]
            for data in self.data_of("judged")
            if isinstance(data.get("checks"), list)
        )
        checks = (check for each in lists for check in each if isinstance(check, dict))
        return [check for check in checks if check.keys() >= {"name", "passed", "reason"}]

    @property
    def unmet_checks(self) -> list[JsonObject]:
        """Those that failed or could not tell, and those that say why their number is no better."""
        return [
            check
            for check in self.checks
            if not check["passed"] and (check["reason"] or not only_measures(check))
        ]

    @cached_property
    def reason(self) -> str | None:
        """Why the check did not give the best score; for several checks, a line for each."""
        if unmet := self.unmet_checks:
            return "\n".join(map(_explained, unmet))
        if both := self.preferences:
            return f"With A first, the judge {both[0]}; with B first, it {both[1]}."
        return next(
            (str(d["reason"]) for d in self.data_of("match", "judged") if "reason" in d), None
        )

    @property
    def judge_reply(self) -> str | None:
        # A judge that is made of other calls logs each of them; the last holds its reply.
        calls = self.calls(by_judge=True)
        may_have_several_rubrics = any("checks" in data for data in self.data_of("judged"))
        if may_have_several_rubrics or self.rival_reply is not None:
            return "\n\n".join("\n".join(replies(call)) for call in calls) or None
        shown = calls[-2:] if "asked_again" in self.outcome else calls[-1:]
        return (
            "\n\nAsked again: ".join("\n".join(replies(call)) for call in shown) if calls else None
        )

    @cached_property
    def expected(self) -> str:
        expected = next((d.get("expected") for d in self.data_of("match", "judged")), None)
        options = expected if isinstance(expected, list) else [expected]
        return " | ".join(as_text(option) for option in options if option is not None)


def _last_message(prompt: Any) -> str:
    is_chat = isinstance(prompt, list) and prompt and isinstance(prompt[-1], dict)
    return content_text(prompt[-1].get("content") if is_chat else prompt)


def _speaker(message: JsonObject) -> str:
    """openai/evals sends its examples as system messages with names."""
    name = str(message.get("name"))
    return name if name.startswith("example_") else str(message.get("role", "user"))


def only_measures(check: JsonObject) -> bool:
    return check["passed"] is None and "scores" in check


def numbers_of(check: JsonObject) -> str:
    """Its own number needs no name."""
    numbers = check.get("scores", {}).items()
    return ", ".join(f"{n:.4g}" if k == check["name"] else f"{k} {n:.4g}" for k, n in numbers)


def _explained(check: JsonObject) -> str:
    notes = [f"turn {check['turn']}"] if "turn" in check else []
    if only_measures(check):
        notes.append(numbers_of(check))
    elif check["passed"] is None:
        notes.append("unscored")
    return f"{with_notes(str(check['name']), notes)}: {check['reason']}"


def replies(call: JsonObject) -> list[str]:
    """A custom eval may log one text where we log a list."""
    sampled = call.get("sampled")
    texts = sampled if isinstance(sampled, list) else [sampled]
    return [str(text) for text in texts if text is not None]


def as_message(call: JsonObject) -> Message:
    """The first reply to a call."""
    return Message.calling(call.get("tool_calls") or [], "".join(replies(call)[:1]))


def transcripts(results: Results, only: Container[SampleKey] | None = None) -> Iterator[Transcript]:
    """In the order in which they finished. `only` holds the `sample` of each key that is wanted."""
    unfinished: dict[SampleKey, _Unfinished] = defaultdict(_Unfinished)
    is_openai = results.tool == OPENAI_EVALS
    for line in results.lines():
        key = key_of(line)
        if key.sample_id is None or (only is not None and key.sample not in only):
            continue
        if is_outcome(line):
            sample = unfinished.pop(key, None) or _Unfinished()
            if is_openai and "choice" in line["data"]:
                _name_the_judge(sample.events)
            yield Transcript(
                key, line["data"], sample.events, sample.state_as_json, sample.has_simulated_user
            )
        else:
            unfinished[key].add(line)
    # An openai/evals log does not mark a sample's end, and a custom eval may record no score.
    for key, sample in unfinished.items() if is_openai else ():
        yield Transcript(key, {}, sample.events)


class _Unfinished:
    """What has been read of a sample whose outcome is still to come."""

    def __init__(self) -> None:
        self.events: list[Line] = []
        self.state_as_json: str | None = None
        self.has_simulated_user = False
        self._tool_calls: set[tuple[object, ...]] = set()

    def add(self, line: Line) -> None:
        """The simulated user is not under test, so no view may take its calls for the model's."""
        if is_paid(line) and line["type"] == "state":
            self.state_as_json = jsonio.dumps((line["data"].get("extras") or {}).get("state"))
        elif line.get("role") == "user":
            self.has_simulated_user = True
        elif not self._repeats_a_tool(line):
            self.events.append(line)

    def _repeats_a_tool(self, line: Line) -> bool:
        """A resume runs a tool again for its state. With the same result, that is no new step."""
        if line["type"] != "tool_call" or not line.get("call") or "nth" not in line["data"]:
            return False
        step = line["call"], str(line["data"]["nth"]), str(line["data"].get("result"))
        is_known = step in self._tool_calls
        self._tool_calls.add(step)
        return is_known


def _name_the_judge(events: list[Line]) -> None:
    """openai/evals logs no roles. Its judge makes the last call of a sample."""
    if calls := [event for event in events if event["type"] in CALLS]:
        calls[-1]["role"] = "judge"
