"""Whether an ideal stands whole in a reply, which is what `strict` asks."""

from __future__ import annotations

import re

from evals.core.spec import setting
from evals.elsuite.template import Grade, TemplateArgs

_NUMBER_GOES_ON = re.compile(r"[.,/]\d")
# A minus sign that is no hyphen, a decimal point that is no full stop, or more of the number.
_NUMBER_BEGAN = re.compile(r"(?:(?<![^\W_])[-\u2212]|(?<![^\W\d]|\.)\.|\d[,/])$")


class StrictArgs(TemplateArgs):
    strict: bool = setting(False, "The ideal must stand whole: `42` no longer passes for `4`.")


def starts_whole(reply: str, ideal: str) -> bool:
    reply, ideal = reply.strip(), ideal.strip()
    return reply.startswith(ideal) and _is_whole(reply, 0, ideal)


def contains_whole(reply: str, ideal: str) -> bool:
    reply, ideal = reply.strip(), ideal.strip()
    starts = (found.start() for found in re.finditer(f"(?={re.escape(ideal)})", reply))
    return any(_is_whole(reply, start, ideal) for start in starts)


def _is_whole(reply: str, start: int, ideal: str) -> bool:
    if not ideal:
        return not reply
    before, after = reply[max(0, start - 2) : start], reply[start + len(ideal) :][:2]
    return not (
        (ideal[0].isalnum() and before[-1:].isalnum())
        or (ideal[-1].isalnum() and after[:1].isalnum())
        or (ideal[0].isdigit() and _NUMBER_BEGAN.search(before))
        or (ideal[-1].isdigit() and _NUMBER_GOES_ON.match(after))
    )


def graded(loosely: str | None, strictly: str | None, strict: bool) -> Grade:
    """From the ideal that each rule picks, if any."""
    if strict:
        return Grade(strictly is not None, strictly)
    return Grade(loosely is not None, loosely, loose=strictly is None)


def grade_start(reply: str, ideals: list[str], strict: bool) -> Grade:
    loosely = next((ideal for ideal in ideals if reply.startswith(ideal)), None)
    strictly = next((ideal for ideal in ideals if starts_whole(reply, ideal)), None)
    return graded(loosely, strictly, strict)
