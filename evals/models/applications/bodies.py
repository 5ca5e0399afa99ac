"""The JSON that a service is sent, and the answer in what it sends back."""

import re
from collections.abc import Mapping

from evals.core import JsonObject, Reply
from evals.data.samples import is_null, written
from evals.models import faults
from evals.models.applications.base import reply_from
from evals.models.faults import Fault
from evals.prompt.placeholders import fill, placeholders
from evals.util import jsonio
from evals.util.dotted import steps_to, value_at

_NO_PLAIN_TEXT = re.compile(r"""(?i)\s*(\Z|\{\s*"|<!doctype html|<html)""")


def reply_in_response(text: str, path: str | None, path_key: str) -> Reply:
    """Raises a Fault if there is none. `path_key` is the config key that holds `path`."""
    if path is None:
        return reply_from(_whole_answer(text, path_key), {})
    answer, beside = answer_in(body := faults.json_in(text), path, text)
    try:
        value_at(body, path)
    except LookupError:  # The path may be mistyped, and the answer elsewhere.
        beside = {}
    if answer is None and not (beside.get("tool_calls") or beside.get("messages")):
        raise unanswered(f"The response has nothing at {path_key}={path}", text)
    return reply_from(answer, beside)


def answer_in(body: object, path: str, text: str) -> tuple[object, JsonObject]:
    """What is at the path, if anything, and the other fields of the objects on the way there."""
    beside: JsonObject = {}
    try:
        for holder, step in steps_to(body, path):
            fields = (
                {k: v for k, v in holder.items() if k != step} if isinstance(holder, dict) else {}
            )
            if fields.get("error"):
                raise unanswered("The response reports an error", text)
            beside |= fields
        return value_at(body, path), beside
    except LookupError:
        return None, beside


def _whole_answer(text: str, path_key: str) -> object:
    """An object needs a path, since a check would also find words in its other parts."""
    try:
        value = jsonio.loads(text)
    except ValueError:
        if _NO_PLAIN_TEXT.match(text):
            raise unanswered("The response is empty, a web page or broken JSON", text) from None
        return text
    if value is None or isinstance(value, dict | list):
        raise unanswered(f"Give the path of the answer as {path_key}", text)
    return value if isinstance(value, str) else text.strip()


def unanswered(problem: str, body: str) -> Fault:
    return Fault("bad_reply", f"{problem}: {faults.shown(body, 380)}", overruled="fail")


def placeholders_in(body: object) -> set[str]:
    if isinstance(body, dict | list):
        parts = body.values() if isinstance(body, dict) else body
        return {name for part in parts for name in placeholders_in(part)}
    return set(placeholders(body)) if isinstance(body, str) else set()


def filled(body: object, values: Mapping[str, object]) -> object:
    """A text that is one placeholder becomes the value itself. No value is ever parsed."""
    if isinstance(body, dict):
        return {key: filled(part, values) for key, part in body.items()}
    if isinstance(body, list):
        return [filled(part, values) for part in body]
    if not isinstance(body, str) or not (names := placeholders(body)):
        return body
    if body == f"{{{names[0]}}}":
        return None if is_null(value := values[names[0]]) else value
    return fill(
        body, {name: "" if is_null(values[name]) else written(values[name]) for name in names}
    )
