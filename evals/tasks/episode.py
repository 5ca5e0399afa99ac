"""Playing a sample's turns to their agents."""

from typing import NamedTuple

from evals.agents.base import Agent
from evals.core import Chat, Message, Params, Prompt, Reply, Trajectory
from evals.engine.scope import at_work, current_scope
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


async def play(turns: list[Turn], agent: Agent, *, text_only: bool = False) -> list[Trajectory]:
    """A trajectory for each turn, or for each up to one that runs into a limit.

    No judge is asked on the way, so that nothing interrupts a service's conversation. With
    `text_only`, a later turn is not sent the earlier calls of tools.
    """
    run, trial = at_work()
    played: list[Trajectory] = []
    for prompt, params, own_agent, follows in turns:
        history = messages = as_chat(prompt, "user" if follows else run.options.args.text_role)
        if follows:
            last = played[-1]
            said = _sent_back(last, len(played), text_only=text_only)
            history, messages = [*last.messages, *messages], [*last.prompt, *said, *messages]
        trial.replies = replies = list[Reply]()
        trajectory = await (own_agent or agent)(messages[:] if follows else prompt, params)
        trajectory.prompt, trajectory.history, trajectory.replies = messages, history, replies
        played.append(trajectory)
        if trial.over_limit:
            break
    trial.replies = None
    if not current_scope().waiter:  # Else a user's code plays it, and may go on.
        await trial.close()
    if any("tools" in turn.params for turn in turns) or any(map(_could_call, played)):
        for trajectory in played:
            trajectory.had_tools = True
    return played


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
    if is_over or not reply.tool_calls:
        return [*trajectory.steps, answer]
    # A server refuses a call that has no result after it.
    calls = as_sent_back(reply.tool_calls, f"call_turn{turn}")
    results = (Message.result_of(call, _NO_RESULT) for call in calls)
    return [*trajectory.steps, Message.calling(calls, reply.text), *results]
