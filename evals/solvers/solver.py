"""The base classes of a solver."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from evals.api import CompletionResult
from evals.engine.calls import Call
from evals.engine.context import current_role, current_run, in_role
from evals.record import record_event
from evals.solvers.translation import build
from evals.task_state import TaskState
from evals.util import jsonio
from evals.util.classes import load_class

__all__ = ["DummySolver", "NestedSolver", "Solver", "SolverResult"]


class SolverResult(CompletionResult):
    def __init__(self, output: str, **metadata: Any) -> None:
        self._output, self._metadata = output, metadata

    @property
    def output(self) -> str:
        return self._output

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def get_completions(self) -> list[str]:
        return [self.output]


class Solver(ABC):
    """Override `_solve`."""

    postprocessors: Sequence[Any] = ()
    #: True if every model that it asks logs its own calls, so that it need not be logged itself.
    asks_through_models: ClassVar[bool] = False
    _role = "model"

    def __init__(self, postprocessors: Sequence[Any] = (), registry: Any = None) -> None:
        self._role = current_role()
        self.postprocessors = [load_class(p)() if isinstance(p, str) else p for p in postprocessors]

    @abstractmethod
    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult: ...

    def __call__(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        solve = self._solve if self.asks_through_models or not current_run() else self._logged
        result = solve(copy.deepcopy(task_state), **kwargs)
        for postprocessor in self.postprocessors:
            before, result = result.output, postprocessor(result)
            change = {
                "name": type(postprocessor).__name__,
                "input": before,
                "output": result.output,
            }
            record_event("postprocessor", change)
        return result

    def _logged(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        """A solver that reaches a model by its own means is logged as one call."""
        chat = task_state.to_chat()
        call = Call(self._role, f"solver.{self.name}", chat)
        if call.run.preview:
            call.run.preview(self, {"messages": chat})
            return SolverResult("")
        # Replay skips `_solve` and so whatever it remembers; a sample that goes on needs that.
        is_over = call.trial.finished or call.run.saved_replies
        if is_over and (saved := call.replayed(required=False)) is not None:
            return SolverResult(saved["sampled"][0], **saved["metadata"])
        call.run.check()
        with in_role(self._role), call.enclosing():
            result = self._solve(task_state, **kwargs)
        if not call.inner:
            data = {"prompt": chat, "sampled": [result.output], "model": self.name, "nth": call.nth}
            call.log("completion", data | {"metadata": jsonio.plain(result.metadata)})
        return result

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def model_version(self) -> Any:
        return {}

    def copy(self) -> Self:
        return copy.deepcopy(self)


class DummySolver(Solver):
    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        return SolverResult("This reply comes from the dummy solver.")


class NestedSolver(Solver):
    """Each further argument is a solver, or `{class, args}` for one."""

    def __init__(
        self, *, postprocessors: Sequence[Any] = (), registry: Any = None, **solver_specs: Any
    ) -> None:
        super().__init__(postprocessors, registry)
        self.solver_specs = solver_specs
        self._solvers: dict[str, Solver] = {
            name: build(spec, registry) if isinstance(spec, dict) else spec
            for name, spec in solver_specs.items()
        }
        for name, solver in self._solvers.items():
            if not callable(solver):
                raise TypeError(f"got an unexpected keyword argument '{name}'")

    def get_solver(self, solver_name: str) -> Solver:
        return self._solvers[solver_name]

    @property
    def model_version(self) -> Any:
        return {name: solver.model_version for name, solver in self._solvers.items()}
