"""Noticing that a state lives in a class or its module, where all samples would share it."""

import itertools
import operator
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from evals.util.classes import parameters

#: Past this many lists and mappings, a large table goes unwatched.
_MOST = 100_000


class SharedData:
    """The lists, dicts and sets of a class and the modules beside it, as they were before any sample."""

    def __init__(self, cls: type) -> None:
        homes = [*cls.__mro__, *_modules_beside(cls)]
        named = (each for home in homes for each in getattr(home, "__dict__", {}).items())
        roots = [(name, value) for name, value in named if not name.startswith("__")]
        roots += ((name, each.default) for name, each in parameters(cls).items())
        self._before = {id(each): (each, _contents(each), name) for name, each in _within(roots)}

    def changed_in(self, instance: object, state: object) -> str | None:
        """The name of any that is part of either, and is no longer as it was."""
        own = [("", state), ("", getattr(instance, "__dict__", None))]
        for _, each in _within(own) if self._before else ():
            if id(each) in self._before:
                _, then, name = self._before[id(each)]
                now = _contents(each)
                if len(now) != len(then) or not all(map(operator.is_, now, then)):
                    return name
        return None


def _modules_beside(cls: type) -> list[ModuleType]:
    """Its own, and those in the same folder that it imports."""

    def folder(module: object) -> str:
        return os.path.dirname(getattr(module, "__file__", None) or "")

    if not (own := sys.modules.get(cls.__module__)):
        return []
    imported = (each for each in vars(own).values() if isinstance(each, ModuleType))
    return [own, *(each for each in imported if folder(each) and folder(each) == folder(own))]


def _contents(container: Any) -> list[object]:
    copy = container.copy()  # Another sample's thread may be changing it.
    return [*copy, *copy.values()] if isinstance(copy, dict) else [*copy]


def _within(roots: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each container at any depth, the shallowest first, with the name of its root."""
    queue, seen = roots[:], set[int]()

    def walk() -> Iterator[tuple[str, Any]]:
        for name, value in queue:
            if isinstance(value, dict | list | set) and id(value) not in seen:
                seen.add(id(value))
                queue.extend((name, part) for part in _contents(value))
                yield name, value

    return itertools.islice(walk(), _MOST)
