from evals.solvers.postprocessors.base import PostProcessor
from evals.solvers.solver import SolverResult


class Strip(PostProcessor):
    """Removes white space at both ends."""

    def __call__(self, result: SolverResult, *args: object, **kwargs: object) -> SolverResult:
        return SolverResult(result.output.strip(), **result.metadata)


class RemoveQuotes(PostProcessor):
    """Removes one pair of matching quotes from round the output."""

    def __call__(self, result: SolverResult, *args: object, **kwargs: object) -> SolverResult:
        text = result.output
        quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "\"'"
        return SolverResult(text[1:-1] if quoted else text, **result.metadata)


class RemovePeriod(PostProcessor):
    """Removes full stops at the end."""

    def __call__(self, result: SolverResult, *args: object, **kwargs: object) -> SolverResult:
        return SolverResult(result.output.rstrip("."), **result.metadata)
