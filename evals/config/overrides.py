"""Reading and writing overrides, with Hydra's own grammar."""

import functools
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from evals.core import InputError, closest
from evals.core.subcommands import SUBCOMMANDS
from evals.util.quoting import command_line


def assignment(key: str, value: Any) -> str:
    """An override that gives `key` exactly this value."""
    return f"{key}={_element(value)}"


def sweep(key: str, values: Sequence[Any]) -> str:
    return f"{key}={','.join(map(_element, values))}"


def _element(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_element, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    try:
        plain = _parse(f"k={value}")
        if not plain.is_sweep_override() and plain.value() == value and "${" not in value:
            return value
    except HydraException:
        pass
    return QuotedString(value, Quote.single).with_quotes()


@functools.lru_cache(maxsize=4096)
def _parse(override: str) -> Override:
    return _parser().parse_overrides([override])[0]


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def parse(overrides: Sequence[str], context: Sequence[str] = ()) -> list[Override]:
    """`context` is the rest of the command, for showing it mended."""
    parsed = []
    for override in overrides:
        if "=" not in override and not override.startswith("~"):
            hint = closest(override, SUBCOMMANDS)
            raise InputError(f"'{override}' is neither a command nor KEY=VALUE.{hint}")
        try:
            parsed.append(_parse(override))
        except HydraException:
            key = override.partition("=")[0]
            if override.endswith(",") and any("=" not in word for word in overrides):
                raise InputError(
                    f"The value of {key} ends in a comma. Write a list with no space after its "
                    "commas, and put a text that has spaces in quotes."
                ) from None
            mended = with_quotes([*context, *overrides], override)
            raise InputError(
                f"Hydra cannot read the value of {key}. Commas, =, brackets, braces and non-ASCII "
                f"text need quotes inside the shell's:\n  {mended}"
            ) from None
    return parsed


def with_quotes(overrides: Sequence[str], culprit: str) -> str:
    """The command, with the culprit and any other unreadable value in Hydra's quotes."""

    def mended(override: str) -> str:
        key, equals, value = override.partition("=")
        try:
            _parse(override)
            if override != culprit:
                return override
        except HydraException:
            if not equals:
                return override
        if value.startswith("[") and value.endswith("]") and key in ("registry", "rivals"):
            return assignment(key, value[1:-1].split(","))
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"

    return command_line(map(mended, overrides))


def last_value(overrides: Sequence[Override], key: str) -> Any:
    given = [o for o in overrides if o.key_or_group == key and not o.is_delete()]
    if given and given[-1].is_sweep_override():
        raise InputError(f"{key} cannot be swept. For several folders, write {key}=[A,B].")
    return given[-1].value() if given else None
