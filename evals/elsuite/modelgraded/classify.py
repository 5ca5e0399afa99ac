import random
from typing import Any

from evals.data.samples import Row
from evals.elsuite.template import Template
from evals.tasks import classify


class ModelBasedClassify(Template):
    Task = classify.ClassifyTask
    _wrapped: classify.ClassifyTask

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mg = self._wrapped.rubric
        self.completion_fns = self.completion_fns[:-1] or self.completion_fns

    def eval_sample(self, sample: Row, rng: random.Random) -> object:
        return self._run_and_record(sample, rng).facts["choice"]
