"""Filling `{name}` in a rubric or a prompt template. Values are never read as templates."""

import re
from collections.abc import Mapping
from typing import Any

from evals.core import InputError, closest
from evals.prompt.base import as_text

_NAME = r"[^\W\d][\w -]*(?:\.[\w-][\w -]*)*"
# Other braces, such as those of a JSON example or of LaTeX's \boxed{answer}, stay as written.
_TOKEN = re.compile(rf"\\[a-z]{{3,}}(?:\{{[\w ]*\}})+|\{{\{{|\}}\}}|\{{({_NAME})\}}")
_DOUBLED = re.compile(rf"(?<![{{\w])\{{\{{ ?({_NAME})\}}\}}")


def placeholders(template: str) -> list[str]:
    return [name for name in _TOKEN.findall(template) if name]


def doubled(template: str) -> list[str]:
    """The names in `{{name}}`, which is how other tools write a placeholder."""
    return [name.strip() for name in _DOUBLED.findall(template)]


def fill(template: str, values: Mapping[str, Any]) -> str:
    escapes = "{{" in template

    def replace(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0][0] if escapes and token[0] in ("{{", "}}") else token[0]
        if token[1] not in values:
            raise InputError(
                f"nothing fills the placeholder {token[0]}.{closest(token[1], values)}"
            )
        return as_text(values[token[1]])

    return _TOKEN.sub(replace, template)
