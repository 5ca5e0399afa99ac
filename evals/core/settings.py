"""A section of the config as a frozen schema, and what is said when values do not fit it."""

import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
)

from evals.core.errors import InputError, closest, excerpt


class Settings(BaseModel):
    """A frozen section of the config, which refuses an unknown key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


def validated_pattern(pattern: str | None) -> str | None:
    if pattern is not None:
        import regex

        try:
            regex.compile(pattern)
        except (regex.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
    return pattern


Pattern = Annotated[str, AfterValidator(validated_pattern)]


def class_setting(default: Any, description: str) -> Any:
    names = AliasChoices("class", "_target_")
    return setting(default, description, validation_alias=names, serialization_alias="class")


S = TypeVar("S", bound=BaseModel)


def validated(schema: type[S], values: Mapping[str, Any], where: str = "") -> S:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(schema, error, where)) from None


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The schemas inside an annotation such as `list[ModelSpec]` or `Prices | None`."""
    for candidate in annotation, *typing.get_args(annotation):
        is_class = not typing.get_args(candidate) and isinstance(candidate, type)
        if is_class and issubclass(candidate, BaseModel):
            yield candidate


def _explain(schema: type[BaseModel], error: ValidationError, where: str) -> str:
    # A mistyped key also leaves the right one missing; the typo is the news.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [where] if where else []
    for part in problem["loc"]:
        path.append(str(part))
        field = schema.model_fields.get(str(part))
        if field and (inner := next(sections(field.annotation), None)):
            schema = inner
        elif isinstance(part, str):
            break
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        known = [name.rstrip("_") for name in schema.model_fields]
        return f"Unknown key {key}.{closest(path[-1], known) or ' Known: ' + ', '.join(known)}"
    if problem["type"] == "missing":
        return f"{key} is needed."
    alternatives = [p["msg"] for p in error.errors() if p["loc"][:-1] == problem["loc"][:-1]]
    is_union = len(problem["loc"]) > len(path) - bool(where)
    reason = ", or ".join(alternatives) if is_union else problem["msg"]
    reason = reason.removeprefix("Value error, ").replace("Input should", "it should")
    is_retyped = problem["type"] == "string_type" and isinstance(problem["input"], bool)
    hint = " If you wrote a word such as Yes or No, quote it." if is_retyped else ""
    return f"{key}={excerpt(problem['input'], 60)} is not valid: {reason}.{hint}"
