"""Showing a command that can be pasted into a shell."""

import shlex
from collections.abc import Iterable

from evals.util import redaction


def command_line(arguments: Iterable[str]) -> str:
    """Without secrets."""
    return " ".join(["evals", *(_quoted(redaction.scrub(argument)) for argument in arguments)])


def _quoted(argument: str) -> str:
    readable = "'" in argument and not any(character in argument for character in '"$`\\!')
    return f'"{argument}"' if readable else shlex.quote(argument)
