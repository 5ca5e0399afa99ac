from __future__ import annotations

from typing import Any, ClassVar

from evals.checks.reading.json_values import parse_json
from evals.core.errors import InputError, excerpt
from evals.core.spec import setting
from evals.elsuite.template import Grade, Sample, Template, TemplateArgs


class JsonValidatorArgs(TemplateArgs):
    from_files = (*TemplateArgs.from_files, "schema")

    schema_: dict[str, Any] | str | None = setting(
        None,
        "A JSON Schema that the reply must meet: a mapping, JSON text or a file.",
        alias="schema",
    )


class JsonValidator(Template):
    """The reply parses as JSON, and meets the schema if there is one."""

    Args = JsonValidatorArgs
    request_defaults: ClassVar[dict[str, Any]] = {"temperature": 0.0}
    reports_bootstrap_std = True
    graded_fields = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._validator = None if self.args.schema_ is None else _validator(self.args.schema_)

    def grade(self, sample: Sample, answer: str) -> Grade:
        try:
            value = parse_json(answer)
        except ValueError:
            return Grade(False)
        problem = next(self._validator.iter_errors(value), None) if self._validator else None
        return Grade(
            problem is None, problem and f"{problem.json_path}: {excerpt(problem.message)}"
        )


def _validator(schema: dict[str, Any] | str) -> Any:
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema
    from jsonschema_specifications import REGISTRY

    try:
        schema = parse_json(schema) if isinstance(schema, str) else schema
        validator = jsonschema.validators.validator_for(schema)
        validator.check_schema(schema)
        root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        _follow_references(root, REGISTRY.resolver_with_root(root))
    except referencing.exceptions.Unresolvable as error:
        raise InputError(f"eval.args.schema has a $ref that leads nowhere: {error.ref}") from error
    except (ValueError, TypeError, jsonschema.SchemaError) as error:
        reason = excerpt(getattr(error, "message", error))
        raise InputError(f"eval.args.schema is not a JSON Schema: {reason}") from error
    # With an empty registry, a $ref never makes it fetch a URL.
    return validator(schema, registry=referencing.Registry())


def _follow_references(resource: Any, resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for part in resource.subresources():
        _follow_references(part, resolver.in_subresource(part))
