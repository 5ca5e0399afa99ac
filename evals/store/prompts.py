"""A log holds each message of a conversation in one prompt, so that it grows only with the turns.

A call whose prompt starts as that of an earlier call of its sample has `continues`, and only the
rest of the messages. docs/formats.md describes it.
"""

from collections import deque
from collections.abc import Iterable, Iterator

from evals.core import InputError, SampleKey
from evals.store.events import Line, is_outcome, is_paid, key_of
from evals.util import jsonio

CONTINUES = "continues"
#: How many calls back a prompt may point. Several conversations may take turns in one sample.
_MOST_BACK = 32


class Prompts:
    """The latest prompts of each unfinished sample. It must be given every line, in order."""

    def __init__(self) -> None:
        self._latest: dict[SampleKey, deque[list[object]]] = {}
        self._first_lengths: dict[SampleKey, int] = {}

    def shortened(self, line: Line) -> Line:
        if (prompt := self._prompt_in(line)) is None:
            return line
        key = key_of(line)
        latest = self._latest.setdefault(key, deque(maxlen=_MOST_BACK))
        count, back, shared = 0, 0, []
        # Until a conversation has grown, its calls are as openai/evals logs them.
        if len(prompt) > self._first_lengths.setdefault(key, len(prompt)):
            for place, earlier in enumerate(latest, 1):
                if len(earlier) > count and (same := _shared(prompt[:-1], earlier)) > count:
                    count, back, shared = same, place, earlier[:same]
        # These are copies, since an eval may change its messages in place.
        latest.appendleft(shared + (rest := jsonio.plain(prompt[count:])))
        if not count:
            return line
        data = line["data"] | {"prompt": rest}
        return line | {"data": data, CONTINUES: {"back": back, "messages": count}}

    def whole(self, line: Line) -> Line:
        if (prompt := self._prompt_in(line)) is None:
            return line
        latest = self._latest.setdefault(key_of(line), deque(maxlen=_MOST_BACK))
        if start := line.pop(CONTINUES, None):
            try:
                prompt = latest[start["back"] - 1][: start["messages"]] + prompt
            except (LookupError, TypeError):
                problem = "continues a prompt that is not in its log"
                raise InputError(f"A call of {line['sample_id']} {problem}.") from None
            line["data"]["prompt"] = prompt
        latest.appendleft(prompt)
        return line

    def _prompt_in(self, line: Line) -> list[object] | None:
        if not is_paid(line):
            if is_outcome(line):
                self._latest.pop(key := key_of(line), None)
                self._first_lengths.pop(key, None)
            return None
        if not isinstance(prompt := line["data"].get("prompt"), list):
            prompt = jsonio.plain(prompt)
        return prompt if isinstance(prompt, list) else None


def _shared(a: list[object], b: list[object]) -> int:
    """How many messages the two start with alike."""
    if a[: len(b)] == b:
        return len(b)
    pairs = enumerate(zip(a, b, strict=False))
    return next((place for place, (x, y) in pairs if x != y), min(len(a), len(b)))


def with_whole_prompts(lines: Iterable[Line]) -> Iterator[Line]:
    return map(Prompts().whole, lines)
