"""Filling `{name}` in a rubric or a prompt template. Values are never read as templates."""

import re
from collections.abc import Mapping
from typing import Any

from evals.core import InputError, closest
from evals.prompt.base import as_text

# Other braces, such as those of a JSON example, stay as written.
_TOKEN = re.compile(r"\{\{|\}\}|\{([^\W\d][\w -]*)\}")


def placeholders(template: str) -> list[str]:
    return [name for name in _TOKEN.findall(template) if name]


def fill(template: str, values: Mapping[str, Any]) -> str:
    escapes = "{{" in template

    def replace(token: re.Match[str]) -> str:
        if token[1] is None:
            return token[0][0] if escapes else token[0]
        if token[1] not in values:
            raise InputError(
                f"nothing fills the placeholder {token[0]}.{closest(token[1], values)}"
            )
        return as_text(values[token[1]])

    return _TOKEN.sub(replace, template)
