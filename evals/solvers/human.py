"""A person answers at the terminal, one sample at a time."""

import sys
import threading

from evals.core import Backend, Halt, JsonObject, Reply, Request
from evals.engine.perform import perform
from evals.engine.scope import caller, current_scope
from evals.prompt.base import as_chat, content_text
from evals.solvers.solver import PostProcessors, Solver, SolverResult
from evals.task_state import TaskState
from evals.util.terminal_text import printable

_terminal = threading.Lock()


class _Terminal(Backend):
    """Shows the conversation, and reads one line."""

    def body(self, request: Request) -> JsonObject:
        return {"messages": request.prompt}

    def send(self, request: Request) -> Reply:
        with _terminal:
            for message in as_chat(request.prompt, "user"):
                text = f"{message['role']}: {content_text(message['content'])}"
                print(printable(text), file=sys.stderr)
            print("you: ", end="", file=sys.stderr, flush=True)
            # Unbuffered: a thread left waiting in sys.stdin would make the interpreter's exit fail.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                line = keyboard.readline().decode(sys.stdin.encoding, "replace")
        if not line:
            raise Halt("The input ended before every question was answered.")
        return Reply([line.rstrip("\r\n")], model="human")


class HumanSolver(Solver):
    """Asks the person who started the run."""

    asks_through_models = True

    def __init__(self, postprocessors: PostProcessors = (), registry: object = None) -> None:
        super().__init__(postprocessors, registry)
        if run := current_scope().run:
            run.is_interactive, run.on_progress = True, lambda run: None

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        request = Request(self._role, "human", task_state.to_chat())
        return SolverResult(perform(request, _Terminal(), None, *caller()).text)
