"""An episode: its messages, the calls that made them, and how it ended."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from evals.core.reply import DEFAULTS, UNSEEN_STEPS, WATCHED_TOOLS, Reply, total
from evals.core.request import Chat, JsonObject


class Text(NamedTuple):
    """What a message says."""

    text: str


class Attachment(NamedTuple):
    """An image or a file in a message."""

    block: JsonObject


class ToolUse(NamedTuple):
    """A call of a tool. Its arguments are as the model wrote them, and may not be JSON."""

    name: object
    arguments: object


class ToolOutput(NamedTuple):
    """What a tool gave back."""

    text: str


Part = Text | Attachment | ToolUse | ToolOutput


class Message(dict[str, Any]):
    """A role and parts.

    It is kept in the chat API's shape, since logs and caches hold digests of that. A provider's own
    blocks, such as the reasoning that led to a call, stay in it untouched.
    """

    @classmethod
    def of(cls, role: str, text: str) -> Self:
        return cls(role=role, content=text)

    @classmethod
    def calling(cls, calls: list[JsonObject], text: str = "") -> Self:
        """Servers refuse an empty text, but take a message that has none."""
        return cls(role="assistant", content=text or None, tool_calls=calls)

    @classmethod
    def result_of(cls, call: JsonObject, text: str) -> Self:
        return cls(role="tool", tool_call_id=call["id"], content=text)

    @property
    def role(self) -> str:
        return str(self["role"])

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text | ToolOutput))

    @property
    def parts(self) -> Iterator[Part]:
        kind = ToolOutput if self.role == "tool" else Text
        content = self.get("content")
        for block in content if isinstance(content, list) else [content]:
            if isinstance(block, dict):
                yield kind(str(block["text"])) if "text" in block else Attachment(block)
            elif block is not None:
                yield kind(str(block))
        for call in self.get("tool_calls") or ():
            function = call.get("function", call) if isinstance(call, dict) else None
            named = function if isinstance(function, dict) else {"arguments": call}
            yield ToolUse(named.get("name"), named.get("arguments"))


def calls_in(messages: Iterable[JsonObject]) -> list[JsonObject]:
    return [call for message in messages for call in message.get("tool_calls") or ()]


@dataclass(slots=True)
class Trajectory:
    """How an agent got to one answer. A single reply is the shortest of these."""

    #: The reply that it ended with.
    reply: Reply
    #: What came between the question and that reply: calls of tools and their results and, with a
    #: simulated user, the rest of the conversation.
    steps: Sequence[Message] = ()
    #: The messages that the agent was given. The task fills in this field and those below.
    prompt: Sequence[JsonObject] = ()
    #: All that went before, with any calls of earlier turns that the prompt leaves out.
    history: Sequence[JsonObject] = ()
    #: The reply to each call on the way, from models and from tools.
    replies: Sequence[Reply] = ()
    #: True if a call of a tool would have been seen.
    had_tools: bool = False
    #: How many tools were called for the answers to earlier turns.
    earlier_calls: int = 0
    #: The environment's, when the episode had ended. None if there is none.
    state: object = None
    #: True if it had an environment, a simulated user, or an application that told its steps.
    is_an_agents: bool = False

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(Reply([text]))

    def with_text(self, text: str) -> Self:
        """For a check that is to see only a part of the answer."""
        if text is self.text:
            return self
        return replace(self, reply=replace(self.reply, texts=[text]))

    @property
    def text(self) -> str:
        return self.reply.texts[0]

    @property
    def finish_reason(self) -> str | None:
        return self.reply.finish_reason

    @property
    def was_cut(self) -> bool:
        return self.reply.was_cut

    @property
    def tool_use(self) -> list[Message]:
        """The steps, and then any calls that came with the reply itself."""
        calls = self.reply.tool_calls
        return [*self.steps, Message.calling(calls)] if calls else [*self.steps]

    @property
    def messages(self) -> Chat:
        """The whole episode so far."""
        has_text = self.text or not self.reply.tool_calls
        answer = [Message.of("assistant", self.text)] if has_text else []
        return [*self.history, *self.tool_use, *answer]

    @property
    def tool_calls(self) -> list[JsonObject] | None:
        """All that were made for this answer. None if none could have been seen."""
        calls = [c for r in self.replies for c in (*calls_in(r.steps), *(r.tool_calls or ()))]
        calls = calls or self.reply.tool_calls or []
        return calls if calls or self.had_tools or self.reply.tool_calls is not None else None

    @property
    def offered_tools(self) -> set[str]:
        """The names in the request that a model last answered."""
        tools = self.reply.details.get("params", {}).get("tools") or ()
        return {tool["function"]["name"] for tool in tools if "function" in tool}

    @property
    def tool_defaults(self) -> dict[str, JsonObject]:
        return {k: v for r in self.replies for k, v in r.details.get(DEFAULTS, {}).items()}

    def would_see(self, tool: str) -> bool:
        """True if a call of this tool would be among `tool_calls`."""
        watched = (each.details.get(WATCHED_TOOLS, [tool]) for each in self.replies)
        return self.tool_calls is not None and all(tool in names for names in watched)

    @property
    def has_unseen_steps(self) -> bool:
        """True if neither an application's messages nor its trace showed all its calls."""
        return any(each.details.get(UNSEEN_STEPS) for each in self.replies)

    @property
    def final_state(self) -> object:
        """With no environment to ask, it is what the application returned as `state`."""
        return self.extras.get("state") if self.state is None else self.state

    @property
    def is_conversation(self) -> bool:
        """True if the user spoke again on the way."""
        return any(step.role == "user" for step in self.steps)

    @property
    def answers(self) -> list[str]:
        """The reply to each of the user's messages."""
        pairs = itertools.pairwise(self.steps)
        said = (a for a, b in pairs if (a.role, b.role) == ("assistant", "user"))
        return [*(each.text for each in said), self.text]

    @property
    def said(self) -> list[str]:
        """All the agent's texts, with those that came along with calls of tools."""
        in_steps = [step.text for step in self.steps if step.role == "assistant"]
        asides = in_steps or [each.text for each in self.replies[:-1] if each.tool_calls]
        return list(filter(None, [*asides, self.text]))

    @property
    def seconds(self) -> float | None:
        return total(each.seconds for each in self.replies or [self.reply])

    @property
    def cost_usd(self) -> float | None:
        return total(each.cost_usd for each in self.replies or [self.reply])

    @property
    def extras(self) -> JsonObject:
        """What an application returned besides its answer."""
        return (self.replies or [self.reply])[-1].extras
