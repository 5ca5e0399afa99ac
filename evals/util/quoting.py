"""Text that must stay text: on a terminal, and in a command that is offered for pasting."""

import re
import shlex
from collections.abc import Iterable

from evals.util import redaction

# Control characters but tab and newline, direction overrides, and halves of surrogate pairs.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: object) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def command_line(arguments: Iterable[str]) -> str:
    """Without secrets."""
    return " ".join(["evals", *(_quoted(redaction.scrub(argument)) for argument in arguments)])


def _quoted(argument: str) -> str:
    readable = "'" in argument and not any(character in argument for character in '"$`\\!')
    return f'"{argument}"' if readable else shlex.quote(argument)
