"""Filling the placeholders in a JSON body. Values go in as values, and are never parsed."""

from collections.abc import Mapping

from evals.data.samples import is_null, written
from evals.prompt.placeholders import fill, placeholders


def placeholders_in(body: object) -> set[str]:
    if isinstance(body, dict | list):
        parts = body.values() if isinstance(body, dict) else body
        return {name for part in parts for name in placeholders_in(part)}
    return set(placeholders(body)) if isinstance(body, str) else set()


def filled(body: object, values: Mapping[str, object]) -> object:
    """A text that is one placeholder becomes the value itself, be it a number or a list."""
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
