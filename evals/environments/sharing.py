"""Noticing that a state lives in a class or its module, where all samples would share it."""

import itertools
import operator
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from evals.util.classes import parameters

#: Past this many lists and mappings, a large table goes unwatched.
_MOST = 100_000


class SharedData:
    """The data of a class and of the modules beside it, before any sample."""

    def __init__(self, cls: type) -> None:
        homes = [*cls.__mro__, *_modules_beside(cls)]
        named = (each for home in homes for each in getattr(home, "__dict__", {}).items())
        roots = [(name, value) for name, value in named if not name.startswith("__")]
        roots += ((name, each.default) for name, each in parameters(cls).items())
        self._before = {id(each): (each, _contents(each), name) for name, each in _within(roots)}
        read = _names_in(getattr(getattr(cls, "state", None), "__code__", None))
        #: Those that `state` names, and may copy or sum up.
        self._read = [(name, value) for name, value in roots if name in read]
        #: Where each of those is bound. One that starts as None is loaded on first use.
        self._bound = [
            (names, name, names[name])
            for names in map(vars, homes)
            for name in names.keys() & read
            if names[name] is not None
        ]

    def changed_in(self, instance: object, state: object) -> str | None:
        """The name of any that is part of either, and is no longer as it was."""
        attributes = getattr(instance, "__dict__", {})
        for names, name, then in self._bound:
            if name not in attributes and names.get(name) is not then:
                return name
        own = [("", state), ("", attributes), *(x for x in self._read if x[0] not in attributes)]
        for _, each in _within(own) if self._before else ():
            if id(each) in self._before:
                _, then, name = self._before[id(each)]
                now = _contents(each)
                if len(now) != len(then) or not all(map(operator.is_, now, then)):
                    return name
        return None


def _names_in(code: object) -> set[str]:
    if not isinstance(code, CodeType):
        return set()
    return set(code.co_names).union(*map(_names_in, code.co_consts))


def _modules_beside(cls: type) -> list[ModuleType]:
    """Its own, and those in the same folder that it imports."""

    def folder(module: object) -> Path | None:
        return Path(file).parent if (file := getattr(module, "__file__", None)) else None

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
