"""Finding the answer in what a service sends back."""

import re

from evals.core import JsonObject, Reply
from evals.models import faults
from evals.models.applications.base import reply_from
from evals.models.faults import Fault
from evals.util import jsonio
from evals.util.dotted import steps_to, value_at

_NO_PLAIN_TEXT = re.compile(r"""(?i)\s*(\Z|\{\s*"|<!doctype html|<html)""")


def reply_in_response(content_type: str, text: str, path: str | None, path_key: str) -> Reply:
    """Raises a Fault if there is none. `path_key` is the config key that holds `path`."""
    if content_type.startswith("text/event-stream"):
        raise Fault(
            "bad_reply", "The response is a stream. Ask for it in one piece.", overruled="fail"
        )
    if path is None:
        return reply_from(_whole_answer(text, path_key), {})
    body = faults.json_in(text)
    beside: JsonObject = {}
    try:
        for holder, step in steps_to(body, path):
            fields = (
                {k: v for k, v in holder.items() if k != step} if isinstance(holder, dict) else {}
            )
            if fields.get("error"):
                raise _unanswered("The response reports an error", text)
            beside |= fields
        answer = value_at(body, path)
    except LookupError:
        answer, beside = None, {}
    if answer is None and not beside.get("tool_calls"):
        raise _unanswered(f"The response has nothing at {path_key}={path}", text)
    return reply_from("" if answer is None else answer, beside)


def _whole_answer(text: str, path_key: str) -> object:
    """An object needs a path, since a check would also find words in its other parts."""
    try:
        value = jsonio.loads(text)
    except ValueError:
        if _NO_PLAIN_TEXT.match(text):
            raise _unanswered("The response is empty, a web page or broken JSON", text) from None
        return text
    if value is None or isinstance(value, dict | list):
        raise _unanswered(f"Give the path of the answer as {path_key}", text)
    return value if isinstance(value, str) else text.strip()


def _unanswered(problem: str, body: str) -> Fault:
    return Fault("bad_reply", f"{problem}: {faults.shown(body, 380)}", overruled="fail")
