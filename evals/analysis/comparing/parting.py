"""The step at which one episode parts from another."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, TypedDict

from evals.analysis.json_paths import Differences, are_same, differences
from evals.analysis.steps import AGENT, CALL, Step, as_parsed

_Pair = tuple[Step | None, Step | None]


class Parting(TypedDict):
    """Where B first does something else than A."""

    over: Literal["call", "result", "words"]
    #: None for a side whose episode had ended.
    a: Step | None
    b: Step | None
    #: Between the arguments, if both call one tool.
    arguments: Differences | None
    #: The number of B's first step that differs in any way, if that is an earlier one.
    earlier: int | None


def parting(a: Sequence[Step], b: Sequence[Step]) -> Parting | None:
    """None if they are the same.

    Two episodes are seldom worded alike, and a result may hold a time or a new id. So a call that
    differs comes before any result that does, and a result before any words.
    """
    if not (first := _first_unlike(a, b, _is_same_step)):
        return None
    calls = [[step for step in side if step["kind"] == CALL] for side in (a, b)]
    over: Literal["call", "result", "words"]
    if found := _first_unlike(calls[0], calls[1], _is_same_call):
        over, (x, y) = "call", found
        x, y = x or _in_place_of(y, b, a), y or _in_place_of(x, a, b)
    elif found := _first_unlike(calls[0], calls[1], _is_same_step):
        over, (x, y) = "result", found
    else:
        over, (x, y) = "words", first
    arguments = None
    if over == "call" and x and y and x.get("name") == y.get("name"):
        arguments = differences(x["arguments"], y["arguments"])
    earlier = first[1]["number"] if first[1] and first[1] is not y else None
    return Parting(over=over, a=x, b=y, arguments=arguments, earlier=earlier)


def _first_unlike(
    a: Sequence[Step], b: Sequence[Step], is_same: Callable[[Step, Step], bool]
) -> _Pair | None:
    pairs = itertools.zip_longest(a, b)
    return next(((x, y) for x, y in pairs if not (x and y and is_same(x, y))), None)


def _is_same_call(x: Step, y: Step) -> bool:
    return x.get("name") == y.get("name") and are_same(x.get("arguments"), y.get("arguments"))


def _is_same_step(x: Step, y: Step) -> bool:
    results = (step.get("result") and as_parsed(step["result"]) for step in (x, y))
    said = [(step["kind"], step.get("text", "").split()) for step in (x, y)]
    return said[0] == said[1] and _is_same_call(x, y) and are_same(*results)


def _in_place_of(call: Step | None, own: Sequence[Step], other: Sequence[Step]) -> Step | None:
    """What the side that makes no more calls says instead, after as many of the user's messages."""
    assert call
    turn = sum(step["kind"] == "user" for step in _since_last_call(own[: call["number"] - 1]))
    said = None
    for step in _since_last_call(other):
        turn -= step["kind"] == "user"
        if step["kind"] == AGENT:
            said = step
            if turn <= 0:
                break
    return said


def _since_last_call(steps: Sequence[Step]) -> Sequence[Step]:
    return steps[max((step["number"] for step in steps if step["kind"] == CALL), default=0) :]
