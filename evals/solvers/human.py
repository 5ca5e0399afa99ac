"""A person answers at the terminal, one sample at a time."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from typing import Any

from evals.core.errors import Halt
from evals.engine.calls import Call
from evals.engine.context import current_run
from evals.prompt.base import content_text
from evals.solvers.solver import Solver, SolverResult
from evals.task_state import TaskState
from evals.util.terminal_text import printable

_terminal = threading.Lock()


class HumanSolver(Solver):
    asks_through_models = True

    def __init__(self, postprocessors: Sequence[Any] = (), registry: Any = None) -> None:
        super().__init__(postprocessors, registry)
        if run := current_run():
            run.concurrency, run.on_progress = 1, lambda run: None

    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        chat = task_state.to_chat()
        call = Call(self._role, "human", chat)
        if call.run.preview:
            call.run.preview(self, {"messages": chat})
            return SolverResult("")
        return SolverResult(call.answer(None, lambda: self._ask(call, chat))["sampled"][0])

    def _ask(self, call: Call, chat: list[dict[str, Any]]) -> dict[str, Any]:
        with _terminal:
            for message in chat:
                text = f"{message['role']}: {content_text(message['content'])}"
                print(printable(text), file=sys.stderr)
            print("you: ", end="", file=sys.stderr, flush=True)
            # Unbuffered: a thread left waiting in sys.stdin would make the interpreter's exit fail.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                line = keyboard.readline().decode(sys.stdin.encoding, "replace")
        if not line:
            raise Halt("The input ended before every question was answered.")
        data = {"prompt": chat, "sampled": [line.rstrip("\r\n")], "model": "human", "cost_usd": 0.0}
        return call.log("sampling", data)
