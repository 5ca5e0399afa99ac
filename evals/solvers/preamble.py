from evals.api import CompletionFn
from evals.solvers.adapters import Recipe, Step
from evals.solvers.solver import PostProcessors, SolverResult
from evals.task_state import Message, TaskState

_SETTING = (
    "This is a transcript of a user working with an assistant. The assistant is capable and "
    "truthful, does just what it is asked, and keeps to any format that it is given."
)
_OPENING = (
    ("user", "How many days are there in three weeks? Give just the number."),
    ("assistant", "21"),
    ("user", "What did I have for breakfast today?"),
    ("assistant", "I have no way to know that."),
)


class PreambleSolver(Recipe):
    """A short dialogue that leads a base model to continue as a helpful assistant."""

    def __init__(
        self,
        solver: Step = None,
        model: CompletionFn | None = None,
        postprocessors: PostProcessors = (),
        registry: object = None,
    ) -> None:
        super().__init__(model, postprocessors, registry, solver=solver)

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        task = map(Message.from_dict, task_state.to_chat())
        messages = [*(Message(*turn) for turn in _OPENING), *task]
        state = TaskState(_SETTING, messages, task_state.current_state)
        # A base model would go on to write the user's next turn too.
        result = self.get_solver("solver")(state, **{"stop": ["\nUser:"], **kwargs})
        return SolverResult(result.output.strip(), **result.metadata)
