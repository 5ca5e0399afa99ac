import random

from evals.data.samples import Row
from evals.elsuite.template import Template
from evals.eval import SolverEval
from evals.solvers.adapters import SolverAgent
from evals.solvers.solver import Solver
from evals.tasks import presets


class MatchWithSolvers(Template, SolverEval):
    Task = presets.MatchWithSolversTask

    def eval_sample(self, solver: Solver, sample: Row, rng: random.Random) -> None:  # type: ignore[override]
        self._run_and_record(sample, rng, SolverAgent(solver, is_own_copy=True))
