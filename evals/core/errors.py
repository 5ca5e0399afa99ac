"""The three ways in which things go wrong: bad input, a failed sample, a stopped run."""

import difflib
import importlib
import shlex
from collections.abc import Iterable
from typing import Any


class InputError(Exception):
    """The config or the data is at fault. The message gives the cause and the remedy."""


#: The keys and positions that lead from a row to a part of it.
PartPath = tuple[str | int, ...]


class BadPart(InputError):
    """One part of a row is at fault. Where a row has several lines, that part's is named."""

    def __init__(self, message: str, path: PartPath = ()) -> None:
        super().__init__(message)
        self.path = path


class LenientIdeal(InputError):
    """A wrong reply may pass this row. Only an eval that must score as it did runs it even so."""


class UnknownName(InputError):
    """No eval, solver, rubric, set or recorder has this name."""


class SampleError(Exception):
    """This sample has no answer to score. The run goes on."""

    def __init__(self, kind: str, message: str, *, needs_rescore: bool = False) -> None:
        """With `needs_rescore`, a resume would only end in the same way."""
        super().__init__(message)
        self.kind, self.needs_rescore = kind, needs_rescore


class Restart(SampleError):
    """This sample's episode cannot go on. It starts again, until `attempts` have been made."""

    def __init__(self, kind: str, message: str, attempts: int) -> None:
        super().__init__(kind, message)
        self.attempts = attempts


class Halt(BaseException):
    """The run must stop. Not an Exception, so that an eval's own handler cannot swallow it."""

    def __init__(self, *args: object, resume_with: Iterable[str] | None = ()) -> None:
        """`resume_with` has the overrides that a resume needs, or is None if none would help."""
        super().__init__(*args)
        self.resume_with = None if resume_with is None else list(resume_with)


def closest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the five nearest names; or nothing."""
    names = difflib.get_close_matches(name, sorted(set(known)), n=5, cutoff=0.4)
    return f" Closest: {', '.join(names)}." if names else ""


def excerpt(value: object, limit: int = 120) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def excerpt_of_end(text: str, limit: int) -> str:
    """An answer or a verdict is usually at the end."""
    text = " ".join(text.split())
    return text if len(text) <= limit else "..." + text[-limit:]


def extra_needed(purpose: str, extra: str) -> InputError:
    # Importing this is slow. Its packages can be installed however evals itself was.
    from evals.core.installation import packages_of

    command = shlex.join(["pip", "install", *(packages_of(extra) or [f".[{extra}]"])])
    return InputError(f"{purpose} needs the '{extra}' extra. To install it: {command}")


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise extra_needed(purpose, extra) from error
