"""Splitting the overrides that `evals.run` gets as one string, which may hold any path."""

import re

#: A quote inside a word, as in O'Brien, is part of it. A backslash is never an escape.
_QUOTED = r"""(?<![\w/\\])(?:'([^']*)'|"([^"]*)")"""
_WORD = re.compile(rf"(\s*)((?:{_QUOTED}|\S)+)")
_STARTS_AN_OVERRIDE = re.compile(r"\+*[A-Za-z_][\w.@/]*=|~[A-Za-z_][\w.@/]*(=|$)|--?[a-z][a-z-]*$")
#: Any text would pass for a model's id.
_TAKES_SPACES = re.compile(r"(?!(model|judge)=)[^=]+=")


def split_overrides(text: str) -> list[str]:
    """A word that is no override of its own goes on with the value before it."""
    overrides: list[str] = []
    is_closed = False
    for found in _WORD.finditer(text):
        word = re.sub(_QUOTED, lambda quoted: quoted[1] or quoted[2] or "", found[2])
        is_own = _STARTS_AN_OVERRIDE.match(word)
        if overrides and not (is_own or is_closed) and _TAKES_SPACES.match(overrides[-1]):
            overrides[-1] += found[1] + word
        else:
            overrides.append(word)
        is_closed = found[2][-1] in "'\"" and word != found[2]
    return overrides
