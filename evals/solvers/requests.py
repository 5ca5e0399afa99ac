"""A solver that may reach a model by its own means, as a back end."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from evals.core import JsonObject, Params, Reply, Request
from evals.core.spec import ModelSpec
from evals.engine.perform import perform
from evals.engine.scope import caller
from evals.models.backends.function import CodeBackend, is_free
from evals.models.model import code_cache_scope
from evals.models.prices import Pricing
from evals.task_state import TaskState
from evals.util import jsonio

if TYPE_CHECKING:
    from evals.solvers.solver import Solver


@dataclass
class _Turn:
    """One call of a solver."""

    solver: Solver
    state: TaskState
    params: Params
    digest: str = ""
    #: False while only the cache has answered it, so that the solver does not remember it.
    seen: bool = False


class _SolverBackend(CodeBackend):
    """Answers the last of a solver's turns."""

    has_memory = True

    def __init__(self, turns: list[_Turn]) -> None:
        super().__init__(turns[-1].solver.name)
        self._turns = turns

    def body(self, request: Request) -> JsonObject:
        return {"messages": request.prompt}

    def _run(self, request: Request) -> Reply:
        for turn in [turn for turn in self._turns if not turn.seen]:
            turn.seen = True
            result = turn.solver._solve(turn.state, **turn.params)
        details = {"metadata": jsonio.plain(result.metadata)}
        return Reply([result.output], details=details, original=result)


def ask_solver(solver: Solver, role: str, state: TaskState, params: Params) -> Reply:
    run, trial, outer = caller()
    unnamed = {"name": solver.name, "class": solver.name}
    spec = run.options.models.get(role) or ModelSpec.model_validate(unnamed)
    turns = [_Turn(solver, state, params)]
    if cache_scope := code_cache_scope(spec):
        # An answer may depend on each earlier turn.
        turns[0].digest = jsonio.digest([solver.name, state, params])
        earlier = cast(list[_Turn], trial.memory.get(id(solver), []))
        turns = trial.memory[id(solver)] = earlier + turns
        cache_scope.append([turn.digest for turn in turns])
    chat = copy.deepcopy(state.to_chat())
    request = Request(role, f"solver.{solver.name}", chat, params, cache_scope=cache_scope)
    pricing = None if is_free(solver) else Pricing(spec)
    return perform(request, _SolverBackend(turns), pricing, run, trial, outer)
