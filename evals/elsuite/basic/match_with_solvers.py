from __future__ import annotations

import random
from typing import Any

from evals.core.spec import setting
from evals.elsuite.strictness import StrictArgs, grade_start
from evals.elsuite.template import Grade, Sample, Template
from evals.eval import SolverEval
from evals.prompt.base import as_chat
from evals.task_state import TaskState


class MatchWithSolversArgs(StrictArgs):
    from_files = (*StrictArgs.from_files, "task_description")

    task_description: str = setting("", "Text or a file; goes first, as a system message.")
    shuffle: bool = setting(True, "Shuffle the rows by the seed.")
    n_samples: int | None = setting(None, "Keep this many rows, after shuffling.", ge=1)


class MatchWithSolvers(Template, SolverEval):
    """A solver's output starts with the first ideal, as it is or capitalised."""

    Args = MatchWithSolversArgs
    reports_bootstrap_std = True

    def load_samples(self) -> Any:
        import numpy as np

        rows = super().load_samples()
        order = list(range(len(rows)))
        if self.args.shuffle:
            np.random.RandomState(self.seed).shuffle(order)
        return [rows[index] for index in order[: self.args.n_samples]]

    def question(self, sample: Sample, name: str = "input") -> Any:
        chat = as_chat(super().question(sample, name), self.args.text_role)
        description = self.args.task_description
        return [{"role": "system", "content": description}] * bool(description) + chat

    def eval_sample(self, solver: Any, sample: Any, rng: random.Random) -> Any:  # type: ignore[override]
        state = TaskState.from_chat(as_chat(self.prompt(sample), self.args.text_role))
        self.record_grade(sample, solver(state, **self._params).output)

    def grade(self, sample: Sample, answer: str) -> Grade:
        ideal = self.ideals(sample)[0]
        return grade_start(answer, [ideal, ideal.capitalize()], self.args.strict)
