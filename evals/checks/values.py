"""The values that a row gives its checks. Each may be one, or a list of them."""

from typing import Annotated

from pydantic import BeforeValidator

from evals.core import excerpt
from evals.data.samples import written


def one_or_more(value: object) -> list[object]:
    if value == []:
        raise ValueError("it should not be empty")
    return value if isinstance(value, list) else [value]


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        raise ValueError("it should be text; put a text that has a colon or brackets in quotes")
    if value is None:
        raise ValueError("if you mean the word null, put it in quotes")
    if value == "":
        raise ValueError("it should not be empty")
    return written(value)


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(one_or_more)]


def quoted(texts: list[str]) -> str:
    return ", ".join(f'"{excerpt(text, 60) or text}"' for text in texts)
