"""A model that plays the user, as a row's `persona` describes them."""

import re
from collections.abc import Sequence

from evals.agents.base import Agent
from evals.core import Chat, Message, SampleError, Trajectory
from evals.engine.scope import at_work

STOP = "###STOP###"
#: Models put spaces or Markdown's escapes in the mark.
_STOP = re.compile(r"(?i)(?:\\?#){3} ?STOP ?(?:\\?#){3}")
_MOST_TRIES = 3

_INSTRUCTIONS = f"""\
You play a person who is chatting with an assistant. This is who you are and what you want:

<persona>
{{persona}}
</persona>

Write only that person's next message, briefly and in their own words. Tell what the persona \
says to tell, when it says to, and make up no fact that it does not give you. You are never the \
assistant: do not do its work, and do not say that you are playing a part.

When you have what you came for, or it is clear that you will not get it, reply with {STOP} \
and nothing else. That ends the chat at once, and the assistant reads nothing of that message. So \
if you have just agreed to something, wait until the assistant has done it."""
_OPENING = "(The chat has opened. Write your first message.)"
_SILENCE = "(The assistant sent nothing.)"


class SimulatedUser:
    """One sample's user. It sees no system prompt, and nothing of the tools."""

    def __init__(self, model: Agent, persona: str, earlier: Chat) -> None:
        """`earlier` has the messages with which the row itself opens the conversation."""
        self._model = model
        instructions = _INSTRUCTIONS.format(persona=persona)
        # To this model, the agent is the user.
        self._chat: Chat = [Message.of("system", instructions), Message.of("user", _OPENING)]
        for message in map(Message, earlier):
            if message.role == "user":
                self._chat.append(Message.of("assistant", message.text or "(An attachment.)"))
            elif message.role == "assistant" and message.text and not message.get("tool_calls"):
                self._chat.append(Message.of("user", message.text))

    async def speak(self, played: Sequence[Trajectory]) -> str | None:
        """None if the conversation is over. Raises SampleError if the model fails to play."""
        run, trial = at_work()
        if played:
            self._chat.append(Message.of("user", played[-1].text.strip() or _SILENCE))
        tries = 0
        while True:
            logged = len(trial.offsets)
            reply = (await self._model(self._chat[:], {})).reply
            if run.guards.preview:
                return None if played else "(The simulated user's first message.)"
            text, stops = reply.text.strip(), _STOP.search(reply.text)
            if stops and played:
                return None
            if text and not (stops or reply.was_cut):
                self._chat.append(Message.of("assistant", text))
                return text
            # What a resume replays is no new try, or the resume could only fail in the same way.
            tries += len(trial.offsets) > logged and not run.options.is_rescore
            if tries == _MOST_TRIES:
                cause = "was cut off by its token limit" if reply.was_cut else "said nothing"
                cause = "ended the conversation before it began" if stops else cause
                raise SampleError("user_model", f"The simulated user {cause}, {tries} times.")
