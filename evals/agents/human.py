"""A person answers at the terminal, one sample at a time."""

import sys
import threading

from evals.agents.base import Agent, chat_of
from evals.core import Backend, Halt, JsonObject, Params, Prompt, Reply, Request, Trajectory
from evals.engine.perform import perform
from evals.engine.scope import current_scope
from evals.prompt.base import as_chat, content_text
from evals.util.event_loop import in_thread
from evals.util.quoting import printable

_terminal = threading.Lock()


class _Terminal(Backend):
    """Shows the conversation, and reads one line."""

    def body(self, request: Request) -> JsonObject:
        return {"messages": request.prompt}

    async def send(self, request: Request) -> Reply:
        return await in_thread(self._read, request)

    def _read(self, request: Request) -> Reply:
        with _terminal:
            for message in as_chat(request.prompt, "user"):
                text = f"{message['role']}: {content_text(message.get('content'))}"
                print(printable(text), file=sys.stderr)
            print("you: ", end="", file=sys.stderr, flush=True)
            # Unbuffered: a thread left waiting in sys.stdin would make the interpreter's exit fail.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                line = keyboard.readline().decode(sys.stdin.encoding, "replace")
        if not line:
            raise Halt("The input ended before every question was answered.")
        return Reply([line.rstrip("\r\n")], model="human")


class Human(Agent):
    """Asks the person who started the run."""

    def __init__(self) -> None:
        self._role = current_scope().role
        if run := current_scope().run:
            run.is_serial, run.on_progress = True, lambda run: None

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        request = Request(self._role, "human", chat_of(prompt))
        return Trajectory(await perform(request, _Terminal(), None))
