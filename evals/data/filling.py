"""Filling the placeholders of a system prompt or of a judge's criteria from a row."""

import re

from evals.core import InputError, closest
from evals.data.fields import Row, fields_at
from evals.data.samples import is_null, written
from evals.prompt.base import as_text, is_conversation
from evals.prompt.placeholders import doubled, fill, placeholders

AS_TEXT = "To send the braces as text, add eval.args.verbatim=true."
#: As the n of x^{n}, a_{n} and \frac{\pi}{n} is.
_IN_LATEX = re.compile(r"(?:\^|\b[A-Za-z]_|\\frac\S{1,40}?\})\{(\w+)\}")


def filled_from(row: Row, text: str, setting: str) -> str:
    """A text with no placeholder stays as it is, whatever other braces it has."""
    if "{" not in text:
        return text
    names = placeholders(text)
    refuse_doubled(row, text, setting, any_name=not names)
    values = {name: f"{{{name}}}" for name in _IN_LATEX.findall(text)}
    values |= fields_at(row, names)
    for name in (name for name in names if name not in values):
        raise InputError(f"nothing fills {{{name}}} in {setting}.{closest(name, row)} {AS_TEXT}")
    return fill(text, {name: shown(value) for name, value in values.items()}) if names else text


def refuse_doubled(row: Row, text: str, setting: str, *, any_name: bool = False) -> None:
    names = doubled(text)
    for name in names if any_name else fields_at(row, names):
        raise InputError(
            f"{setting} would send {{{{{name}}}}} as text. A field goes in single braces, as in "
            f"{{{name}}}. {AS_TEXT}"
        )


def shown(value: object) -> str:
    return "" if is_null(value) else as_text(value) if is_conversation(value) else written(value)
