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
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from evals.util import jsonio, redaction
from evals.util.terminal_text import printable

_NARROWEST_PROSE = 18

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


class Table(NamedTuple):
    """The first `wrapping` columns fold to fit the terminal; the others keep their width."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    wrapping: int = 1
    #: A column of words, which wraps before any name is folded.
    prose: int | None = None


#: A line or a table of a result, which Python also shows as text or HTML.
Block = str | Table


def show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, str):
            out(block)
        else:
            # Only a terminal has a width that needs fitting.
            fits = results().isatty() or "COLUMNS" in os.environ
            results().write(laid_out(block, file=results(), width=None if fits else 200) + "\n")


def laid_out(table: Table, **console_options: Any) -> str:
    import rich.table
    from rich.console import Console
    from rich.text import Text

    grid = rich.table.Table(
        box=None, pad_edge=False, show_header=any(table.header), header_style="bold"
    )
    console = Console(**console_options)
    for index, title in enumerate(table.header):
        width = _room_for(index, table, console.width) if index == table.prose else None
        no_wrap = index >= table.wrapping and not width
        grid.add_column(Text(printable(title)), no_wrap=no_wrap, width=width, overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _room_for(column: int, table: Table, line_width: int) -> int:
    widths = [max(map(len, cells)) for cells in zip(table.header, *table.rows, strict=True)]
    excess = sum(widths) + 2 * (len(widths) - 1) - line_width
    return min(widths[column], max(widths[column] - excess, _NARROWEST_PROSE))
