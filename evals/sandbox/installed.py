"""What a sandbox must show of this machine for a program that is installed on it to run."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evals.core import InputError

_PARTS = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")
_MANAGERS = ("pyenv", "rbenv", "nodenv", "asdf", "mise")
_MOST_LINKS = 20


class Installed(NamedTuple):
    """A program, with its interpreter and their libraries."""

    program: Path
    paths: list[Path]
    #: For PATH.
    folders: list[Path]


def absolute(path: str | Path) -> Path:
    """Its links are kept, since a venv's Python is known by where its link is."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def installed(name: str, key: str) -> Installed:
    """`key` is where the config names it."""
    if not (found := _which(str(absolute(name)) if "/" in name else name)):
        raise InputError(f"{key}: {name} is not on PATH, or is not an executable file.")
    programs = [found]
    if interpreter := _interpreter_of(programs[0]):
        programs.append(interpreter)
    files = (file for program in programs for file in _chain(program))
    paths = [path for file in files for path in _installation(file)]
    return Installed(programs[0], paths, [program.parent for program in programs])


def _interpreter_of(program: Path) -> Path | None:
    with program.open("rb") as file:
        line = os.fsdecode(file.readline(1000))
    words = line[2:].split() if line.startswith("#!") else []
    names = (word for word in words if Path(word).name != "env" and not word.startswith("-"))
    return _which(next(names, ""))


def _which(name: str) -> Path | None:
    """A version manager's shim needs the user's home, so it is asked what that stands for."""
    if not (found := shutil.which(name)):
        return None
    path = absolute(found)
    manager = path.parent.parent.name.lstrip(".")
    if path.parent.name == "shims" and manager in _MANAGERS and shutil.which(manager):
        asked = subprocess.run([manager, "which", path.name], capture_output=True, text=True)
        return absolute(shutil.which(asked.stdout.strip()) or path)
    return path


def _chain(path: Path) -> Iterator[Path]:
    """Each link on the way to the file, and the file."""
    yield path.resolve()
    for _ in range(_MOST_LINKS):
        yield path
        if not path.is_symlink():
            return
        path = absolute(path.parent / path.readlink())


def _installation(file: Path) -> list[Path]:
    """Such as a venv or a version of Node. A home or a project is none, even if it has a bin."""
    if "node_modules" in file.parts:
        return [Path(*file.parts[: file.parts.index("node_modules") + 1])]
    prefix, own = file.parent.parent, (Path.home() / ".local", Path.cwd())
    if file.parent.name != "bin" or any(each.is_relative_to(prefix) for each in own):
        return [file]
    return [prefix / name for name in _PARTS]
