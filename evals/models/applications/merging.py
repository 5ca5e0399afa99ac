"""Making one account of two that tell of the same calls."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from evals.models.applications.messages import Step, ToolCall


def merged(steps: Sequence[Step], calls: Sequence[ToolCall]) -> list[Step]:
    """Each of `calls` is there once and in their order, and its arguments and result stand.

    The calls within a step keep their order, since parallel ones arrive in any.
    """
    homes = {call: place for place, step in enumerate(steps) for call in step.calls}
    ranks = {call: rank for rank, call in enumerate(homes)}
    twins = _twins(list(homes), calls)
    paired = set(twins.values())
    within = [[(ranks[c], c) for c in step.calls if c not in paired] for step in steps]
    before: list[list[ToolCall]] = [[] for _ in range(len(steps) + 1)]
    places = iter(sorted(homes[twin] for twin in paired))
    left_out, last = list[ToolCall](), None
    for call in calls:
        if not (twin := twins.get(call)):
            left_out.append(call)
            continue
        if (place := next(places)) == last:
            within[place] += [(ranks[twin], each) for each in left_out]
        else:
            before[place] = left_out
        known = {k: v for k, v in vars(call).items() if v is not None and k != "id"}
        within[place].append((ranks[twin], replace(twin, **known)))
        left_out, last = [], place
    before[-1] = left_out
    whole = []
    for place, alone in enumerate(before):
        whole += [Step("assistant", calls=[call]) for call in alone]
        if place < len(steps):
            ranked = sorted(within[place], key=lambda pair: pair[0])
            whole.append(replace(steps[place], calls=[call for _, call in ranked]))
    return whole


def _twins(told: list[ToolCall], calls: Sequence[ToolCall]) -> dict[ToolCall, ToolCall]:
    """For each of `calls` that was told, how it was. The surest pairs are made first."""
    twins: dict[ToolCall, ToolCall] = {}
    tests: list[Callable[[ToolCall, ToolCall], bool]] = [
        lambda a, b: _agree(a.arguments, b.arguments) and _same_result(a, b),
        lambda a, b: a.arguments == b.arguments,
        lambda a, b: _agree(a.arguments, b.arguments),
        _same_result,
    ]
    for is_same in tests:
        for call in (each for each in calls if each not in twins):
            if twin := next((x for x in told if x.name == call.name and is_same(x, call)), None):
                twins[call] = twin
                told.remove(twin)
    return twins


def _agree(a: object, b: object) -> bool:
    """On the way to a tool, a framework adds defaults and turns "7" into 7."""
    if isinstance(a, dict) and isinstance(b, dict):
        return all(_agree(a[name], b[name]) for name in a.keys() & b.keys())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_agree, a, b))
    return a is None or b is None or a == b or str(a).lower() == str(b).lower()


def _same_result(a: ToolCall, b: ToolCall) -> bool:
    """One may be JSON, and the other as Python prints it."""
    if a.result is None or b.result is None:
        return False
    return a.result == b.result or _words(a.result) == _words(b.result)


def _words(text: str) -> list[str]:
    return re.findall(r"[\w.-]+", text.lower().replace("none", "null"))
