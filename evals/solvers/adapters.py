"""Any completion function as a solver, and any solver as a completion function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from evals.api import CompletionFn, Reply, tool_calls_of
from evals.core.errors import InputError
from evals.engine.context import current_run
from evals.prompt.base import as_chat
from evals.record.base import current_trial
from evals.solvers.solver import NestedSolver, Solver, SolverResult
from evals.task_state import TaskState


class DirectSolver(Solver):
    """Asks the model, and takes its reply."""

    asks_through_models = True

    def __init__(
        self, model: CompletionFn, postprocessors: Sequence[Any] = (), registry: Any = None
    ) -> None:
        super().__init__(postprocessors, registry)
        self.model = as_completion_fn(model)

    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        reply = self.model(task_state.to_chat(), **kwargs)
        calls = {"tool_calls": tool_calls_of(reply)} if tool_calls_of(reply) else {}
        return SolverResult(reply.get_completions()[0], **calls)

    @property
    def model_version(self) -> Any:
        return getattr(self.model, "model", type(self.model).__name__)


class Recipe(NestedSolver):
    """A strategy whose steps go to the run's model, unless each is given a solver of its own."""

    asks_through_models = True

    def __init__(
        self, model: Any, postprocessors: Sequence[Any], registry: Any, **steps: Any
    ) -> None:
        if model is None and (missing := [name for name, step in steps.items() if step is None]):
            raise InputError(f"{type(self).__name__} needs the argument {missing[0]}.")
        steps = {name: as_solver(model) if step is None else step for name, step in steps.items()}
        super().__init__(postprocessors=postprocessors, registry=registry, **steps)
        self._solvers = {name: as_solver(solver) for name, solver in self._solvers.items()}


class SolverFn(CompletionFn):
    def __init__(self, solver: Solver) -> None:
        self.solver = solver

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __call__(self, prompt: Any, **kwargs: Any) -> Reply:
        run, trial = current_run(), current_trial()
        state = TaskState.from_chat(as_chat(prompt, run.args.text_role if run else "system"))
        copies = trial.copies if trial else {}
        if id(self) not in copies:
            copies[id(self)] = self.solver.copy()
        count = kwargs.pop("n", 1)
        results = [copies[id(self)](state, **kwargs) for _ in range(count)]
        calls = results[0].metadata.get("tool_calls")
        return Reply({"sampled": [result.output for result in results], "tool_calls": calls})


def chosen_by_user(params: dict[str, Any], role: str) -> dict[str, Any]:
    """Those that the eval's args set. A strategy may overrule only a template's defaults."""
    run = current_run()
    chosen = run.chosen_params.get(role, set()) if run else set()
    return {name: value for name, value in params.items() if name in chosen}


def as_solver(fn: Any) -> Solver:
    if isinstance(fn, SolverFn):
        return fn.solver
    return fn if isinstance(fn, Solver) else DirectSolver(fn)


def as_completion_fn(fn: Any) -> CompletionFn:
    adapted: CompletionFn = SolverFn(fn) if isinstance(fn, Solver) else fn
    return adapted
