"""What a judge is told about the form of its verdict."""

from collections.abc import Sequence

from evals.core.spec import EvalType

_INSTRUCTIONS: dict[EvalType, str] = {
    "classify": "Reply with exactly one of {choices}, without the quotes, and write nothing else.",
    "classify_cot": (
        "On the first line write exactly one of {choices}, without the quotes and with nothing "
        "else. Give your reasons on the lines after it."
    ),
    "cot_classify": (
        "Think it through in writing first. Then finish with a line that holds exactly one of "
        "{choices}, without the quotes and with nothing else."
    ),
    "cot_classify_jp": (
        "まず、判断の根拠を順を追って書いてください。そのうえで、最後の行には {choices} "
        "のうち一つだけを、引用符やほかの語句を付けずに書いてください。"
    ),
}

_ONCE_MORE = (
    "Which is your verdict? Reply with exactly one of {choices}, without the quotes, and write "
    "nothing else."
)


def instruction(eval_type: EvalType, choices: Sequence[str]) -> str:
    return _INSTRUCTIONS[eval_type].format(choices=_quoted(choices))


def once_more(choices: Sequence[str]) -> str:
    return _ONCE_MORE.format(choices=_quoted(choices))


def _quoted(choices: Sequence[str]) -> str:
    return ", ".join(f'"{choice}"' for choice in choices)
