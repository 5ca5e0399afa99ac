"""The command that starts Python in each kind of sandbox, and the script that it is given."""

import asyncio
import functools
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from evals.core import InputError
from evals.sandbox.bubblewrap import PACKAGES

BUBBLEWRAP, NONE = "bubblewrap", "none"
# With another seed, a set of texts has another order, and a program may pass or fail by it.
PYTHON_SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#: A container's image may have to be fetched first.
SECONDS_TO_START = 120
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
#: A program takes one while it runs. All the runs of a process share them.
SLOTS = asyncio.Semaphore(_CORES)

_LOADER = """
import sys
for name, text in {sources!r}:
    module = sys.modules[name] = type(sys)(name)
    setattr(sys.modules.get(name.rpartition(".")[0], module), name.rpartition(".")[2], module)
    exec(compile(text, name, "exec"), vars(module))
module.main()
"""


@functools.cache
def script_of(*names: str) -> str:
    """One that loads these modules of `inside`, and calls `main` of the last."""
    folder, package = Path(__file__).with_name("inside"), f"{__package__}.inside"
    modules = [(f"{package}.{name}", (folder / f"{name}.py").read_text("utf-8")) for name in names]
    return _LOADER.format(sources=[(package, ""), *modules])


def python_in(
    sandbox: str, key: str, bubblewrap: Callable[[], list[str]]
) -> tuple[list[str], dict[str, str]]:
    """The command, and the environment to start it in. `key` is where the config names it."""
    if sandbox in (BUBBLEWRAP, NONE) and sys.platform == "win32":
        raise InputError(
            f"{key}={sandbox} does not work on Windows, which cannot set a program's "
            f"limits in the same way. Run evals under WSL, or {_container(key)}"
        )
    if sandbox == BUBBLEWRAP:
        if not (program := shutil.which("bwrap")):
            raise InputError(
                "Running code needs a sandbox, and bwrap is not installed. On Linux, install "
                f"bubblewrap, as with `apt install bubblewrap`. {_other_ways(key)}"
            )
        paths = {"PYTHONPATH": PACKAGES, "PATH": SYSTEM_PATH}
        return [program, *bubblewrap()], PYTHON_SETTINGS | paths
    if sandbox == NONE:
        return [sys.executable, "-P"], PYTHON_SETTINGS
    try:
        prefix = shlex.split(sandbox)
    except ValueError as error:
        raise InputError(f"{key} is not a command: {error}.") from None
    if not (prefix and shutil.which(prefix[0])):
        raise InputError(f"{key}={sandbox} is not {BUBBLEWRAP}, {NONE} or an installed command.")
    settings = [f"{name}={value}" for name, value in PYTHON_SETTINGS.items()]
    return [*prefix, "env", *settings, "python3"], dict(os.environ)


def remedy_for(sandbox: str, key: str) -> str:
    """What to add to the news that it does not work."""
    if sandbox == BUBBLEWRAP:
        return (
            " Bubblewrap needs user namespaces, which a container may forbid. Ubuntu forbids them "
            "since 24.04: give bwrap an AppArmor profile with the rule `userns`, or allow them for "
            "all programs with `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. "
            f"{_other_ways(key)}"
        )
    if sandbox == NONE:
        return ""
    return " The command must pass on its standard input, and have python3."


def _container(key: str) -> str:
    return (
        "give a command that starts a container, as in "
        f"\"{key}='docker run --rm -i --network none python:3.12'\"."
    )


def _other_ways(key: str) -> str:
    return f"Or {_container(key)} {key}=none runs the model's code with all your rights."
