"""What an agent is, and the simplest ones."""

from abc import ABC, abstractmethod

from evals.core import Chat, InputError, Message, Params, Prompt, Trajectory
from evals.engine.scope import at_work
from evals.models.model import Model
from evals.prompt.base import as_chat


class Agent(ABC):
    """From messages to a trajectory. All samples share it, so it keeps nothing of one itself."""

    #: The model, if the agent does nothing but ask that once.
    model: Model | None = None

    @abstractmethod
    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        """`params` are the task's defaults for each request."""


class OneReply(Agent):
    """Asks a model, and takes its reply."""

    model: Model

    def __init__(self, model: Model) -> None:
        self.model = model

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        reply = await self.model.ask(prompt, params)
        return Trajectory(reply, list(map(Message, reply.steps)))


class Direct(Agent):
    """Asks once, and always with messages, as the other strategies do."""

    def __init__(self, model: Agent) -> None:
        self._ask = model

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        return await self._ask(chat_of(prompt), params)


class TaskDescription(Message):
    """A system message that is known to be no question, even if it is the only message."""


def chat_of(prompt: Prompt) -> Chat:
    return as_chat(prompt, at_work()[0].options.args.text_role)


def split_description(chat: Chat) -> tuple[Chat, Chat]:
    """Any message that describes the task, and the rest. A lone one is the question itself."""
    first = chat[0]
    is_plain = first.keys() == {"role", "content"} and isinstance(first["content"], str)
    is_said = is_plain and first["role"] == "system" and first["content"] and len(chat) > 1
    return (chat[:1], chat[1:]) if is_said or isinstance(first, TaskDescription) else ([], chat)


def step(given: Agent | None, model: Agent | None, name: str) -> Agent:
    """A strategy's step goes to the run's model, unless it is given an agent of its own."""
    if agent := given or model:
        return agent
    raise InputError(f"This solver needs the argument {name}.")


def chosen_by_user(params: Params, role: str) -> dict[str, object]:
    """Those that the eval's args set. A strategy may overrule only a template's defaults."""
    chosen = at_work()[0].chosen_params.get(role, ())
    return {name: value for name, value in params.items() if name in chosen}


def noting(trajectory: Trajectory, **metadata: object) -> Trajectory:
    """With what a solver's result has besides its output."""
    details = trajectory.reply.details
    trajectory.reply.details = details | {"metadata": details.get("metadata", {}) | metadata}
    return trajectory
