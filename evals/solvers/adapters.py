"""Any completion function as a solver, and any solver as a completion function."""

from typing import Any, Self, cast

from evals.api import Completion, CompletionFn
from evals.core import InputError, JsonObject, Params, Prompt, Reply, reply_in
from evals.engine.scope import caller, current_scope
from evals.prompt.base import as_chat
from evals.solvers.solver import NestedSolver, PostProcessors, Solver, SolverResult
from evals.task_state import TaskState

#: A solver, `{class, args}` for one, or None for the run's model.
Step = Solver | JsonObject | None


class DirectSolver(Solver):
    """Asks the model, and takes its reply."""

    asks_through_models = True

    def __init__(
        self, model: CompletionFn, postprocessors: PostProcessors = (), registry: object = None
    ) -> None:
        super().__init__(postprocessors, registry)
        self.model = as_completion_fn(model)

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        reply = reply_in(self.model(task_state.to_chat(), **kwargs))
        calls = {"tool_calls": reply.tool_calls} if reply.tool_calls else {}
        return SolverResult(reply.text, **calls)

    @property
    def model_version(self) -> Any:
        return getattr(self.model, "model", type(self.model).__name__)


class Recipe(NestedSolver):
    """A strategy whose steps go to the run's model, unless each is given a solver of its own."""

    asks_through_models = True

    def __init__(
        self,
        model: CompletionFn | None,
        postprocessors: PostProcessors,
        registry: object,
        **steps: Step,
    ) -> None:
        if model is None and (missing := [name for name, step in steps.items() if step is None]):
            raise InputError(f"{type(self).__name__} needs the argument {missing[0]}.")
        direct = None if model is None else as_solver(model)
        steps = {name: direct if step is None else step for name, step in steps.items()}
        super().__init__(postprocessors=postprocessors, registry=registry, **steps)
        self._solvers = {name: as_solver(solver) for name, solver in self._solvers.items()}


class SolverFn(CompletionFn):
    """A solver as a completion function. Each sample talks to a copy of its own."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __call__(self, prompt: Prompt, n: int = 1, **kwargs: object) -> Completion:
        run, trial, _ = caller()
        state = TaskState.from_chat(as_chat(prompt, run.options.args.text_role))
        if id(self) not in trial.memory:
            trial.memory[id(self)] = self.solver.copy()
        results = [cast(Solver, trial.memory[id(self)])(state, **kwargs) for _ in range(n)]
        calls = results[0].metadata.get("tool_calls")
        return Completion(Reply([result.output for result in results], tool_calls=calls))


def chosen_by_user(params: Params, role: str) -> dict[str, object]:
    """Those that the eval's args set. A strategy may overrule only a template's defaults."""
    chosen = run.chosen_params.get(role, ()) if (run := current_scope().run) else ()
    return {name: value for name, value in params.items() if name in chosen}


def as_solver(fn: CompletionFn | Solver) -> Solver:
    if isinstance(fn, SolverFn):
        return fn.solver
    return fn if isinstance(fn, Solver) else DirectSolver(fn)


def as_completion_fn(fn: CompletionFn | Solver) -> CompletionFn:
    return SolverFn(fn) if isinstance(fn, Solver) else fn
