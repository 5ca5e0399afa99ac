"""A model that plays the user, as a row's `persona` describes them."""

import re
from collections.abc import Callable, Sequence

from evals.agents.base import Agent
from evals.core import Chat, Doubt, Message, SampleError, Trajectory
from evals.engine.scope import at_work
from evals.tasks.episode import Turn

STOP = "###STOP###"
#: Models put spaces or Markdown's escapes in the mark.
_STOP = re.compile(r"(?i)(?:\\?#){3} ?STOP ?(?:\\?#){3}")
#: No request and no yes can be made of these words alone.
_GOODBYE = re.compile(
    r"(?i)(?:\W*+(?:thanks?|you|so|very|much|again|for|your|the|help|assistance|that.s|all|i|needed"
    r"|now|today|no|great|too|have|a|good|nice|day|take care|(?:good)?bye)\b)++\W*"
)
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

    def __init__(
        self,
        model: Agent,
        persona: str,
        opening: Chat,
        first_turn: Callable[[Chat], Turn],
        most: int,
    ) -> None:
        """`opening` has any messages of the row's own, and `most` limits the turns."""
        self._model, self._opening, self._first_turn, self._most = model, opening, first_turn, most
        self.last_words: Chat = []
        self.doubts: list[Doubt] = []
        self._has_stopped = False
        # To this model, the agent is the user.
        instructions = _INSTRUCTIONS.format(persona=persona)
        self._chat: Chat = [Message.of("system", instructions), Message.of("user", _OPENING)]
        for message in map(Message, opening):
            if message.role == "user":
                self._chat.append(Message.of("assistant", message.text or "(An attachment.)"))
            elif message.role == "assistant" and message.text and not message.get("tool_calls"):
                self._chat.append(Message.of("user", message.text))

    async def __call__(self, played: Sequence[Trajectory]) -> Turn | None:
        if not played:
            opening = self._opening or [Message.of("user", await self._speak(may_stop=False))]
            self._first = self._first_turn(opening)
            return self._first
        if self._has_stopped:
            return None
        self._chat.append(Message.of("user", played[-1].text.strip() or _SILENCE))
        text = await self._speak(may_stop=True)
        words, self._has_stopped = _STOP.sub("", text).strip(), bool(_STOP.search(text))
        if not self._has_stopped or _may_agree(words, played[-1].text):
            if len(played) < self._most:
                return Turn([Message.of("user", words)], self._first.params, follows=True)
            self.doubts.append(Doubt("unfinished"))
        self.last_words = [Message.of("user", text)] if re.search(r"\w", words) else []
        return None

    async def _speak(self, *, may_stop: bool) -> str:
        """Raises SampleError if the model fails to play."""
        run, trial = at_work()
        tries = 0
        while True:
            logged = len(trial.offsets)
            reply = (await self._model(self._chat[:], {})).reply
            if run.guards.preview:
                return STOP if may_stop else "(The simulated user's first message.)"
            text, stops = reply.text.strip(), _STOP.search(reply.text)
            if stops and may_stop:
                return text
            if text and not (stops or reply.was_cut or reply.details.get("refused")):
                self._chat.append(Message.of("assistant", text))
                return text
            # What a resume replays is no new try, or the resume could only fail in the same way.
            tries += len(trial.offsets) > logged and not run.options.is_rescore
            if tries == _MOST_TRIES:
                cause = "refused to play" if text else "said nothing"
                cause = "was cut off by its token limit" if reply.was_cut else cause
                cause = "ended the conversation before it began" if stops else cause
                raise SampleError("user_model", f"The simulated user {cause}, {tries} times.")


def _may_agree(words: str, answer: str) -> bool:
    """An agent that never got a yes would fail for waiting, so only a plain goodbye is withheld."""
    was_asked = "?" in answer and "anything else" not in answer.lower()
    is_goodbye = _GOODBYE.fullmatch(words) and not was_asked
    return bool(re.search(r"\w", words)) and not is_goodbye
