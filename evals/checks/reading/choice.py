"""Reading which of several options a reply gives."""

import re
from collections.abc import Sequence

_NUMBER_GOES_ON = re.compile(r"[.,/]\d")
# A minus sign that is no hyphen, a decimal point that is no full stop, or more of the number.
_NUMBER_BEGAN = re.compile(r"(?:(?<![^\W_])[-\u2212]|(?<![^\W\d]|\.)\.|\d[,/])$")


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


def opening_option(reply: str, options: Sequence[str]) -> str | None:
    """The longest option that the reply opens with, as a word and after any punctuation."""
    found = (option for option in options if re.match(rf"\W*{re.escape(option)}(?!\w)", reply))
    return max(found, key=len, default=None)


def marked_answer(reply: str, marker: str) -> str | None:
    """The rest of the line after the last `marker`, such as "The answer is"."""
    found: list[str] = re.findall(rf"(?i){re.escape(marker)}[\s:*]*(.*)", reply)
    return found[-1].strip().rstrip(".*").strip() or None if found else None


def extracted(reply: str, pattern: str) -> str | None:
    """The pattern's last match, or that match's first group."""
    # A pattern such as `(.*)$` also matches the nothing at the end.
    if not (matches := [m for m in re.finditer(pattern, reply) if m[0] or any(m.groups())]):
        return None
    return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])
