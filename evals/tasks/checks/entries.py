"""From an entry such as `{contains: [a, b], name: c}` to a check."""

import contextlib
import functools
import re
from collections.abc import Callable
from pathlib import Path

from evals.checks.base import Check
from evals.checks.classify import Judge
from evals.checks.command import CommandSucceeds, RunsCommands
from evals.checks.equals import Equals
from evals.checks.json_validator import JsonAtPaths
from evals.checks.python import OwnFunction
from evals.checks.rubric import MeetsRubric
from evals.checks.values import Text
from evals.core import InputError, JsonObject, closest, excerpt
from evals.core.settings import Settings, validated
from evals.data.cells import as_number
from evals.data.rows import parse_as_written, spelled
from evals.data.samples import Row, is_blank, written
from evals.sandbox import Sandbox
from evals.tasks.checks.kinds import CODE, KINDS, PYTHON, options_of
from evals.tasks.checks.named import NO_VALUE, NamedCheck, as_options
from evals.util.user_code import Functions, load_function

#: The options that a sheet can give in a column, for each check of the row that takes them.
ROW_OPTIONS = (
    *("ignore_case", "ignore_final_stop", "strict", "unwrap"),
    *("tolerance", "relative_tolerance"),
)


class _Common(Settings):
    """What any entry may have besides its check."""

    name: Text | None = None
    unwrap: bool | None = None


class CheckMaker:
    """Makes the checks of a run."""

    def __init__(
        self,
        judge: Judge | None,
        functions: Functions,
        sandbox: Callable[[], Sandbox],
        commands: RunsCommands | None,
        *,
        unwrap: bool,
        is_preview: bool,
    ) -> None:
        """`sandbox` is called only if a check runs code."""
        self._judge, self._functions, self._sandbox = judge, functions, sandbox
        self._commands, self._unwrap, self._is_preview = commands, unwrap, is_preview
        # Some start processes or compile a schema, so rows that are alike share one.
        self._shared = functools.lru_cache(maxsize=1024)(self._built)

    def from_config(self, entry: object) -> list[NamedCheck]:
        return [self._named(*each) for each in _parts(entry)]

    def from_row(self, entry: object, row: Row) -> list[NamedCheck]:
        checks = []
        for kind, value, options in _parts(entry):
            if kind == PYTHON:
                raise InputError(
                    "a data file cannot name code. A python check belongs in the config, as "
                    "eval.args.checks=[{python:module:function}], or in "
                    "evals.run(checks=[function])."
                )
            given = (name for name in ROW_OPTIONS if not is_blank(row.get(name)))
            of_row = {name: as_number(row[name]) for name in given if name in options_of(kind)}
            checks.append(self._named(kind, value, of_row | options))
        return checks

    def _named(self, kind: str, value: object, options: JsonObject) -> NamedCheck:
        check_class, known, ideal = KINDS[kind], [*options_of(kind), "name"], NO_VALUE
        if unknown := next((key for key in options if key not in known), None):
            hint = closest(unknown, [*known, *KINDS]) or f" It takes: {', '.join(known)}."
            raise InputError(f"{kind} has no option {unknown}.{hint}")
        fields = {key: option for key, option in options.items() if key not in _Common.model_fields}
        common = validated(_Common, {k: v for k, v in options.items() if k not in fields}, kind)
        if value is None:
            raise InputError(f"{kind} is null. If you mean the word, put it in quotes.")
        if "ideal" in check_class.needs:
            if (ideal := value) == "" and check_class is not Equals:
                raise InputError(f"{kind} has an empty value.")
        elif check_class is JsonAtPaths:
            fields |= _json_options(kind, value)
        elif kind == CODE:
            fields |= {} if value is NO_VALUE or value is True else {"value": value}
        elif value is NO_VALUE:
            raise InputError(f"{kind} needs a value, as in {{{kind}: ...}}.")
        else:
            fields["value"] = value
        name = re.split("[:. ]", str(value).rstrip(">"))[-1] if kind == PYTHON else kind
        unwrap = self._unwrap if common.unwrap is None else common.unwrap
        return NamedCheck(common.name or name, self._shared(kind, spelled(fields)), ideal, unwrap)

    def _built(self, kind: str, spelled_fields: str) -> Check:
        fields = parse_as_written(spelled_fields)
        if kind == PYTHON:
            label = written(fields["value"])
            with contextlib.chdir(Path()):  # Its module must not move the run to other data.
                return OwnFunction(function=load_function(label, self._functions), label=label)
        if KINDS[kind] is MeetsRubric:
            if self._judge is None:
                raise InputError("a rubric needs a judge: add judge=MODEL.")
            fields |= {"judge": self._judge, "is_preview": self._is_preview}
        if KINDS[kind] is CommandSucceeds:
            if self._commands is None:
                raise InputError("a command needs a folder to run in: add environment=shell.")
            fields["run_command"] = self._commands
        if kind == CODE:
            fields["run_program"] = self._sandbox()
        try:
            return validated(KINDS[kind], fields, kind)
        except InputError as error:
            raise InputError(as_options(str(error)).replace(f"{kind}.value", kind, 1)) from None


def _parts(entry: object) -> list[tuple[str, object, JsonObject]]:
    """The kind, the value and the options of each check in an entry."""
    entry = {entry: NO_VALUE} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or not entry:
        shown = excerpt(written(entry), 60)
        raise InputError(f"a check is written like {{contains: text}}, not as {shown}.")
    kinds = [key for key in entry if key in KINDS]
    options = {str(key): value for key, value in entry.items() if key not in KINDS}
    if not kinds:
        raise InputError(_unknown(options))
    if kinds[1:] and options:
        raise InputError(
            f"it is not clear whether {next(iter(options))} is meant for "
            f"{' or '.join(kinds)}. Make each check an item of its own."
        )
    return [(kind, entry[kind], options) for kind in kinds]


def _json_options(kind: str, value: object) -> JsonObject:
    if value is NO_VALUE or written(value).lower() in ("true", "yes", "valid", "1", "x"):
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
