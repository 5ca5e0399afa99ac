from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evals.solvers.solver import SolverResult

__all__ = ["PostProcessor"]


class PostProcessor(ABC):
    """A step that tidies a solver's result."""

    @abstractmethod
    def __call__(self, result: SolverResult, *args: object, **kwargs: object) -> SolverResult: ...
