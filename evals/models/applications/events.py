"""A service's reply that comes as server-sent events."""

import contextlib
import re
import time

from evals.core import JsonObject, Reply
from evals.models import faults
from evals.models.apis.streams import EventReader, joined
from evals.models.applications.base import reply_from
from evals.models.applications.bodies import answer_in, unanswered
from evals.models.applications.pieces import add_fields
from evals.models.faults import Fault
from evals.util import jsonio

_END = re.compile(r"(?i)done|end|finish|message_stop|response\.completed|run_finished")
_ERROR = re.compile(r"(?i)(run_)?error|response\.(failed|incomplete)")
_IDLE = re.compile(r"(?i)ping|heartbeat|keep-?alive")
_QUOTED = re.compile(r'".*"')
#: A stream that has one of these fields, or starts with one of these events, says when it is over.
_END_FIELDS, _STARTS = ("finish_reason", "done"), ("message_start", "response.created")


class ServiceStream(EventReader):
    """An event's kind is its `type`, or else its name. The text comes in events of one kind."""

    def __init__(self, path: str | None, kind: str | None, where: str) -> None:
        """`where` is the config's section that holds `reply` and `event`."""
        super().__init__()
        self._path, self._kind, self._where = path, kind, where
        self._texts: dict[str, list[str]] = {}
        self._first_tokens: dict[str, float] = {}
        self._fields: JsonObject = {}
        self._has_end = self._owes_end = False

    def _on_event(self, name: str, data: str) -> None:
        if data.strip() == "[DONE]":
            self.is_over = self._has_end = True
            return
        try:
            body = jsonio.loads(data)
        except ValueError:
            body = None
        top = body if isinstance(body, dict) else {}
        kinds = [each for each in (top.get("type"), name or "message") if isinstance(each, str)]
        if top.get("error") or any(map(_ERROR.fullmatch, kinds)):
            raise unanswered("The stream reports an error", data)
        is_end = any(map(_END.fullmatch, kinds))
        self._owes_end |= kinds[0] in _STARTS
        if any(map(_IDLE.fullmatch, kinds)) or (is_end and not top):
            self._has_end |= is_end
            return
        is_wanted = self._kind in (None, *kinds)
        if self._path is None:
            if top and is_wanted and not is_end and kinds[-1] == "message":
                raise unanswered(f"Give the path of the text as {self._where}.reply", data)
            text: object = None if top else data
            fields = top
        elif body is None and data.strip() and is_wanted:
            raise _broken(f"An event is not JSON: {faults.shown(data)}")
        else:
            text, fields = answer_in(body, self._path, data)
        # An agent's stream may go on after the end of one of its model's replies.
        self._has_end = is_end or any(map(fields.get, _END_FIELDS)) or (self._has_end and not text)
        self._owes_end |= not fields.keys().isdisjoint(_END_FIELDS)
        self._count(data if fields.keys() & {"messages", "tool_calls"} else "")
        add_fields(self._fields, fields)
        if is_wanted and text is not None:
            self._add_text(self._kind or kinds[0], text, is_end=is_end)

    def _add_text(self, kind: str, text: object, *, is_end: bool) -> None:
        if not isinstance(text, str):
            raise unanswered(f"An event has no text at {self._where}.reply", jsonio.dumps(text))
        if is_end and self._texts and text in ("", *map(joined, self._texts.values())):
            return  # The last event repeats the whole.
        self._count(text)
        self._texts.setdefault(kind, []).append(text)
        if text:
            self._first_tokens.setdefault(kind, time.monotonic())

    def finish(self, *, is_framed: bool) -> None:
        if self._has_half_an_event and not self.is_over:
            # Without its empty line, only an event that ends the stream is known to be whole.
            self._has_end = False
            self.take(b"\n\n")
            if not self._has_end:
                raise _broken("The stream ended within an event.")
        if not self._has_end and (self._owes_end or not is_framed):
            raise _broken("The stream ended with no sign that it was whole, such as data: [DONE].")

    def reply(self, started: float) -> Reply:
        """Raises a Fault if there is none."""
        if len(kinds := list(self._first_tokens)) > 1:
            problem = f"Several kinds of event have text. Name the answer's as {self._where}.event"
            raise unanswered(problem, ", ".join(kinds))
        if not (self._texts or self._fields.get("tool_calls") or self._fields.get("messages")):
            problem = f"No event has text at {self._where}.reply={self._path}"
            raise unanswered(problem, jsonio.dumps(self._fields))
        if not kinds:
            return reply_from("" if self._texts else None, self._fields)
        pieces = self._texts[kinds[0]]
        if self._path is None and all(map(_QUOTED.fullmatch, pieces)):
            with contextlib.suppress(ValueError):
                pieces = list(map(jsonio.loads, pieces))
        reply = reply_from(joined(pieces), self._fields)
        reply.details["first_token"] = round(self._first_tokens[kinds[0]] - started, 4)
        return reply


def _broken(problem: str) -> Fault:
    return Fault("bad_reply", problem, may_be_billed=True)
