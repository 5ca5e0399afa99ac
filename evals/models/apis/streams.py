"""Putting a reply that is streamed together, as the server would have sent it whole."""

import contextlib
import re
import time
from abc import ABC, abstractmethod
from typing import Any

from evals.core import JsonObject
from evals.models import faults
from evals.models.answers import is_filtered
from evals.models.faults import MAX_REPLY_BYTES, Fault
from evals.util import jsonio

_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")
#: Each token comes with a few hundred bytes round it.
_MOST_STREAMED = 16 * MAX_REPLY_BYTES
#: The fields whose text comes in pieces. Any other is sent whole, and may be repeated.
_IN_PIECES = {
    "content",
    "refusal",
    "reasoning",
    "reasoning_content",
    "arguments",
    "text",
    "summary",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class EventReader(ABC):
    """Takes the bytes of server-sent events."""

    def __init__(self) -> None:
        self.is_over = False
        self._pending, self._data, self._streamed = bytearray(), bytearray(), 0
        self._name, self._kept = b"", 0

    def take(self, more: bytes) -> None:
        self._streamed += len(more)
        self._pending += more
        if (
            len(self._pending) + len(self._data) > MAX_REPLY_BYTES
            or self._streamed > _MOST_STREAMED
        ):
            raise faults.too_large()
        if b"\n" not in more and b"\r" not in more:
            return
        *lines, rest = _LINE_END.split(bytes(self._pending))
        self._pending = bytearray(rest)
        for line in lines:
            if (line := line.removeprefix(b"\xef\xbb\xbf")).startswith(b"data:"):
                self._data += line[5:].removeprefix(b" ") + b"\n"
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
            elif not line:
                name, data, self._name, self._data = self._name, self._data, b"", bytearray()
                if (name or data) and not self.is_over:
                    self._on_event(
                        name.decode(errors="replace"), data[:-1].decode(errors="replace")
                    )

    @property
    def _has_half_an_event(self) -> bool:
        return bool(self._data or self._name or self._pending.strip())

    def _count(self, text: str) -> None:
        self._kept += len(text)
        if self._kept > MAX_REPLY_BYTES:
            raise faults.too_large()

    @abstractmethod
    def _on_event(self, name: str, data: str) -> None: ...

    def finish(self, *, is_framed: bool) -> None:
        """The bytes have ended. With `is_framed`, HTTP itself has shown that none is missing."""


class Stream(EventReader):
    """That of a model's API."""

    def __init__(self) -> None:
        super().__init__()
        #: When the first of the reply or its reasoning came.
        self.first_token: float | None = None
        self.last_token = time.monotonic()

    def whole(self) -> JsonObject:
        """Raises a Fault if the stream ended before the reply did."""
        if self._streamed == len(self._pending) and self._pending.startswith(b"{"):
            return faults.object_in(self._pending.decode(errors="replace"))
        try:
            self.take(b"\n\n")
        except Fault as fault:
            if not fault.message.startswith("Not JSON"):
                raise
        if not self.has_finish:
            raise Fault("bad_reply", "The stream ended before its reply did.", may_be_billed=True)
        return self._reply()

    def _on_event(self, name: str, data: str) -> None:
        if (text := data.strip()) == "[DONE]":
            self.is_over = True
        elif text:
            try:
                self._add(faults.object_in(text))
            except Fault as fault:
                fault.may_be_billed = self.first_token is not None
                raise
            except (LookupError, TypeError, AttributeError):
                problem = f"Not a piece of a reply: {faults.shown(text)}"
                raise Fault("bad_reply", problem, may_be_billed=True) from None

    def _note_token(self) -> None:
        self.last_token = time.monotonic()
        self.first_token = self.first_token or self.last_token

    @abstractmethod
    def _add(self, event: JsonObject) -> None: ...

    @property
    @abstractmethod
    def has_finish(self) -> bool:
        """True once the reply has ended, though its usage may be still to come."""

    @abstractmethod
    def _reply(self) -> JsonObject: ...


class ChunkStream(Stream):
    """That of the chat and completions APIs."""

    def __init__(self) -> None:
        super().__init__()
        self._top: JsonObject = {}
        self._choices: dict[int, JsonObject] = {}

    def _add(self, event: JsonObject) -> None:
        from_groq = event.get("x_groq") or {}
        usage = event.get("usage") or from_groq.get("usage")
        if from_groq.get("error"):
            raise faults.from_error(200, {"error": from_groq["error"], "usage": usage})
        top = {**event, "usage": usage, "choices": None}
        self._top |= {name: value for name, value in top.items() if value}
        for piece in event.get("choices") or ():
            choice = self._choices.setdefault(
                piece.get("index") or 0, {"message": {"role": "assistant"}}
            )
            delta = dict(piece.get("delta") or {})
            if piece.get("text") or any(value for name, value in delta.items() if name != "role"):
                self._note_token()
            for call in delta.pop("tool_calls", None) or ():
                self._add_call(choice["message"].setdefault("tool_calls", []), call)
            self._join(choice["message"], delta)
            # Azure's filter may speak after the text has ended, and its word stands.
            is_stopped = is_filtered(choice.get("finish_reason"))
            left_out = ("delta", "message", *(["finish_reason"] if is_stopped else []))
            self._join(choice, {k: v for k, v in piece.items() if k not in left_out})

    def _add_call(self, calls: list[JsonObject], piece: JsonObject) -> None:
        """Gemini may give no index, or the same one to each call."""
        same = (call for call in reversed(calls) if call.get("index") == piece.get("index"))
        call = next(same, None)
        is_named = (piece.get("function") or {}).get("name") and not piece.get("id")
        is_another = call and piece.get("id") and piece["id"] != call.get("id", piece["id"])
        if call is None or is_another or (is_named and piece.get("index") is None):
            calls.append(call := {})
        self._join(call, piece)

    def _join(self, whole: JsonObject, piece: JsonObject) -> None:
        for name, value in piece.items():
            if value is None or (value == "" and name in whole):
                continue
            if isinstance(value, dict):
                self._join(whole.setdefault(name, {}), value)
            elif isinstance(value, list) or (isinstance(value, str) and _is_list(whole.get(name))):
                whole[name] = self._joined_parts(_parts(whole.get(name)), _parts(value))
            elif isinstance(value, str) and name in _IN_PIECES:
                whole.setdefault(name, _Text()).append(value)
                self._count(value)
            else:
                whole[name] = value

    def _joined_parts(self, parts: list[Any], more: list[Any]) -> list[Any]:
        """A part goes on from the last if it has that one's type and index."""
        for part in more:
            if not (isinstance(part, dict) and "type" in part):
                parts.append(part)
                continue
            last = parts[-1] if parts else {}
            is_same = all(last.get(key) == part.get(key) for key in ("type", "index"))
            if not is_same or "data" in part:
                parts.append({})
            self._join(parts[-1], part)
        return parts

    @property
    def has_finish(self) -> bool:
        reasons = [choice.get("finish_reason") for choice in self._choices.values()]
        return bool(reasons) and all(reasons)

    def _reply(self) -> JsonObject:
        choices = [_finished(choice) for _, choice in sorted(self._choices.items())]
        for call in (call for each in choices for call in each["message"].get("tool_calls", ())):
            call.pop("index", None)
        return self._top | {"choices": [{"text": ""} | choice for choice in choices]}


class _Text(list[str]):
    """The pieces of a text, since joining them as they come would take quadratic time."""


def _is_list(value: object) -> bool:
    return isinstance(value, list) and not isinstance(value, _Text)


def _parts(value: Any) -> list[Any]:
    """Mistral's content changes between text and a list of parts within one stream."""
    if _is_list(value):
        parts: list[Any] = value
        return parts
    text = value if isinstance(value, _Text) else value or ""
    return [{"type": "text", "text": text}] if "".join(text) else []


def joined(pieces: list[str]) -> str:
    """The two halves of a surrogate pair may come in two pieces."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _finished(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finished(item) for name, item in value.items()}
    if isinstance(value, _Text):
        return joined(value)
    return list(map(_finished, value)) if isinstance(value, list) else value


class ResponseStream(Stream):
    """That of the Responses API, whose last event holds the whole reply."""

    _response: JsonObject | None = None

    def _add(self, event: JsonObject) -> None:
        kind = str(event.get("type"))
        if kind == "error":
            raise faults.from_error(200, {"error": event})
        if kind.endswith(".delta"):
            self._note_token()
        elif kind in _LAST_EVENTS:
            self._response, self.is_over = faults.without_error(event["response"]), True

    @property
    def has_finish(self) -> bool:
        return self._response is not None

    def _reply(self) -> JsonObject:
        return self._response or {}


class MessageStream(Stream):
    """That of the Messages API, which opens each block and then adds to it."""

    def __init__(self) -> None:
        super().__init__()
        self._message: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}
        self._pieces: dict[tuple[int, str], _Text] = {}

    def _add(self, event: JsonObject) -> None:
        match event["type"]:
            case "message_start":
                self._message = {**event["message"], "stop_reason": None}
            case "content_block_start":
                self._note_token()
                self._blocks[event["index"]] = {**event["content_block"]}
            case "content_block_delta":
                self._note_token()
                self._extend(event["index"], event["delta"])
            case "message_delta":
                # The counts are totals so far, and one that is left out has not changed.
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                usage = (self._message.get("usage") or {}) | counts
                self._message |= {**event["delta"], "usage": usage or None}
            case "message_stop":
                self.is_over = True

    def _extend(self, index: int, delta: JsonObject) -> None:
        block = self._blocks[index]
        if "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
            opening = _Text([block.get(name) or ""])
            self._pieces.setdefault((index, name), opening).append(str(delta[name]))
            self._count(delta[name])

    @property
    def has_finish(self) -> bool:
        return bool(self._message.get("stop_reason"))

    def _reply(self) -> JsonObject:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks[index], _finished(pieces)
            if name != "partial_json":
                block[name] = text
            elif text.strip():
                block["input"] = text
                with contextlib.suppress(ValueError):
                    block["input"] = jsonio.loads(text)
        return self._message | {"content": [block for _, block in sorted(self._blocks.items())]}
