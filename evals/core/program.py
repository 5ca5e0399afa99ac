"""What a sandbox is given, and what it answers."""

from typing import Literal, NamedTuple


class Program(NamedTuple):
    """Python to run within limits."""

    #: The name and the text of each part. They run in order, in one namespace.
    sources: list[tuple[str, str]]
    timeout: float
    memory_mb: int


class Ending(NamedTuple):
    """How a program ended. It has passed only if its last part ran to its end."""

    kind: Literal["passed", "failed", "timed_out"]
    reason: str | None


class CheckCommand(NamedTuple):
    """What a check runs in a sample's folder."""

    text: str
    #: As the check gives them: texts by name, the name of a folder, or None.
    files: object
    timeout: float
