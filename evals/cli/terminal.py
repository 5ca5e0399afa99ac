"""All printing. Results go to stdout and all else to stderr; nothing in a text is markup."""

import contextlib
import errno
import io
import json
import logging
import os
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from evals.analysis.formats.blocks import Block, laid_out
from evals.util import jsonio, redaction
from evals.util.quoting import printable

logger = logging.getLogger("evals")
#: A stream may close its file when it is collected.
_replaced: list[TextIO] = []
#: The real stdout, once `keep_stdout` has taken it.
_kept: TextIO | None = None


class _Handler(logging.Handler):
    """Prints the package's log messages as notes and warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else note)(record.getMessage())


def set_up() -> None:
    # One that was closed must be filled, or the next file to be opened would get its number.
    for name in (name for name in ("stdout", "stderr") if getattr(sys, name) is None):
        setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if not any(isinstance(handler, _Handler) for handler in logger.handlers):
        logger.addHandler(_Handler())
        logger.propagate = False


class _Forgiving(io.FileIO):
    """A standard stream that takes what is written when nobody reads it any more."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A result that a full disk has lost must be told; progress need not.
            if error.errno not in (errno.EPIPE, errno.EIO) and self.fileno() not in (1, 2):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            return super().write(data)


def outlive() -> None:
    """A run goes on when its terminal or pipe is closed, whether we print or a user's code does."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    keep_stdout()


def keep_stdout() -> None:
    """From now on only results go there. What a user's code or its child prints goes to stderr."""
    global _kept
    with contextlib.suppress(AttributeError, OSError):  # It may be closed, or be no file.
        out, err = sys.stdout.fileno(), sys.stderr.fileno()
        _kept = _kept or _forgiving(sys.stdout, os.dup(out))
        os.dup2(err, out)
        sys.stdout, sys.stderr = _forgiving(sys.stdout, out), _forgiving(sys.stderr, err)


def _forgiving(old: TextIO, number: int) -> TextIO:
    old.flush()
    _replaced.append(old)
    raw = io.BufferedWriter(_Forgiving(number, "w", closefd=False))
    return io.TextIOWrapper(raw, old.encoding, old.errors, line_buffering=True)


def results() -> TextIO:
    return _kept or sys.stdout


def width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def _write(text: str, stream: TextIO) -> None:
    lines = printable(text).split("\n")
    # A log is left unwrapped, for searching; so is an indented command, for copying.
    if stream.isatty():
        wrap = textwrap.TextWrapper(width(), break_long_words=False, break_on_hyphens=False)
        lines = [line if line.startswith("  evals ") else wrap.fill(line) for line in lines]
    stream.write("\n".join(lines) + "\n")
    stream.flush()


def out(text: str = "") -> None:
    _write(text, results())


def note(text: str) -> None:
    _write(redaction.scrub(text), sys.stderr)
    logging.getLogger("evals_transcript").info(printable(redaction.scrub(text)))


def warn(text: str) -> None:
    note(f"warning: {text}")


def error(text: str) -> None:
    note(f"error: {text}")


def out_json(value: Any) -> None:
    """As ASCII, so that it is the same in every locale and holds no escape for the terminal."""
    json.dump(jsonio.plain(value), results(), indent=2)
    results().write("\n")


def show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, str):
            out(block)
        else:
            # Only a terminal has a width that needs fitting.
            fits = results().isatty() or "COLUMNS" in os.environ
            results().write(laid_out(block, file=results(), width=None if fits else 200) + "\n")
