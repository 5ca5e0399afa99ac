"""Between an agent and the two shapes that openai/evals has: completion function and solver."""

import functools
from typing import Any, Self, cast

from evals import core
from evals.agents.base import Agent, OneReply, TaskDescription, chat_of, split_description
from evals.api import Completion, CompletionFn
from evals.completion_fns.adapters import ModelFn, only_asks_its_model
from evals.core import JsonObject, Params, Prompt, Reply, Trajectory
from evals.engine.scope import blocking, caller, current_scope, entering, own_memory, users_code
from evals.models.function import reply_in
from evals.prompt.base import as_chat
from evals.solvers.solver import PostProcessors, Solver, SolverResult
from evals.task_state import Message, TaskState


class AgentSolver(Solver):
    """An agent as a solver. Each copy has its own memory."""

    asks_through_models = True

    def __init__(
        self, agent: Agent, name: str, versions: JsonObject, postprocessors: PostProcessors
    ) -> None:
        """`versions` has the `model_version` of each of its steps."""
        super().__init__(postprocessors)
        self._name, self._versions = name, versions
        self._shared, self._memory = _Shared(agent), dict[int, object]()

    @property
    def agent(self) -> Agent:
        return self._shared.agent

    @property
    def name(self) -> str:
        return self._name

    @property
    def model_version(self) -> JsonObject:
        return self._versions

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        chat = task_state.to_chat()
        if task_state.task_description:
            chat[0] = TaskDescription(chat[0])
        own = current_scope()._replace(memory=self._memory, task_state=task_state.current_state)
        with entering(own):
            return _result_of(blocking(lambda: self.agent(chat, kwargs)))


class _Shared:
    """Keeps a deep copy of a solver from copying its agent."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __deepcopy__(self, memo: object) -> Self:
        return self


class DirectSolver(Solver):
    """Asks a completion function, and takes its reply."""

    asks_through_models = True

    def __init__(
        self, model: CompletionFn, postprocessors: PostProcessors = (), registry: object = None
    ) -> None:
        super().__init__(postprocessors, registry)
        self.model = as_completion_fn(model)

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        return _result_of(Trajectory(reply_in(self.model(task_state.to_chat(), **kwargs))))

    @property
    def model_version(self) -> Any:
        return getattr(self.model, "model", type(self.model).__name__)


class SolverFn(CompletionFn):
    """A solver as a completion function. Each sample talks to a copy of its own."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __call__(self, prompt: Prompt, n: int = 1, **kwargs: object) -> Completion:
        run, trial, _ = caller()
        state = TaskState.from_chat(as_chat(prompt, run.options.args.text_role))
        solver = _own_copy(self.solver, trial.memory)
        return Completion(_reply_of([solver(state, **kwargs) for _ in range(n)]))


class SolverAgent(Agent):
    """A solver as an agent. It runs in a thread, and each sample talks to a copy of its own."""

    def __init__(self, solver: Solver, *, is_own_copy: bool = False) -> None:
        self._solver, self._is_own_copy = solver, is_own_copy

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        description, rest = split_description(chat_of(prompt))
        said = description[0]["content"] if description else ""
        state = TaskState(said, list(map(Message.from_dict, rest)), current_scope().task_state)
        memory, own = own_memory(), dict(params)
        count = own.pop("n", 1)

        def solve() -> list[SolverResult]:
            solver = self._solver if self._is_own_copy else _own_copy(self._solver, memory)
            return [solver(state, **own) for _ in range(count)]

        results = cast(list[SolverResult], await users_code(solve))
        steps = results[0].metadata.get(_STEPS, ())
        return Trajectory(_reply_of(results), list(map(core.Message, steps)))


class _FunctionAgent(Agent):
    """A completion function that an eval has put in its model's place."""

    def __init__(self, function: CompletionFn) -> None:
        self._function = function

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        result = await users_code(functools.partial(self._function, prompt, **params))
        return Trajectory(reply_in(result))


#: In a result's metadata: the calls of tools that led to it, and their results.
_STEPS = "tool_steps"


def _result_of(trajectory: Trajectory) -> SolverResult:
    reply = trajectory.reply
    ours = {"tool_calls": reply.tool_calls, _STEPS: trajectory.steps}
    metadata = reply.details.get("metadata", {}) | {k: v for k, v in ours.items() if v}
    return SolverResult(reply.text, **metadata)


def _reply_of(results: list[SolverResult]) -> Reply:
    metadata, outputs = results[0].metadata, [result.output for result in results]
    return Reply(outputs, tool_calls=metadata.get("tool_calls"), details={"metadata": metadata})


def _own_copy(solver: Solver, memory: dict[int, object]) -> Solver:
    if id(solver) not in memory:
        memory[id(solver)] = solver.copy()
    return cast(Solver, memory[id(solver)])


def as_agent(fn: CompletionFn | Solver) -> Agent:
    """What is only a shell round a model or an agent is taken off, so that no thread is needed."""
    if isinstance(fn, SolverFn):
        fn = fn.solver
    if isinstance(fn, AgentSolver) and not fn.postprocessors:
        return fn.agent
    if isinstance(fn, Solver):
        return SolverAgent(fn)
    if only_asks_its_model(fn):
        return OneReply(cast(ModelFn, fn)._model)
    return _FunctionAgent(fn)


def as_solver(fn: CompletionFn | Solver) -> Solver:
    if isinstance(fn, SolverFn):
        return fn.solver
    return fn if isinstance(fn, Solver) else DirectSolver(fn)


def as_completion_fn(fn: CompletionFn | Solver) -> CompletionFn:
    return SolverFn(fn) if isinstance(fn, Solver) else fn
