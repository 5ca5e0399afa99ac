"""From composed settings to a RunSpec that needs no registry, alias or prompt file again."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evals.config.composer import Composer
from evals.core.errors import InputError, closest
from evals.core.spec import CommonArgs, EvalSpec, Provenance, RunSpec, validated
from evals.models.backends.http.backend import default_base_url
from evals.models.keys import keep_key_at_home
from evals.store.events import new_run_id
from evals.util import redaction
from evals.util.classes import load_class, parameters

_LOOKS_LIKE_A_FILE = re.compile(r"\S+\.(txt|md|json|j2|jinja2?|prompt|tmpl)")
#: What the runner gives to every eval.
RUNNER_ARGS = ("completion_fns", "eval_registry_path", "seed", "name", "registry")


def freeze(values: dict[str, Any], composer: Composer, provenance: Provenance) -> RunSpec:
    library = composer.library
    values = {
        key: value
        for key, value in values.items()
        if value is not None or key in RunSpec.model_fields
    }
    for key in values.keys() & {"run_id", "provenance"}:
        raise InputError(f"{key} is set by the run itself.")
    values["registry"] = [str(folder.path) for folder in library.private[1:]]
    values["catalog"] = values.get("catalog") and str(library.catalog.path)
    eval_spec = validated(EvalSpec, values.get("eval") or {}, "eval")
    if "." not in eval_spec.name:
        raise InputError(f"eval.name={eval_spec.name} needs the form base.split.version.")
    extend_import_path([*values["registry"], str(library.private[0].path)], provenance.config_dirs)
    args = _with_rubric(values, eval_spec, composer)
    values["eval"] = {**values["eval"], "args": _complete_args(eval_spec, args, composer)}
    _complete_models(values, composer)
    identity = {"run_id": new_run_id(), "provenance": provenance}
    return validated(RunSpec, redaction.conceal(values) | identity)


def extend_import_path(registries: Iterable[str], config_dirs: Iterable[str]) -> None:
    """Users' classes live beside their YAML. These go last, so that they hide no package."""
    folders = [Path(folder) for folder in (*registries, *config_dirs)]
    beside = [folder.parent for folder in folders if folder.name != ".evals"]
    for folder in map(str, [Path.cwd(), *folders, *beside]):
        if folder not in sys.path:
            sys.path.append(folder)


def _with_rubric(values: dict[str, Any], spec: EvalSpec, composer: Composer) -> dict[str, Any]:
    rubric, named = values.get("modelgraded") or {}, spec.args.get("modelgraded_spec")
    if "name" not in rubric and named:
        near = composer.library.folder_at(spec.registry)
        try:
            rubric = composer.section("modelgraded", str(named), near) | rubric
        except InputError as error:
            raise InputError(f"{spec.name}: {error}") from None
    values["modelgraded"] = {"name": "custom", **rubric} if rubric else None
    takes_rubric = "modelgraded_spec" in arg_names(load_class(spec.class_)) or named
    if rubric and not takes_rubric:
        raise InputError(f"{spec.name} has no judge, so it takes no rubric. Try eval=classify.")
    return spec.args | ({"modelgraded_spec": values["modelgraded"]["name"]} if rubric else {})


def arg_names(eval_class: Any) -> set[str]:
    schema = getattr(eval_class, "Args", CommonArgs)
    fields = {field.alias or name for name, field in schema.model_fields.items()}
    return (fields | parameters(eval_class).keys()) - set(RUNNER_ARGS)


def _complete_args(spec: EvalSpec, args: dict[str, Any], composer: Composer) -> dict[str, Any]:
    """With every default filled in, and text in place of each file of text."""
    eval_class = load_class(spec.class_)
    if not all(hasattr(eval_class, method) for method in ("run", "eval_all_samples")):
        raise InputError(f"{spec.class_} is not a subclass of evals.Eval.")
    schema = getattr(eval_class, "Args", CommonArgs)
    saved = ((composer.saved or {}).get("eval") or {}).get("args", {})
    for name in getattr(schema, "from_files", ()):
        if isinstance(args.get(name), str) and args[name] != saved.get(name):
            args[name] = _text_or_file(name, args[name], spec)
    if eval_class.__init__.__module__.startswith("evals.") and schema is not CommonArgs:
        return dict(validated(schema, args, "eval.args").model_dump())
    named = parameters(eval_class)
    common = {key: args[key] for key in CommonArgs.model_fields if key in args and key not in named}
    defaults = {
        name: parameter.default
        for name, parameter in named.items()
        if name not in RUNNER_ARGS and type(parameter.default) in (str, int, float, bool)
    }
    return (
        validated(CommonArgs, common, "eval.args").model_dump(exclude=set(named)) | defaults | args
    )


def _text_or_file(name: str, value: str, spec: EvalSpec) -> str:
    folders = [Path(), *([Path(spec.registry, "data")] if spec.registry else [])]
    for path in (folder / Path(value) for folder in folders if value):
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            path = path.expanduser()
            if not path.is_file():
                continue
            try:
                return path.read_text("utf-8-sig").rstrip("\n")
            except (OSError, UnicodeError) as error:
                raise InputError(
                    f"eval.args.{name}: cannot read {path} as UTF-8: {error}"
                ) from None
    if _LOOKS_LIKE_A_FILE.fullmatch(value):
        hint = closest(value, (path.name for path in Path(value).parent.glob("*")))
        raise InputError(f"eval.args.{name}: there is no file {value}.{hint}")
    return value


def _complete_models(values: dict[str, Any], composer: Composer) -> None:
    model, judge, rivals = values.get("model"), values.get("judge"), values.get("rivals") or []
    if isinstance(model, dict) and isinstance(judge, dict) and "name" not in judge:
        ours, own = model.get("params") or {}, judge.get("params") or {}
        can_merge = isinstance(ours, dict) and isinstance(own, dict)  # else the schema objects
        values["judge"] = model | judge | {"params": ours | own if can_merge else own}
    rivals = rivals if isinstance(rivals, list) else [rivals]
    values["rivals"] = [
        r if isinstance(r, dict) else composer.section("model", str(r)) for r in rivals
    ]
    for section in model, values.get("judge"), *values["rivals"]:
        if isinstance(section, dict):
            _complete_model(section)


def _is_a_key(variable: str) -> bool:
    """Some keys, such as Groq's and Hugging Face's, would also pass for a variable's name."""
    is_random = any(len(part) >= 20 and not part.isupper() for part in variable.split("_"))
    return not re.fullmatch(r"[A-Za-z_]\w*", variable) or (is_random and variable not in os.environ)


def _complete_model(section: dict[str, Any]) -> None:
    variable = section.get("api_key_env", "OPENAI_API_KEY")
    if variable is not None and _is_a_key(str(variable)):
        redaction.register_key(str(variable))
        raise InputError("api_key_env takes the name of a variable, not the key itself.")
    redaction.register_key(os.environ.get(variable or "", "").strip())
    if section.get("class") or section.get("_target_") or section.get("api") == "local":
        return
    if not section.get("base_url"):
        if section.get("provider"):
            raise InputError(f"The provider {section['provider']} needs model.base_url.")
        section["base_url"] = default_base_url()
    if section.get("provider") == "azure":  # its portal gives the endpoint with a closing slash
        section["base_url"] = str(section["base_url"]).replace("//openai/v1", "/openai/v1")
    keep_key_at_home(str(section["base_url"]), variable)
