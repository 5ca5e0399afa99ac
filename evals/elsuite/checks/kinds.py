"""The checks that a row or the config can name, and how an entry becomes one."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from evals.checks.base import Check
from evals.checks.bleu import Bleu
from evals.checks.called_tools import ToolsCalled, ToolsNotCalled
from evals.checks.contains import Contains
from evals.checks.equals import Equals
from evals.checks.fuzzy import Fuzzy
from evals.checks.json_at_paths import JsonAtPaths
from evals.checks.matches_pattern import MatchesPattern
from evals.checks.meets_rubric import MeetsRubric
from evals.checks.near_number import NearNumber
from evals.checks.own_function import OwnFunction
from evals.checks.right_option import RightOption
from evals.checks.same_calls import SameCalls
from evals.checks.same_json import SameJson
from evals.checks.same_math import SameMath
from evals.checks.starts_with import StartsWith
from evals.checks.substrings import ContainsAll, ContainsAny, ContainsNone
from evals.checks.text import TextCheck
from evals.checks.values import quoted
from evals.checks.within_limit import MaxCost, MaxSeconds
from evals.core import Chat, InputError, JsonObject, Reply, Score, Warn, closest, excerpt
from evals.core.spec import Settings, validated
from evals.data.rows import spelled
from evals.data.samples import Row, is_blank, written
from evals.util.user_code import Functions, load_function

PYTHON = "python"
KINDS: dict[str, type[Check]] = {
    "equals": Equals,
    "contains": ContainsAll,
    "contains_any": ContainsAny,
    "not_contains": ContainsNone,
    "regex": MatchesPattern,
    "json": JsonAtPaths,
    "number": NearNumber,
    "tools_called": ToolsCalled,
    "tools_not_called": ToolsNotCalled,
    "max_seconds": MaxSeconds,
    "max_cost": MaxCost,
    "rubric": MeetsRubric,
    PYTHON: OwnFunction,
    # These go by the names of their templates.
    "match": StartsWith,
    "includes": Contains,
    "fuzzy_match": Fuzzy,
    "exact": Equals,
    "numeric": NearNumber,
    "math": SameMath,
    "json_match": SameJson,
    "json_validator": JsonAtPaths,
    "multiple_choice": RightOption,
    "tool_call": SameCalls,
    "translate": Bleu,
}

#: The value of a check that is given by its name alone.
_NO_VALUE = object()
#: The fields of a check that no entry may set.
_OURS = {"value", "judge", "is_preview", "function", "label"}


class _Common(Settings):
    """What any entry may have besides its check."""

    name: str | None = None
    unwrap: bool | None = None


@dataclass(frozen=True)
class NamedCheck:
    """A check as an entry has set it up."""

    name: str
    check: Check
    #: For a template's check, what stands in for the row's `ideal`.
    ideal: object = _NO_VALUE
    unwrap: bool = False

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        seen = self._as_seen(sample)
        if "ideal" in self.check.needs and is_blank(seen.get("ideal")) and self.ideal is _NO_VALUE:
            raise InputError(f"{self.name} has no value, and the row has no ideal.")
        self.check.validate_sample(seen, lambda text, topic=None: warn(_as_options(text), topic))
        if isinstance(self.check, RightOption):
            for ideal in self.check.ideals(seen):
                if not re.fullmatch("[A-Z]", ideal):
                    raise InputError(f"{self.name} takes a capital letter, not {excerpt(ideal)}.")

    def __call__(self, sample: Row, reply: Reply) -> Score:
        seen = self._as_seen(sample)
        if self.unwrap:
            reply = replace(reply, texts=[self.check.unwrapped(seen, reply.text)])
        score = self.check(seen, reply)
        score.reason = score.reason and _as_options(score.reason)
        score.doubts = tuple(d._replace(cure=d.cure and _as_options(d.cure)) for d in score.doubts)
        if not score.correct and self.ideal is not _NO_VALUE and score.value is not None:
            ideals = self.ideal if isinstance(self.ideal, list) else [self.ideal]
            if isinstance(self.check, TextCheck):
                wanted, is_plain = (
                    quoted(list(map(written, ideals))),
                    score.reason == self.check.miss,
                )
            else:
                wanted, is_plain = excerpt(written(self.ideal), 80), False
            score.reason = f"Expected {wanted}." + f" {score.reason}" * (not is_plain)
        return score

    def _as_seen(self, sample: Row) -> Row:
        if "ideal" not in self.check.needs:
            return sample
        seen = {**sample, "ideal": self.ideal} if self.ideal is not _NO_VALUE else dict(sample)
        if not isinstance(seen.get("choices"), list):
            seen.pop("choices", None)
        if isinstance(self.check, SameCalls) and is_blank(seen.get("tools")):
            # An application has its own tools, so the row need not describe any.
            seen["tools"] = [{"name": c["name"]} for c in self.check.expected(seen)] or [
                {"name": "_"}
            ]
        return seen


def _as_options(text: str) -> str:
    """What a template takes in `eval.args`, a check takes beside its name."""
    return re.sub(r"eval\.args\.(\w+)(=?)", lambda key: key[1] + ": " * len(key[2]), text)


class CheckMaker:
    """Turns entries such as `{contains: [a, b], name: c}` into checks."""

    def __init__(
        self,
        judge: Callable[[Chat], Reply] | None,
        functions: Functions,
        *,
        unwrap: bool,
        is_preview: bool,
    ) -> None:
        self._judge, self._functions = judge, functions
        self._unwrap, self._is_preview = unwrap, is_preview
        # Some start processes or compile a schema, so rows that are alike share one.
        self._shared = functools.lru_cache(maxsize=1024)(self._built)

    def __call__(self, entry: object, *, may_name_code: bool) -> Iterator[NamedCheck]:
        entry = {entry: _NO_VALUE} if isinstance(entry, str) else entry
        if not isinstance(entry, dict) or not entry:
            shown = excerpt(written(entry), 60)
            raise InputError(f"a check is written like {{contains: text}}, not as {shown}.")
        kinds = [key for key in entry if key in KINDS]
        options = {key: value for key, value in entry.items() if key not in KINDS}
        if PYTHON in kinds and not may_name_code:
            raise InputError(
                "a data file cannot name code. A python check belongs in the config, as "
                "eval.args.checks=[{python:module:function}], or in evals.run(checks=[function])."
            )
        if not kinds:
            raise InputError(_unknown(entry))
        if kinds[1:] and options:
            raise InputError(
                f"it is not clear whether {next(iter(options))} is meant for "
                f"{' or '.join(kinds)}. Make each check an item of its own."
            )
        return (self._named(kind, entry[kind], options) for kind in kinds)

    def _named(self, kind: str, value: object, options: JsonObject) -> NamedCheck:
        check_class, name, ideal = KINDS[kind], kind, _NO_VALUE
        own = [field.alias or key for key, field in check_class.model_fields.items()]
        known = [*(key for key in own if key not in _OURS), *_Common.model_fields]
        for key in (key for key in options if key not in known):
            hint = closest(key, [*known, *KINDS]) or f" It takes: {', '.join(known)}."
            raise InputError(f"{kind} has no option {key}.{hint}")
        given = {key: option for key, option in options.items() if key not in _Common.model_fields}
        common = validated(_Common, {k: v for k, v in options.items() if k not in given}, kind)
        if "ideal" in check_class.needs:
            if value == "" and check_class is not Equals:
                raise InputError(f"{kind} has an empty value.")
            ideal = "null" if value is None else value
        elif check_class is JsonAtPaths:
            given |= _json_options(kind, value)
        elif value is _NO_VALUE:
            raise InputError(f"{kind} needs a value, as in {{{kind}: ...}}.")
        else:
            given["value"] = value
            name = (
                re.split("[:.]", str(value).strip("<>"))[-1].strip("<>") if kind == PYTHON else name
            )
        unwrap = self._unwrap if common.unwrap is None else common.unwrap
        return NamedCheck(common.name or name, self._shared(kind, _Given(given)), ideal, unwrap)

    def _built(self, kind: str, given: "_Given") -> Check:
        fields = dict(given)
        if kind == PYTHON:
            label = written(fields["value"])
            return OwnFunction(function=load_function(label, self._functions), label=label)
        if KINDS[kind] is MeetsRubric:
            if self._judge is None:
                raise InputError("a rubric needs a judge: add judge=MODEL.")
            fields |= {"judge": self._judge, "is_preview": self._is_preview}
        try:
            return validated(KINDS[kind], fields, kind)
        except InputError as error:
            raise InputError(_as_options(str(error)).replace(f"{kind}.value", kind, 1)) from None


class _Given(JsonObject):
    """A check's fields as a key. 3.10 and 3.1 are two keys, as are 1 and true."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(spelled(self))

    def __eq__(self, other: object) -> bool:
        return spelled(self) == spelled(other)


def _json_options(kind: str, value: object) -> JsonObject:
    if value is _NO_VALUE or written(value).lower() in ("true", "yes", "valid", "1", "x"):
        return {}
    if isinstance(value, dict) and value and value.keys() <= {"schema", "paths"}:
        return value
    raise InputError(
        f"{kind} takes true, {{schema: SCHEMA}} or {{paths: {{PATH: VALUE}}}}, "
        f"not {excerpt(written(value), 60)}."
    )


def _unknown(entry: JsonObject) -> str:
    if "type" in entry:
        return "a check is written like {contains: text}, with no `type` and `value`."
    key = next((key for key in entry if key not in _Common.model_fields), None)
    hint = closest(str(key), KINDS) or f" Known: {', '.join(KINDS)}."
    return f"unknown check {excerpt(key, 60)}.{hint}" if key else f"it names no check.{hint}"
