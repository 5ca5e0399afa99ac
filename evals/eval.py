"""The base classes of an eval."""

from __future__ import annotations

import abc
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from evals.api import CompletionFn
from evals.core.errors import InputError
from evals.core.spec import DEFAULT_SEED, CommonArgs
from evals.data.files import active_files
from evals.data.samples import Samples
from evals.engine.context import RunContext, current_run
from evals.engine.loop import SampleLoop
from evals.record.base import RecorderBase
from evals.solvers.adapters import as_completion_fn, as_solver

__all__ = ["Eval", "SolverEval"]


class Eval(abc.ABC):
    """Override `eval_sample`, which records events, and `run`, which returns the metrics."""

    #: True if the last of `completion_fns` is always a judge.
    uses_judge: ClassVar[bool] = False

    def __init__(
        self,
        completion_fns: Sequence[Any],
        eval_registry_path: Path | None = None,
        seed: int = DEFAULT_SEED,
        name: str = "no_name_eval.default",
        registry: Any = None,
        samples_jsonl: str | None = None,
    ) -> None:
        if "." not in name:
            raise ValueError(f"an eval's name is at least base.split, not {name!r}")
        self.completion_fns = [self._adapt(fn) for fn in completion_fns]
        self.eval_registry_path = Path(eval_registry_path or ".")
        self.seed, self.name, self.registry = seed, name, registry
        self.samples_jsonl = samples_jsonl

    def _adapt(self, fn: Any) -> Any:
        return as_completion_fn(fn)

    @property
    def completion_fn(self) -> CompletionFn:
        fn: CompletionFn = self.completion_fns[0]
        return fn

    @completion_fn.setter
    def completion_fn(self, fn: CompletionFn) -> None:
        self.completion_fns = [fn, *getattr(self, "completion_fns", [])[1:]]

    @abc.abstractmethod
    def eval_sample(self, sample: Any, rng: random.Random) -> Any: ...

    @abc.abstractmethod
    def run(self, recorder: RecorderBase) -> dict[str, Any]: ...

    def eval_all_samples(
        self, recorder: RecorderBase, samples: Any, show_progress: bool = True, **kwargs: Any
    ) -> list[Any]:
        """What `eval_sample` returned, in index order. Samples with an error are left out."""
        run = current_run() or RunContext(recorder)
        needs_results = getattr(recorder, "keeps_events", True)
        evaluate: Callable[[Any, random.Random], Any] = self._evaluate
        if not hasattr(samples, "__getitem__"):
            samples = list(samples)
        return SampleLoop(
            run, recorder, samples, self.name, self.seed, evaluate, needs_results=needs_results
        )()

    def _evaluate(self, sample: Any, rng: random.Random) -> Any:
        return self.eval_sample(sample, rng)

    def get_samples(self) -> list[Any]:
        run = current_run()
        return list(self._open_samples(run.args if run else CommonArgs(), ("input", "ideal")))

    def _open_samples(self, args: CommonArgs, wanted: Sequence[str]) -> Samples:
        if not self.samples_jsonl:
            raise InputError("This eval needs data: add eval.args.samples_jsonl=FILE.")
        return Samples(self._data_name(self.samples_jsonl), args.fields, wanted)

    def _data_name(self, path: str | Path) -> str:
        """A run looks in the registry by itself, and saves the name as it was written."""
        if current_run() or active_files().exists(str(path)):
            return str(path)
        return str(self.eval_registry_path / "data" / path)

    def _prefix_registry_path(self, data_path: str | Path) -> Path:
        files, name = active_files(), self._data_name(data_path)
        if files.exists(name) and "://" not in name:
            return Path(files.locate(name))
        return self.eval_registry_path / "data" / data_path

    def _get_samples_path(self) -> Path:
        return self._prefix_registry_path(str(self.samples_jsonl))


class SolverEval(Eval):
    """An eval whose `eval_sample` gets a solver: a fresh copy for each sample."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._solver = self.completion_fns[0]

    def _adapt(self, fn: Any) -> Any:
        return as_solver(fn)

    @abc.abstractmethod
    def eval_sample(self, solver: Any, sample: Any, rng: random.Random) -> Any:  # type: ignore[override]
        ...

    def _evaluate(self, sample: Any, rng: random.Random) -> Any:
        return self.eval_sample(self._solver.copy(), sample, rng)
