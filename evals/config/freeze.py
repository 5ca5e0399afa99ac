"""From composed settings to a RunSpec that needs no registry, alias or prompt file again."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path

from evals.config.composer import Composer
from evals.core import InputError, JsonObject, closest
from evals.core.model_spec import APPLICATION_APIS, MODEL_SECTIONS, ModelSpec
from evals.core.provenance import Provenance
from evals.core.settings import validated
from evals.core.spec import EvalSpec, RunSpec
from evals.eval import RUNNER_ARGS, Eval
from evals.models.addresses import with_defaults
from evals.models.keys import keep_key_at_home
from evals.prompt.references import FILE_URL, names_a_file
from evals.store.events import new_run_id
from evals.tasks.task import Task
from evals.util import jsonio, redaction
from evals.util.classes import is_bundled, load_class, parameters
from evals.util.paths import BUNDLED_CONF
from evals.util.yamlio import read_yaml

#: A task in an environment takes more steps than a question that is answered with a tool's help.
_AGENTS_LIMITS = {"max_turns": 50}
#: For a config of another commit, it leads from a path in the working tree to that commit's file.
relocation = ContextVar[Callable[[Path], Path]]("relocation", default=Path)


def freeze(values: JsonObject, composer: Composer, provenance: Provenance) -> RunSpec:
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
    _imply_shell(values, composer)
    if values.get("environment"):
        values["solver"] = _solver_for_environment(values, composer)
    # Any setting may have taken one in, through ${oc.env:...}.
    redaction.register_environment()
    identity = {"run_id": new_run_id(), "provenance": provenance}
    models = *map(values.get, MODEL_SECTIONS), *values["rivals"]
    has_service = any(isinstance(model, dict) and model.get("api") == "http" for model in models)
    # The name of a column is no secret, whatever field it is for.
    args = values["eval"]["args"]
    fields = {"fields": args.pop("fields")} if "fields" in args else {}
    values = redaction.conceal(values, has_placeholders=has_service)
    values["eval"]["args"] |= fields
    return validated(RunSpec, values | identity)


def extend_import_path(registries: Iterable[str], config_dirs: Iterable[str]) -> None:
    """Users' classes live beside their YAML. These go last, so that they hide no package."""
    folders = [Path(folder) for folder in (*registries, *config_dirs)]
    beside = [folder.parent for folder in folders if folder.name != ".evals"]
    for folder in map(str, [Path.cwd(), *folders, *beside]):
        if folder not in sys.path:
            sys.path.append(folder)


def _with_rubric(values: JsonObject, spec: EvalSpec, composer: Composer) -> JsonObject:
    rubric, named = values.get("modelgraded") or {}, spec.args.get("modelgraded_spec")
    if "name" not in rubric and named:
        near = composer.library.folder_at(spec.registry)
        try:
            rubric = composer.section("modelgraded", str(named), near) | rubric
        except InputError as error:
            raise InputError(f"{spec.name}: {error}") from None
    saved = (composer.saved or {}).get("modelgraded") or {}
    if isinstance(prompt := rubric.get("prompt"), str) and prompt != saved.get("prompt"):
        rubric = rubric | {"prompt": _text_or_file("modelgraded.prompt", prompt, spec)}
    values["modelgraded"] = {"name": "custom", **rubric} if rubric else None
    takes_rubric = "modelgraded_spec" in arg_names(load_eval(spec.class_)) or named
    if rubric and not takes_rubric:
        raise InputError(f"{spec.name} has no judge, so it takes no rubric. Try eval=classify.")
    return spec.args | ({"modelgraded_spec": values["modelgraded"]["name"]} if rubric else {})


def arg_names(eval_class: type[Eval | Task]) -> set[str]:
    fields = {field.alias or name for name, field in eval_class.Args.model_fields.items()}
    return (fields | own_args(eval_class)) - set(RUNNER_ARGS)


def own_args(eval_class: type[Eval | Task]) -> set[str]:
    """Those that the constructor of a user's class names."""
    return set() if issubclass(eval_class, Task) else set(parameters(eval_class))


def load_eval(path: str) -> type[Eval | Task]:
    """For the path of one of our templates, that is its task."""
    if not (isinstance(found := load_class(path), type) and issubclass(found, Eval | Task)):
        raise InputError(f"{path} is not a subclass of evals.Eval.")
    return getattr(found, "Task", found) if is_bundled(found) else found


def _complete_args(spec: EvalSpec, args: JsonObject, composer: Composer) -> JsonObject:
    """With every default filled in, and text in place of each file of text."""
    eval_class = load_eval(spec.class_)
    saved = ((composer.saved or {}).get("eval") or {}).get("args", {})
    for name in eval_class.from_files:
        if isinstance(args.get(name), str) and args[name] != saved.get(name):
            args[name] = _text_or_file(f"eval.args.{name}", args[name], spec)
    args = eval_class.complete_args(args, is_from_a_registry=bool(spec.registry))
    texts = {"modelgraded_spec_args": "criteria", "checks": "rubric", "named_checks": "rubric"}
    for name, key in texts.items():
        if name in eval_class.Args.model_fields and args.get(name) not in (None, saved.get(name)):
            args[name] = _with_text(args[name], key, f"eval.args.{name}", spec)
    return args


def _with_text(value: object, key: str, where: str, spec: EvalSpec) -> object:
    """With the text of the file that `key` names, at any depth."""
    if isinstance(value, list):
        return [_with_text(each, key, where, spec) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get(key), str) and names_a_file(value[key]):
        return value | {key: _text_or_file(f"{where}.{key}", value[key], spec)}
    return {name: _with_text(each, key, where, spec) for name, each in value.items()}


def _text_or_file(key: str, value: str, spec: EvalSpec) -> str:
    name = value.removeprefix(FILE_URL)
    folders = [Path(), *([Path(spec.registry, "data")] if spec.registry else [])]
    for path in (folder / Path(name) for folder in folders if name):
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            path = relocation.get()(path.expanduser())
            if not path.is_file():
                continue
            try:
                return path.read_text("utf-8-sig").rstrip("\n")
            except (OSError, UnicodeError) as error:
                raise InputError(f"{key}: cannot read {path} as UTF-8: {error}") from None
    nearby = []
    with contextlib.suppress(OSError, ValueError):
        nearby = [path for path in Path(name).parent.iterdir() if path.is_file()]
    if names_a_file(value) or any(path.stem == name for path in nearby if name):
        hint = closest(Path(name).name, (path.name for path in nearby))
        raise InputError(
            f"{key}: there is no file {name}.{hint} If it is the text itself, put it in a file."
        )
    return value


def _complete_models(values: JsonObject, composer: Composer) -> None:
    model, judge, rivals = values.get("model"), values.get("judge"), values.get("rivals") or []
    for group in MODEL_SECTIONS:
        if isinstance(values.get(group), dict):
            _name_after_class(values[group], (composer.saved or {}).get(group) or {})
    if isinstance(model, dict) and isinstance(judge, dict) and "name" not in judge:
        ours, own = model.get("params") or {}, judge.get("params") or {}
        can_merge = isinstance(ours, dict) and isinstance(own, dict)  # else the schema objects
        values["judge"] = model | judge | {"params": ours | own if can_merge else own}
    rivals = rivals if isinstance(rivals, list) else [rivals]
    values["rivals"] = [
        r if isinstance(r, dict) else composer.section("model", str(r)) for r in rivals
    ]
    for section in *map(values.get, MODEL_SECTIONS), *values["rivals"]:
        if isinstance(section, dict):
            _complete_model(section)


def _imply_shell(values: JsonObject, composer: Composer) -> None:
    """A program needs a folder to work in."""
    model, given = values.get("model"), values.get("environment") or {}
    if not (isinstance(model, dict) and model.get("api") == "command" and isinstance(given, dict)):
        return
    if given.keys() <= {"args"} and isinstance(args := given.get("args", {}), dict):
        shell = composer.section("environment", "shell")
        values["environment"] = shell | {"args": shell["args"] | args}


def _solver_for_environment(values: JsonObject, composer: Composer) -> object:
    """A model gets the tool loop. An application is an agent already."""
    solver, saved = values.get("solver") or {}, composer.saved or {}
    if not isinstance(solver, dict) or not isinstance(solver.get("args", {}), dict):
        return solver
    if _is_application(values):
        was_for_a_model = solver == saved.get("solver") and not _is_application(saved)
        return None if was_for_a_model else solver or None
    if solver.keys() & {"class", "_target_"}:
        return solver
    loop = composer.section("solver", "tools")
    return loop | solver | {"args": loop["args"] | _AGENTS_LIMITS | solver.get("args", {})}


def _is_application(values: JsonObject) -> bool:
    return validated(ModelSpec, values.get("model") or {}, "model").is_application


def _name_after_class(section: JsonObject, saved: JsonObject) -> None:
    """`model.class=` lands on the settings of the default or the saved model, but is another."""
    path, name = section.get("_target_") or section.get("class"), section.get("name")
    if name in ("dummy", "recorded"):
        # Format 1 saved prices of 0 with these two, which would make any class round them free.
        if section.get("prices") == saved.get("prices"):
            section.pop("prices", None)
        stock = read_yaml(BUNDLED_CONF / f"model/{name}.yaml")
        is_another = path not in (None, stock["class"])
    else:
        is_another = bool(path) and name == saved.get("class")
    if is_another or (path and name is None):
        section["name"] = path


def _is_a_key(variable: str) -> bool:
    """Some keys, such as Groq's and Hugging Face's, would also pass for a variable's name."""
    is_random = any(len(part) >= 20 and not part.isupper() for part in variable.split("_"))
    return not re.fullmatch(r"[A-Za-z_]\w*", variable) or (is_random and variable not in os.environ)


def _conceal_service(args: JsonObject) -> None:
    """JSON that was given as text is parsed now, so that the secrets in it are found."""
    for name in args.keys() & {"body", "headers"}:
        try:
            args[name] = jsonio.if_text(args[name])
        except ValueError as error:
            raise InputError(f"The {name} of model=http is not JSON: {error}.") from None
    if isinstance(args.get("headers"), dict):
        args["headers"] = redaction.conceal_headers(args["headers"])


def _complete_model(section: JsonObject) -> None:
    variable = section.get("api_key_env", "OPENAI_API_KEY")
    if variable is not None and _is_a_key(str(variable)):
        redaction.register_key(str(variable))
        raise InputError("api_key_env takes the name of a variable, not the key itself.")
    redaction.register_key(os.environ.get(variable or "", "").strip())
    args, api = section.get("args"), section.get("api")
    if api == "http" and isinstance(args, dict):
        _conceal_service(args)
    if isinstance(section.get("headers"), dict):
        section["headers"] = redaction.conceal_headers(section["headers"])
    if section.get("class") or section.get("_target_") or api in ("local", *APPLICATION_APIS):
        return
    section |= with_defaults(section)
    keep_key_at_home(str(section["base_url"]), variable, section.get("cloud"))
