"""The current folder, which an application may change for its own calls."""

import contextlib
import os
from collections.abc import Hashable, Iterator
from pathlib import Path


class _Folders:
    """A process has one current folder: an application's own while it runs, and else ours."""

    def __init__(self) -> None:
        self._calls, self._home = 0, Path()
        #: A module changes folder when it is imported, and so only in the first of several runs.
        self._chosen: dict[tuple[Path, Hashable], Path] = {}

    @contextlib.contextmanager
    def of(self, application: Hashable) -> Iterator[None]:
        if not self._calls:
            self._home = Path.cwd()
            with contextlib.suppress(KeyError, OSError):  # It chose none, or that has gone.
                os.chdir(self._chosen[self._home, application])
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                with contextlib.suppress(OSError):
                    self._chosen[self._home, application] = Path.cwd()
                os.chdir(self._home)


in_folder_of = _Folders().of
