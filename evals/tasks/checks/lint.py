"""Ways of writing a check that would be taken for something else, and so let any reply pass."""

import difflib
import functools
import re
from collections.abc import Collection, Iterable, Sequence

from evals.checks.base import NUMBER
from evals.checks.state import StateAtPaths
from evals.core import BadPart, Warn, excerpt
from evals.data.files import active_files
from evals.data.samples import Row, is_blank, written
from evals.data.tables import column_key
from evals.tasks.checks.entries import GRADED_ROW_OPTIONS
from evals.tasks.checks.kinds import COLUMN_KINDS, options_of
from evals.tasks.checks.named import NamedCheck
from evals.tasks.checks.terms import ABOUT_NUMBERS

#: A field that is nearly one of these is hardly meant as data. One near `match` or `number` may be.
_UNMISTAKABLE = (
    *("checks", "contains", "contains_any", "not_contains", "regex"),
    *("tools_called", "tools_not_called", "max_seconds", "max_cost"),
)
_PROMPTFOO = {"assert": "checks", "__expected": "checks", "llm-rubric": "rubric"}
_ANSWER_FIELD = re.compile(
    r"answer|(expected|ideal|correct|reference)(_?(answer|output|reply|response|result))?"
)
_PLACEHOLDER = re.compile(r"\{ ?(\w+) ?\}")


def review_fields(sample: Row, data_fields: Collection[str], warn: Warn) -> None:
    where = getattr(sample, "where", "A sample")
    for name in (name for name in sample if name not in data_fields):
        meant, is_sure = _likely_meant(name)
        if is_sure:
            raise BadPart(
                f"unknown check {name}. Did you mean {meant}? If it is data, rename it.", (name,)
            )
        if meant:
            warn(
                f"{where}: '{name}' is not the name of a check, so it is ignored. Did you mean "
                f"{meant}?",
                f"field {name}",
            )
    for kind in "contains_any", "not_contains":
        cell = sample[kind].strip() if isinstance(sample.get(kind), str) else ""
        if re.search("[,;|\n]", cell) and not cell.startswith("["):
            warn(
                f"{where}: {kind} looks for {excerpt(cell, 40)!r} as one text. "
                'For several, write ["a", "b"].',
                f"list in {kind}",
            )


def review_placeholders(row: Row, entries: Iterable[object], warn: Warn) -> None:
    """Only a rubric has them."""
    where = getattr(row, "where", "A sample")
    parts = [part for entry in entries if isinstance(entry, dict) for part in entry.items()]
    for kind, value in ("input", row.get("input")), *parts:
        for name in _PLACEHOLDER.findall(written(value)):
            if kind != "rubric" and name in row:
                problem = f"{kind} takes {{{name}}} as text. Only a rubric can name a field."
                warn(f"{where}: {problem}", f"placeholder in {kind}")


def review_options(sample: Row, checks: Sequence[NamedCheck], data_fields: Collection[str]) -> None:
    """A column such as `min` is for the row's own checks, and not for those of the config."""
    measuring = [check for check in checks if NUMBER in check.check.scales]
    for name in GRADED_ROW_OPTIONS if measuring else ():
        if name in data_fields or is_blank(sample.get(name)):
            continue
        takers = [c for c in measuring if name in (*ABOUT_NUMBERS, *options_of(type(c.check)))]
        is_taken = any(
            getattr(part, name, None) is not None for c in takers for part in (c.terms, c.check)
        )
        if takers and not (is_taken or any(check.may_read(name) for check in checks)):
            raise BadPart(
                f"{name} is only for the row's own checks. Give it to {takers[0].name} in the "
                "config, or make that check a column. If it is data, rename it.",
                (name,),
            )


def review_answers(
    sample: Row, checks: Sequence[NamedCheck], data_fields: Collection[str], warn: Warn
) -> None:
    """A column of right answers looks like a test, but is none unless a check reads it."""
    for name, value in sample.items():
        key = column_key(name)
        is_data = (
            getattr(sample, "has_logged_ideal", False) if key == "ideal" else key in data_fields
        )
        if is_data or is_blank(value) or not _ANSWER_FIELD.fullmatch(key):
            continue
        if any(check.may_read(key) for check in checks):
            continue
        problem = (
            f"no check reads '{name}', so replies are not compared with it. To compare them, "
            "rename it to contains or equals."
        )
        # Nearly any reply would pass. A run that has begun must still be able to end.
        if all(check.is_prohibition for check in checks) and not active_files().is_resumed:
            raise BadPart(f"{problem} If it is data, give it another name.", (name,))
        warn(f"{getattr(sample, 'where', 'A sample')}: {problem}", f"field {key}")


def review_state_field(sample: Row, checks: Sequence[NamedCheck]) -> None:
    """It may be the state to start from, or the one to end in."""
    is_checked = any(isinstance(c.check, StateAtPaths) or c.may_read("state") for c in checks)
    if not (is_checked or is_blank(sample.get("state"))):
        raise BadPart(
            "'state' may be a check or data. For a check, put it under `checks` or add "
            "eval.args.fields.state=state. If it is data, rename it.",
            ("state",),
        )


@functools.lru_cache(maxsize=1024)
def _likely_meant(field: str) -> tuple[str | None, bool]:
    """The check or the field that it resembles, and whether that is beyond doubt."""
    key, known = column_key(field), [*COLUMN_KINDS, "checks", "turns"]
    if key in known:
        return None, False
    if key in _PROMPTFOO:
        return _PROMPTFOO[key], True
    for names, cutoff in (_UNMISTAKABLE, 0.85), (known, 0.78):
        if close := difflib.get_close_matches(key, names, n=1, cutoff=cutoff):
            return close[0], names is _UNMISTAKABLE
    return None, False
