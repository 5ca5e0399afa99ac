import random
from collections.abc import Sequence

from evals.checks.match import StartsWith
from evals.core import Chat, Reply
from evals.core.spec import setting
from evals.data.samples import Row
from evals.elsuite.template import Grade, Template, TemplateArgs
from evals.eval import SolverEval
from evals.prompt.base import as_chat
from evals.solvers.solver import Solver
from evals.task_state import TaskState


class MatchWithSolversArgs(TemplateArgs):
    """The task's description, and which rows are run."""

    task_description: str = setting("", "Text or a file; goes first, as a system message.")
    shuffle: bool = setting(True, "Shuffle the rows by the seed.")
    n_samples: int | None = setting(None, "Keep this many rows, after shuffling.", ge=1)


class MatchWithSolvers(Template, SolverEval):
    """A solver's output starts with the first ideal, as it is or capitalised."""

    Args = MatchWithSolversArgs
    Check = StartsWith
    is_stateless = True
    from_files = (*Template.from_files, "task_description")
    reports_bootstrap_std = True

    def load_samples(self) -> Sequence[Row]:
        import numpy as np

        rows = super().load_samples()
        order = list(range(len(rows)))
        if self.args.shuffle:
            np.random.RandomState(self.seed).shuffle(order)
        return [rows[index] for index in order[: self.args.n_samples]]

    def question(self, sample: Row, name: str = "input") -> Chat:
        chat = as_chat(super().question(sample, name), self.args.text_role)
        description = self.args.task_description
        return [{"role": "system", "content": description}] * bool(description) + chat

    def eval_sample(self, solver: Solver, sample: Row, rng: random.Random) -> None:  # type: ignore[override]
        state = TaskState.from_chat(as_chat(self.prompt(sample), self.args.text_role))
        self.record_grade(sample, solver(state, **self._params).output)

    def grade(self, sample: Row, answer: str) -> Grade:
        ideal = self.ideals(sample)[0]
        return Grade.of(self.checker({"ideal": [ideal, ideal.capitalize()]}, Reply([answer])))
