"""`evals`: sets up the process, picks the command, and turns failures into short messages."""

import contextlib
import gc
import importlib
import importlib.metadata
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from evals.cli import terminal
from evals.core import InputError
from evals.core.exit_codes import BAD_INPUT, INTERRUPTED
from evals.core.subcommands import SUBCOMMANDS


def main() -> NoReturn:
    enter(_dispatch)


def _dispatch(argv: list[str]) -> int:
    target = SUBCOMMANDS.get(argv[0]) if argv else None
    module, _, function = (target or "running:main").partition(":")
    command = getattr(importlib.import_module(f"evals.cli.{module}"), function)
    if module == "validate" and {"-h", "--help"}.isdisjoint(argv):
        terminal.keep_stdout()  # It imports a user's code, as a run does.
    return int(command(argv[1:] if target else argv))


def enter(command: Callable[[list[str]], int]) -> NoReturn:
    _set_up_process()
    try:
        _warn_of_name_clash()
        code = command(sys.argv[1:])
        terminal.results().flush()
    except InputError as error:
        terminal.error(str(error))
        code = BAD_INPUT
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        code = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), terminal.results().fileno())
        code = 141
    except OSError as error:
        terminal.error(
            f"{error.strerror or error}: {error.filename}" if error.filename else str(error)
        )
        code = BAD_INPUT
    # What is left alive goes with the process; collecting it first takes long for nothing.
    gc.freeze()
    sys.exit(code)


def _set_up_process() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Python could name no file with an accent in it.
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )
    # Imports and requests in flight make many objects that live long, and few cycles.
    gc.set_threshold(100_000, 20, 100)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal.set_up()


def _warn_of_name_clash() -> None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = importlib.metadata.version("evals")
        terminal.warn(
            f"openai/evals {version} is installed too, and shares the import name `evals`. "
            "Run `pip uninstall evals hydra-evals`, then install this package again."
        )
