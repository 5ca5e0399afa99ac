"""Where a Messages request asks for its prompt to be cached.

Writing to the cache costs a quarter more than plain input, and reading it about a tenth. So a mark
goes only where another request is likely to begin in the same way.
"""

from evals.core import JsonObject
from evals.prompt.size import tokens_in
from evals.util import jsonio

#: No model caches less.
_FEWEST_TOKENS = 512
_MOST_REMEMBERED = 10_000
_MARK = {"cache_control": {"type": "ephemeral"}}


class PromptCache:
    """Remembers how one model's requests began."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def marked(self, body: JsonObject) -> JsonObject:
        """A request that has marks of the user's gets no more, since the API takes only four."""
        tools, system, turns = body.get("tools", []), body.get("system", []), body["messages"]
        said = [block for turn in turns for block in turn["content"]]
        if not said or not isinstance(system, list):
            return body
        if any("cache_control" in block for block in (*tools, *system, *said)):
            return body
        body, last = {**body, "messages": list(turns)}, len(turns) - 1
        if self._recurs([tools, system]):
            place = "system" if system else "tools"
            body[place] = _with_mark(body[place])
        if any(block.get("type") == "tool_result" for block in turns[last]["content"]):
            # A tool loop that has begun is likely to go on.
            ends = [last] if tokens_in([tools, system, turns]) >= _FEWEST_TOKENS else []
        else:
            ends = [last - 1] if last and self._recurs([tools, system, turns[:last]]) else []
        for end in ends:
            body["messages"][end] = turns[end] | {"content": _with_mark(turns[end]["content"])}
        return body

    def _recurs(self, opening: list[object]) -> bool:
        if tokens_in(opening) < _FEWEST_TOKENS:
            return False
        if (digest := jsonio.digest(opening)) in self._seen:
            return True
        if len(self._seen) >= _MOST_REMEMBERED:
            self._seen.clear()
        self._seen.add(digest)
        return False


def _with_mark(blocks: list[JsonObject]) -> list[JsonObject]:
    return [*blocks[:-1], *(block | _MARK for block in blocks[-1:])]
