"""Taking a reply's decoration off."""

import re
import unicodedata

from evals.checks.reading.normal import SIGNS

_FENCE = r"(?:`{3,}+|~{3,}+)"
_FENCE_LINE = re.compile(rf"(?m)^[ \t]*+{_FENCE}(?:[A-Za-z][\w+#.-]*+)?[ \t]*+(?:\r?\n|\Z)")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3}+)([^`]++)\1")
# What stands before and after the marks tells them from those of 2*3*4, x_{1} and snake_case.
_STARS = re.compile(r"(?<![A-Za-z\d*\\)])(\*{1,3}+)(?!\s)([^*]++)(?<!\s)\1(?!\d)")
_UNDERSCORES = re.compile(
    r"(?<![\w\\})])(_{1,3}+)(?!\s)((?:[^_]|(?<=\w)_(?=[^\W_]))++)(?<!\s)\1(?!\w)"
)

_VARIANTS: dict[int, str] = {
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # The full-width forms.
    **{ord(mark): f"{plain} " for mark, plain in zip("，、。！？", ",,.!?", strict=True)},
    **dict(zip(map(ord, "【】「」"), '[]""', strict=True)),
}

_LATEX_TEXT = re.compile(r"\\(?:text|textbf|textit|textrm|mathrm|mathbf|mbox) ?\{([^{}]*+)\}")
_LATEX_LABEL = re.compile(r"\\text(?:bf)? ?\{([^{}:]*+(?:: ?|(?=\} ?:)))\}")
_LIST_ITEM = re.compile(r"(?m)^(#### )?\(?([0-9]{1,2})[.)] (?=\S)")
_TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"~~[^~\n]++~~", ""),
        (r"(?<![A-Za-z\d)*])\*{2,}+|(?<!\*)\*{2,}+(?![\d(])", ""),
        (r"</?(?:b|i|u|em|strong|code|p|br ?/?)>", ""),
        (r"(?<!\\)\\[()\[\]]", "$"),
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
        # Four hashes may mark an answer, so they stay.
        (r"(?m)^(?:> ?|[-*•] |(?!#### )#{1,6} )++", ""),
        (r"\n{3,}", "\n\n"),
    )
]


def unwrapped(text: str) -> str:
    """Without code fences, emphasis or white space round it."""
    text = _CODE_SPAN.sub(r"\2", _FENCE_LINE.sub("", text))
    for marks in _STARS, _UNDERSCORES, _STARS:  # One may hold the other.
        text = marks.sub(r"\2", text)
    return text.strip()


def unwrapped_json(text: str) -> str:
    """The one fenced block, if there is one. Marks inside the value are a part of it."""
    parts = _FENCE_LINE.split(text.strip().strip("*_"))
    body = (parts[1] if len(parts) in (2, 3) and parts[1].strip() else text).strip()
    return body.strip("*_`").removeprefix("json").strip() if body.strip("*_`") != body else body


def plain(text: str, *, keep_latex: bool = False) -> str:
    """As the readers take it: no Markdown, single spaces, and one form of each sign."""
    text = unicodedata.normalize("NFC", "\n".join(text.splitlines()))
    text = unwrapped(text.translate(_VARIANTS).translate(SIGNS))
    text = (_LATEX_LABEL if keep_latex else _LATEX_TEXT).sub(r" \1", text)
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    return _without_numbering(text).strip()


def _without_numbering(text: str) -> str:
    """The numbers of a list that goes 1, 2, 3 are no answers."""
    items = list(_LIST_ITEM.finditer(text))
    numbers = [int(item[2]) for item in items]
    parts, end = [], 0
    for place, item in enumerate(items):
        near = numbers[max(0, place - 1) : place + 2]
        if item[1] or numbers[place] - 1 in near or numbers[place] + 1 in near:
            parts.append(text[end : item.start()])
            end = item.end()
    return "".join([*parts, text[end:]])


def in_bold(text: str) -> list[str]:
    return [found[2] for found in _STARS.finditer(text) if len(found[1]) > 1]
