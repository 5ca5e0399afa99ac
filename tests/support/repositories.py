"""Git repositories for tests, which read none of the user's settings."""

import os
import subprocess

_NAMES = {
    f"GIT_{who}_{what}": "t@t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}
GIT_ENV = _NAMES | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *words):
    command = ["git", "-c", "protocol.file.allow=always", *map(str, words)]
    env = os.environ | GIT_ENV
    return subprocess.run(
        command, cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(folder):
    """All that is in the folder, but for the runs."""
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
        (folder / ".git/info/exclude").write_text("outputs/\n__pycache__/\n")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "A change")
    return git(folder, "rev-parse", "HEAD")
