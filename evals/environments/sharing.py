"""Noticing that a state lives in a class or its module, where all samples would share it."""

import itertools
import operator
import sys
from collections.abc import Iterator
from typing import Any

#: Past this many lists and mappings, a large table goes unwatched.
_MOST = 100_000


class SharedData:
    """The lists, dicts and sets of a class and its module, as they were before any sample."""

    def __init__(self, cls: type) -> None:
        homes = [*cls.__mro__, sys.modules.get(cls.__module__)]
        named = (each for home in homes for each in getattr(home, "__dict__", {}).items())
        roots = {name: value for name, value in named if not name.startswith("__")}
        self._before = {id(each): (each, _contents(each), name) for name, each in _within(roots)}

    def changed_in(self, state: object) -> str | None:
        """The name of any that is part of this state, and is no longer as it was."""
        for _, each in _within({"": state}) if self._before else ():
            if id(each) in self._before:
                _, then, name = self._before[id(each)]
                now = _contents(each)
                if len(now) != len(then) or not all(map(operator.is_, now, then)):
                    return name
        return None


def _contents(container: Any) -> list[object]:
    copy = container.copy()  # Another sample's thread may be changing it.
    return [*copy, *copy.values()] if isinstance(copy, dict) else [*copy]


def _within(roots: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each container at any depth, the shallowest first, with the name of its root."""
    queue, seen = list(roots.items()), set[int]()

    def walk() -> Iterator[tuple[str, Any]]:
        for name, value in queue:
            if isinstance(value, dict | list | set) and id(value) not in seen:
                seen.add(id(value))
                queue.extend((name, part) for part in _contents(value))
                yield name, value

    return itertools.islice(walk(), _MOST)
