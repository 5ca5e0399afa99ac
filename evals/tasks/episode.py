"""Playing a sample's turns to their agents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from evals.agents.base import Agent
from evals.core import Chat, Doubt, Message, Params, Prompt, Reply, Trajectory
from evals.core.reply import STEPS
from evals.engine.scope import at_work, current_scope
from evals.environments.opening import final_state
from evals.prompt.base import as_chat
from evals.prompt.tool_calls import as_sent_back

_NO_RESULT = "The call was noted. This tool was not run, so there is no result."


class Turn(NamedTuple):
    """One thing that an agent is asked."""

    prompt: Prompt
    params: Params
    #: By default, the one under test.
    agent: Agent | None = None
    #: True if it goes on from the turn before, and so is sent after that one's messages.
    follows: bool = False


class User(Protocol):
    """Someone who makes up the turns as the episode goes."""

    #: What they said last, if the agent never got it.
    last_words: Chat
    doubts: list[Doubt]

    async def __call__(self, played: Sequence[Trajectory]) -> Turn | None:
        """What follows these answers, or None to end the episode."""


async def play(
    turns: list[Turn], agent: Agent, user: User | None = None, *, text_only: bool = False
) -> list[Trajectory]:
    """A trajectory for each turn, and for each that `user` adds, until one runs into a limit.

    No judge is asked on the way, so that nothing interrupts a service's conversation. With
    `text_only`, a later turn is not sent the earlier calls of tools.
    """
    (run, trial), played, scripted = at_work(), list[Trajectory](), iter(turns)
    while turn := next(scripted, None) or (user and await user(played)):
        played.append(await _answer(turn, agent, played, text_only=text_only))
        if trial.over_limit:
            break
    if not played:  # A row of `versus` has its replies already.
        return played
    last = played[-1]
    is_an_agents = bool(run.environment or user or any(STEPS in p.reply.details for p in played))
    had_tools = any("tools" in turn.params for turn in turns) or any(map(_could_call, played))
    for trajectory in played:
        trajectory.is_an_agents = is_an_agents
        trajectory.had_tools |= had_tools
    is_one_thread = all(turn.follows for turn in turns[1:])
    if is_one_thread and (is_an_agents or any(each.steps for each in played)):
        record_episode([*last.messages, *(user.last_words if user else ())])
    if run.environment and not run.guards.preview:
        last.state = await final_state(run.environment, last.messages)
    if not current_scope().waiter:  # Else a user's code plays it, and may go on.
        await trial.end_episode()
    return played


def record_episode(messages: Chat) -> None:
    at_work()[1].record({"type": "episode", "data": {"messages": messages}})


async def _answer(
    turn: Turn, agent: Agent, played: Sequence[Trajectory], *, text_only: bool
) -> Trajectory:
    (run, trial), earlier_calls = at_work(), 0
    history = messages = as_chat(
        turn.prompt, "user" if turn.follows else run.options.args.text_role
    )
    if turn.follows:
        last = played[-1]
        said = _sent_back(last, len(played), text_only=text_only)
        history, messages = [*last.messages, *messages], [*last.prompt, *said, *messages]
        earlier_calls = last.earlier_calls + len(last.tool_calls or ())
    trial.replies = replies = list[Reply]()
    answer = await (turn.agent or agent)(messages[:] if turn.follows else turn.prompt, turn.params)
    trial.replies = None
    answer.prompt, answer.history, answer.replies = messages, history, replies
    answer.earlier_calls = earlier_calls
    return answer


def as_one(played: Sequence[Trajectory]) -> Trajectory:
    """A whole conversation, as the answer to its first message."""
    first, last = played[0], played[-1]
    steps = [*map(Message, last.history[len(first.history) :]), *last.steps]
    replies = [reply for each in played for reply in each.replies]
    return replace(first, reply=last.reply, steps=steps, replies=replies, state=last.state)


def _could_call(answer: Trajectory) -> bool:
    replies = answer.reply, *answer.replies
    return any(r.tool_calls is not None or "tools" in r.details.get("params", ()) for r in replies)


def _sent_back(trajectory: Trajectory, turn: int, *, text_only: bool) -> Chat:
    """An answer, as the next turn's prompt has it."""
    reply, answer = trajectory.reply, Message.of("assistant", trajectory.text)
    if text_only:
        return [answer]
    # An application has run the calls that it reports, and its text is what came of them.
    models = at_work()[0].options.models
    is_over = reply.text and "model" in models and models["model"].is_application
    steps = [
        Message(step, tool_calls=as_sent_back(made, ""))
        if (made := step.get("tool_calls"))
        else step
        for step in trajectory.steps
    ]
    if is_over or not reply.tool_calls:
        return [*steps, answer]
    # A server refuses a call that has no result after it.
    calls = as_sent_back(reply.tool_calls, f"call_turn{turn}")
    results = (Message.result_of(call, _NO_RESULT) for call in calls)
    return [*steps, Message.calling(calls, reply.text), *results]
