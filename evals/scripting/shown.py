"""A result that is a dict to a program, and reads as the command's output to a person."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import yaml.representer

from evals.analysis.formats.blocks import Block, as_html, as_text
from evals.core import InputError

P = ParamSpec("P")
T = TypeVar("T")


class Shown(dict[str, Any]):
    """Prints its `_blocks`, as text in a terminal and as HTML in a notebook."""

    def __init_subclass__(cls) -> None:
        # PyYAML goes by the exact type, and a program may dump what `evals.run` returns.
        for representer in yaml.representer.SafeRepresenter, yaml.representer.Representer:
            representer.add_representer(cls, yaml.representer.SafeRepresenter.represent_dict)

    def _blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        # These classes keep a notebook from reading what lies between two dollar signs as TeX.
        parts = "".join(map(as_html, self._blocks()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


def without_our_frames(function: Callable[P, T]) -> Callable[P, T]:
    """Bad input is the caller's to correct, and pytest would print our source above its message."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return function(*args, **kwargs)
        except InputError as error:
            raise error.with_traceback(None) from error.__cause__

    return call
