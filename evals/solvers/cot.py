from evals.api import CompletionFn
from evals.prompt.reasoning import ANSWER, THINK, for_reasoning
from evals.solvers.adapters import Recipe, Step
from evals.solvers.solver import PostProcessors, SolverResult
from evals.task_state import Message, TaskState


class CoTSolver(Recipe):
    """Chain of thought: one request to reason, and one to state the answer alone."""

    def __init__(
        self,
        cot_solver: Step = None,
        extract_solver: Step = None,
        cot_template: str = THINK,
        extract_template: str = ANSWER,
        persistent_memory: bool = True,
        model: CompletionFn | None = None,
        postprocessors: PostProcessors = (),
        registry: object = None,
    ) -> None:
        steps = {"cot_solver": cot_solver, "extract_solver": extract_solver or cot_solver}
        super().__init__(model, postprocessors, registry, **steps)
        self.cot_template, self.extract_template = cot_template, extract_template
        self.persistent_memory = persistent_memory
        self._memory: list[tuple[list[Message], list[Message]]] = []

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        public = task_state.messages
        task_state.messages = self._with_memory(public)
        remembered = len(task_state.messages)
        task_state.messages.append(Message("user", self.cot_template))
        reasoning = self.get_solver("cot_solver")(task_state, **for_reasoning(kwargs)).output
        task_state.messages += [
            Message("assistant", reasoning),
            Message("user", self.extract_template),
        ]
        result = self.get_solver("extract_solver")(task_state, **kwargs)
        if self.persistent_memory:
            self._memory.append((public, task_state.messages[remembered:]))
        return SolverResult(result.output, **{**result.metadata, "reasoning_output": reasoning})

    def _with_memory(self, public: list[Message]) -> list[Message]:
        """Put each earlier turn's reasoning back, where this conversation continues that turn."""
        private = {
            len(seen): thoughts
            for seen, thoughts in self._memory
            if len(seen) < len(public) and public[: len(seen)] == seen
        }
        return [
            m for index, message in enumerate(public) for m in (*private.get(index, ()), message)
        ]
