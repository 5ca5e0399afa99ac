"""The one event loop that sends every request, and how the samples' threads wait on it.

Only one thread runs Python at a time, and each system call hands the interpreter to any other
that wants it, on another core. That is costly, so the threads whose replies are in go on one after
another, and the loop rests until they are through.
"""

import asyncio
import selectors
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

#: A thread that is slow to ask again holds up the others for no longer than this.
_TURN_SECONDS = 0.002
_REPLIES_AT_ONCE = 16


class _FewAtOnce(selectors.DefaultSelector):
    """A selector that reports only some of the sockets that are ready."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """The rest stay ready. A thousand replies taken together would each wait for them all."""
        return super().select(timeout)[:_REPLIES_AT_ONCE]


class _Farewell:
    """Kept in a thread's own storage, it ends that thread's turn when the thread ends."""

    def __init__(self, end_turn: Callable[[], object]) -> None:
        self._end_turn = end_turn

    def __del__(self) -> None:
        self._end_turn()


class RequestLoop:
    """An event loop in a thread of its own, which other threads hand work to."""

    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop(_FewAtOnce())
        self._asked: deque[Callable[[], None]] = deque()
        self._is_resting = False
        self._answered: list[Callable[[], None]] = []
        self._turns: deque[Callable[[], None]] = deque()
        self._own = threading.local()
        threading.Thread(target=self._loop.run_forever, name="requests", daemon=True).start()

    def call_soon(self, callback: Callable[..., None], *args: Any) -> None:
        self._loop.call_soon_threadsafe(callback, *args)

    def run(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """Wait for the loop to do `work`. Waiting ends this thread's turn."""
        done: SimpleQueue[asyncio.Task[T]] = SimpleQueue()
        if not hasattr(self._own, "farewell"):
            self._own.farewell = _Farewell(self._next_turn)
        self._asked.append(lambda: self._start(work, done))
        # Waking the loop is a system call, and one that rests looks for work by itself.
        if not self._is_resting:
            self.call_soon(self._start_asked)
        self._next_turn()
        return done.get(timeout=timeout).result()

    def _start_asked(self) -> None:
        while self._asked:
            self._asked.popleft()()

    def _start(self, work: Coroutine[Any, Any, T], done: SimpleQueue[asyncio.Task[T]]) -> None:
        def line_up(task: asyncio.Task[T]) -> None:
            if not self._answered:
                self._loop.call_soon(self._give_turns)
            self._answered.append(lambda: done.put(task))

        self._loop.create_task(work).add_done_callback(line_up)

    def _give_turns(self) -> None:
        answered, self._answered = self._answered, []
        through = threading.Lock()  # It serves as an Event, which costs several times as much.
        through.acquire()
        self._turns.extend([*answered, through.release])
        self._is_resting = True
        self._next_turn()
        through.acquire(timeout=_TURN_SECONDS * len(answered))
        self._is_resting = False
        while self._next_turn():
            pass
        self._start_asked()

    def _next_turn(self) -> bool:
        """Wake the next thread in line, if there is one."""
        try:
            wake = self._turns.popleft()
        except IndexError:
            return False
        wake()
        return True
