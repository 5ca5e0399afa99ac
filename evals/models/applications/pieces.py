"""An application's reply that comes in pieces."""

import inspect
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from typing import Any

from evals.core import JsonObject, SampleError
from evals.util import jsonio
from evals.util.event_loop import in_thread


def add_fields(whole: JsonObject, more: JsonObject) -> None:
    """A later value replaces an earlier one, but no step and no error is lost that way."""
    for name, value in more.items():
        before = whole.get(name)
        if name in ("messages", "tool_calls") and isinstance(before, list):
            before += jsonio.listed(value)
        elif value is not None and not (name == "error" and before):
            whole[name] = value


class Pieces:
    """What one call of a function yields."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._fields: JsonObject = {}
        self._started = 0.0
        #: The seconds until the first text came.
        self.first_token: float | None = None
        #: Set once nobody waits for more, since only this can stop a plain generator.
        self.is_abandoned = False

    def gathered(self, function: Callable[[], object]) -> object:
        """What the function returns, with a generator's pieces as one dict. It may be awaitable."""
        self._started = time.monotonic()
        value = function()
        if inspect.isawaitable(value) or inspect.isasyncgen(value):
            return self._awaited(value, time.monotonic() - self._started)
        return self._drained(value) if inspect.isgenerator(value) else value

    async def _awaited(self, value: object, seconds: float) -> object:
        # As in the latency, the wait for the event loop does not count.
        self._started = time.monotonic() - seconds
        while inspect.isawaitable(value):
            value = await value
        if isinstance(value, Generator):
            return await in_thread(self._drained, value)
        if not isinstance(value, AsyncGenerator):
            return value
        async with aclosing(value):
            async for piece in value:
                if self.is_abandoned:
                    break
                self._add(piece)
        return self._whole()

    def _drained(self, pieces: Generator[object, Any, object]) -> JsonObject:
        with closing(pieces):
            while not self.is_abandoned:
                try:
                    self._add(next(pieces))
                except StopIteration as end:
                    # What it returns in the end is a whole reply, and its text no further piece.
                    returned = jsonio.plain(end.value)
                    fields = returned if isinstance(returned, dict) else {"text": returned}
                    self._add(fields | {"text": None} if self._texts else fields)
                    break
        return self._whole()

    def _add(self, piece: object) -> None:
        fields = jsonio.plain(piece) if isinstance(piece, dict) else {}
        text = piece.get("text") if isinstance(piece, dict) else piece
        if not isinstance(text, str | None):
            problem = f"The function yielded a {type(text).__name__}. Yield text, or a dict."
            raise SampleError("bad_reply", problem)
        if text and self.first_token is None:
            self.first_token = round(time.monotonic() - self._started, 4)
        self._texts += [] if text is None else [text]
        add_fields(self._fields, fields)

    def _whole(self) -> JsonObject:
        return self._fields | {"text": "".join(self._texts) if self._texts else None}
