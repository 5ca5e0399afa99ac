"""The command that starts Python in each kind of sandbox."""

import importlib.util
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from evals.core import InputError

BUBBLEWRAP, NONE = "bubblewrap", "none"
_CONTAINER = (
    "give a command that starts a container, as in "
    "\"eval.args.sandbox='docker run --rm -i --network none python:3.12'\"."
)
OTHER_WAYS = f"Or {_CONTAINER} eval.args.sandbox=none runs the model's code with all your rights."

_SYSTEM = ("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo")
_PACKAGES = "/packages"
# With another seed, a set of texts has another order, and a program may pass or fail by it.
_SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def python_in(sandbox: str) -> tuple[list[str], dict[str, str]]:
    """The command, and the environment to start it in."""
    if sandbox in (BUBBLEWRAP, NONE) and sys.platform == "win32":
        raise InputError(
            f"eval.args.sandbox={sandbox} does not work on Windows, which cannot set a program's "
            f"limits in the same way. Run evals under WSL, or {_CONTAINER}"
        )
    if sandbox == BUBBLEWRAP:
        if not (program := shutil.which("bwrap")):
            raise InputError(
                "Running code needs a sandbox, and bwrap is not installed. On Linux, install "
                f"bubblewrap, as with `apt install bubblewrap`. {OTHER_WAYS}"
            )
        python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        options = [word for option in _bubblewrap_options(python) for word in option]
        return [program, *options, str(python), "-S"], _SETTINGS | {"PYTHONPATH": _PACKAGES}
    if sandbox == NONE:
        return [sys.executable, "-P"], _SETTINGS
    try:
        prefix = shlex.split(sandbox)
    except ValueError as error:
        raise InputError(f"eval.args.sandbox is not a command: {error}.") from None
    if not (prefix and shutil.which(prefix[0])):
        raise InputError(
            f"eval.args.sandbox={sandbox} is not {BUBBLEWRAP}, {NONE} or an installed command."
        )
    settings = [f"{name}={value}" for name, value in _SETTINGS.items()]
    return [*prefix, "env", *settings, "python3"], dict(os.environ)


def _bubblewrap_options(python: Path) -> Iterator[tuple[str, ...]]:
    yield from ((f"--unshare-{kind}",) for kind in ("ipc", "pid", "net", "uts", "cgroup-try"))
    yield "--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL"
    if os.getuid():
        yield ("--unshare-user",)
    else:  # The supervisor then runs the program as another user.
        yield "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"
    yield "--proc", "/proc", "--dev", "/dev"
    for folder in "/tmp", "/dev/shm":
        yield "--perms", "1777", "--tmpfs", folder
    libraries = (Path(sys.base_prefix, name) for name in ("lib", "lib64"))
    shown = [*map(Path, _SYSTEM), Path("/etc/ld.so.cache"), python, *libraries]
    for path in dict.fromkeys(shown):
        if not any(path != other and path.is_relative_to(other) for other in shown):
            # Left to itself, bwrap makes the folders on the way for their owner alone.
            yield from (("--dir", str(folder)) for folder in reversed(path.parents[:-1]))
            yield "--ro-bind-try", str(path), str(path)
    # Installed packages may be the user's own work. Models count on NumPy, so that one is shown.
    bases = {"base": sys.base_prefix, "platbase": sys.base_prefix}
    installed = Path(sysconfig.get_path("purelib", "posix_prefix", bases))
    if installed.is_dir():
        yield "--tmpfs", str(installed), "--remount-ro", str(installed)
    if (numpy := importlib.util.find_spec("numpy")) and numpy.origin:
        yield "--dir", _PACKAGES
        for name in "numpy", "numpy.libs":
            yield "--ro-bind-try", str(Path(numpy.origin).parents[1] / name), f"{_PACKAGES}/{name}"
    yield "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"
