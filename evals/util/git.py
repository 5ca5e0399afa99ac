"""Asking git, and which version of a user's code is running."""

import functools
import hashlib
import inspect
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from evals.core.provenance import CodeVersion

_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def version_of(function: object) -> CodeVersion | None:
    """None if it has no file, or that is in no git repository with a commit."""
    file = _file_of(function)
    return version_in(file.parent, file) if file else None


def version_in(folder: Path, file: Path | None = None) -> CodeVersion | None:
    """If `file` is not in the repository yet, it counts as an edit."""
    try:
        commit = git(folder, "rev-parse", "HEAD").decode().strip()
        edits = git(folder, "diff", "--binary", "--no-ext-diff", "--no-textconv", "HEAD", "--")
        # Other new files are left out: each run adds some, and code needs an edit to use one.
        if file and not git(folder, "ls-files", "--", file.name):
            edits += b"new " + file.read_bytes()
    except (OSError, subprocess.SubprocessError):
        return None
    digest = hashlib.sha256(edits).hexdigest()[:8] if edits else None
    return CodeVersion(commit=commit, edited=bool(edits), edits_hash=digest)


def commit_time(folder: Path, commit: str) -> str | None:
    """The end of that second, written as a run's `created_at` is."""
    try:
        seconds = int(
            git(folder, "show", "--no-patch", "--no-show-signature", "--format=%ct", commit)
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.999999+00:00"


def _file_of(function: object) -> Path | None:
    while isinstance(function, functools.partial):
        function = function.func
    code = function if inspect.isroutine(function) else type(function)
    file = getattr(inspect.getmodule(code), "__file__", None)
    return Path(file).resolve() if file else None


def git(folder: Path, *arguments: str, timeout: float = 60, **variables: str) -> bytes:
    """Raises OSError or SubprocessError."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    # Under a hook, these would name the hook's repository, whatever the folder.
    inherited = {k: v for k, v in os.environ.items() if k not in _OF_A_HOOK}
    return subprocess.run(
        command,
        cwd=folder,
        env=inherited | {"GIT_TERMINAL_PROMPT": "0"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=timeout,
    ).stdout
