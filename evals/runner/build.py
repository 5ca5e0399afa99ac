"""From a RunSpec to an eval with its models, its data and any replies that it is to rescore."""

import functools
from pathlib import Path

from evals.agents.tool_loop import ToolLoop
from evals.api import CompletionFn
from evals.checks.likeness import Embedder
from evals.completion_fns.adapters import ModelFn
from evals.config.freeze import extend_import_path, load_eval, own_args
from evals.core import InputError
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.model_spec import ModelSpec, section_of
from evals.core.settings import validated
from evals.core.spec import CommonArgs, Rubric, RunSpec
from evals.data.files import DataFiles, hash_file
from evals.engine.replay import TEMPLATE_DEFAULTS, SavedReplies
from evals.engine.run_state import Participant, RunState
from evals.engine.scope import current_scope, entering
from evals.environments.building import environment_of
from evals.eval import Eval
from evals.models.embedding import EmbeddingModel
from evals.models.function import is_free
from evals.models.keys import has_moved
from evals.models.model import Application, LanguageModel, Model
from evals.models.prices import Pricing
from evals.registry.facade import Registry
from evals.registry.library import Library
from evals.solvers.adapters import as_agent, as_completion_fn
from evals.solvers.building import build, make_model
from evals.solvers.solver import Solver
from evals.store.folder import LOG_FILE, is_run, read_spec
from evals.tasks.args import Setup
from evals.tasks.checks.task import ChecksTask
from evals.tasks.task import Task
from evals.util import jsonio, redaction
from evals.util.classes import construct, load_class, parameters
from evals.util.paths import BUNDLED_REGISTRY
from evals.util.programs.facts import Program, program_at

#: Older code may fail on new rows. A row that B fails too then counts as broken.
_ERRORS_OF_OLD_CODE = 0.49


def as_it_runs(spec: RunSpec) -> RunSpec:
    """A run of a commit has settings that must not be saved, since a rerun would inherit them."""
    if not ((ref := spec.provenance.ref) and (code := spec.provenance.checkout)):
        return spec
    if spec.provenance.draw:
        return spec.model_copy(update={"tolerate_errors": 1.0})
    # Under this version, the cache has the replies of this commit's folder and of no other.
    version = jsonio.digest([spec.model.version, code.commit, ref.folder])
    settings = {
        "model": spec.model.model_copy(update={"version": version}),
        "cache": ref.reuses_replies,
        "tolerate_errors": max(spec.tolerate_errors, _ERRORS_OF_OLD_CODE),
    }
    return spec.model_copy(update=settings)


def library_of(spec: RunSpec) -> Library:
    library = Library(
        [f for f in spec.provenance.config_dirs if Path(f).is_dir()], spec.registry, spec.catalog
    )
    extend_import_path(
        [str(folder.path) for folder in library.private], spec.provenance.config_dirs
    )
    return library


def common_args(spec: RunSpec) -> CommonArgs:
    """A class that names one of these as its own argument keeps it for itself."""
    own = own_args(load_eval(spec.eval.class_))
    given = {
        k: v for k, v in spec.eval.args.items() if k in CommonArgs.model_fields and k not in own
    }
    return validated(CommonArgs, given, "eval.args")


def data_files(spec: RunSpec, library: Library, encoding: str, remedy: str | None) -> DataFiles:
    homes = (
        [Path(spec.eval.registry)]
        if spec.eval.registry
        else [*library.config_dirs, BUNDLED_REGISTRY]
    )
    return DataFiles(
        folders=[home / "data" for home in homes],
        elsewhere=[folder.path / "data" for folder in library.folders],
        encoding=encoding,
        expected={file.name: file for file in spec.provenance.data},
        remedy=remedy,
    )


def build_eval(spec: RunSpec, run: RunState, library: Library, files: DataFiles) -> Eval | Task:
    eval_class = load_eval(spec.eval.class_)
    rubric = spec.modelgraded and validated(Rubric, redaction.reveal(spec.modelgraded.model_dump()))
    registry = Registry._for_run(run, library, rubric, spec.eval.registry)
    _check_pin(spec, files)
    _refuse_unused_parts(spec, eval_class)
    _refuse_what_a_program_gets_wrong(spec)
    # A registry's solver may name a data file of that registry.
    own_folders, files.folders = files.folders, [*files.folders, *files.elsewhere]
    run.environment = environment_of(spec.environment, run) if spec.environment else None
    completion_fns = _models(spec, run, registry, eval_class)
    user_model = spec.user_model
    user = as_agent(_made(spec, run, registry, "user", user_model)) if user_model else None
    files.folders = own_folders
    named = own_args(eval_class)
    args = {
        k: v for k, v in spec.eval.args.items() if k in named or k not in CommonArgs.model_fields
    }
    offered = {
        "completion_fns": completion_fns,
        "eval_registry_path": Path(spec.eval.registry or BUNDLED_REGISTRY),
        "seed": spec.seed,
        "name": spec.eval.name,
        "registry": registry,
    }
    # The run's files keep a data URL concealed, and reveal it only to fetch it.
    revealed = {
        k: v if k.endswith("_jsonl") else redaction.reveal({k: v})[k] for k, v in args.items()
    }
    if issubclass(eval_class, Task):
        is_from_a_registry = offered["eval_registry_path"] != BUNDLED_REGISTRY
        setup = Setup(
            spec.eval.name,
            spec.seed,
            is_from_a_registry,
            registry.get_modelgraded_spec,
            user=user,
            embedder=_embedder(spec, run),
        )
        return eval_class(list(map(as_agent, completion_fns)), revealed, setup)
    built: Eval = construct(eval_class, revealed, "eval.args", offered)
    return built


def _refuse_unused_parts(spec: RunSpec, eval_class: type[Eval | Task]) -> None:
    if spec.user_model and not issubclass(eval_class, ChecksTask):
        raise InputError(
            f"{spec.eval.name} holds no conversations. Use user_model with eval=checks."
        )
    if spec.embedder and not issubclass(eval_class, ChecksTask):
        raise InputError(f"{spec.eval.name} needs no embeddings. Use embedder with eval=checks.")
    if spec.trace and all(model.api != "python" for model in (spec.model, *spec.rivals)):
        raise InputError(
            f"trace={spec.trace} reads the spans of a Python function, and {spec.model.label} is "
            "none. Add trace=null."
        )
    if not spec.environment or spec.provenance.rescore_of:
        return
    if spec.rivals:
        raise InputError("An environment serves one model. Compare several with -m.")
    if spec.solver and load_class(spec.solver.class_) is not ToolLoop:
        raise InputError(f"solver={spec.solver.name} would not use the environment. Leave it out.")
    if spec.model.api == "http" and not spec.solver:
        raise InputError(
            "A service cannot reach an environment in this process. Have it return its `state`, "
            "or call it from a function that takes `environment`."
        )


def _refuse_what_a_program_gets_wrong(spec: RunSpec) -> None:
    program = program_at(spec.eval.class_) or Program()
    for name, value in program.fixed_args.items():
        if spec.eval.args.get(name) != value:
            raise InputError(f"{spec.eval.name} runs only with eval.args.{name}={value}.")
    has_gaps = spec.max_samples or spec.tolerate_errors or spec.repeats > 1 or spec.provenance.draw
    if program.counts_on_every_row and has_gaps:
        raise InputError(
            f"{spec.eval.name} scores correctly only if each row is answered once, so it takes no "
            "max_samples, repeats, tolerate_errors or --confirm. Use a smaller data file."
        )


def _check_pin(spec: RunSpec, files: DataFiles) -> None:
    if not (pinned := spec.eval.data_sha256):
        return
    if not (name := spec.eval.args.get("samples_jsonl")):
        raise InputError("eval.data_sha256 pins eval.args.samples_jsonl, which is not set.")
    path = files.locate(name)
    found = files.read[name].sha256
    # A file is the same data whether or not it is packed.
    if pinned.lower() != found and [pinned.lower()] != [
        hash_file(source.path) for source in files.fetch_all(name)
    ]:
        raise InputError(
            f"{path} is not the data that {spec.eval.name} is pinned to: its SHA-256 is {found}. "
            "To run a part of it or an edited copy, add eval.data_sha256=null, or give the eval "
            "a new version."
        )


def models_by_role(spec: RunSpec) -> dict[str, ModelSpec]:
    """With a solver, the code in the model's role is the solver's, round that model."""
    model, rivals = spec.model, {f"rival{n}": rival for n, rival in enumerate(spec.rivals, 1)}
    if solver := spec.solver:
        args = {"solver": solver.args, "model": [model.label, model.class_, model.args]}
        own = {"name": solver.name, "provider": None, "class_": solver.class_, "args": args}
        model = model.model_copy(update=own)
    user = {"user": spec.user_model} if spec.user_model else {}
    embedder = {"embedder": spec.embedder} if spec.embedder else {}
    return {"model": model, **rivals, **user, **embedder, "judge": spec.judge or spec.model}


def withheld_keys(spec: RunSpec) -> dict[str | None, str]:
    """For a run from before keys were recorded, which may need no request at all."""
    remedy = (
        "Choose the address with model.base_url= or judge.base_url=, or restore the earlier "
        "values of those environment variables."
    )
    models = models_by_role(spec).values() if spec.provenance.keys is None else ()
    return {
        model.base_url: f"{moved} {remedy}"
        for model in models
        if model.base_url
        and (moved := has_moved(spec.provenance, model.base_url, model.api_key_env))
    }


def _made(
    spec: RunSpec, run: RunState, registry: Registry, role: str, model: ModelSpec
) -> CompletionFn | Solver:
    before = len(run.participants)
    with entering(current_scope()._replace(role=role)):
        fn = make_model(model, registry)
    # An application may report its own cost.
    is_application = isinstance(fn, ModelFn) and isinstance(fn._model, Application)
    if spec.budget.usd and not (is_free(fn) or is_application):
        _require_prices(role, model, run.participants[before:])
    return fn


def _embedder(spec: RunSpec, run: RunState) -> Embedder | None:
    if not spec.embedder:
        return None
    model = EmbeddingModel(spec.embedder, run)
    if spec.budget.usd:
        _require_prices(model.role, spec.embedder, [model])
    return model.similarities


def _models(
    spec: RunSpec, run: RunState, registry: Registry, eval_class: type[Eval | Task]
) -> list[CompletionFn | Solver]:
    made = functools.partial(_made, spec, run, registry)
    model, unasked = made("model", spec.model), 0
    if solver := spec.solver:
        takes_model = "model" in parameters(load_class(solver.class_))
        unasked = 0 if takes_model else len(run.participants)
        with entering(current_scope()._replace(role="model")):
            entry = {"class": solver.class_, "args": solver.args}
            model = build(entry, registry, "solver.args", as_completion_fn(model))
        if spec.model.name != "dummy" and not takes_model:
            run.warn(f"solver={solver.name} answers by itself; it does not ask {spec.model.label}.")
    fns = [model, *(made(f"rival{n}", rival) for n, rival in enumerate(spec.rivals, 1))]
    if eval_class.uses_judge and not spec.judge:
        run.warn(f"{spec.model.label} is judging its own answers. Name another with judge=MODEL.")
    if eval_class.uses_judge or (spec.judge and eval_class.takes_judge):
        fns.append(made("judge", spec.judge or spec.model))
    elif spec.judge:
        run.warn(f"{spec.eval.name} grades by a rule, so it does not ask the judge.")
    held = run.participants[unasked:]
    run.roles_with_models.update(each.role for each in held if isinstance(each, LanguageModel))
    return fns


def _require_prices(role: str, spec: ModelSpec, inside: list[Participant]) -> None:
    """A class that holds models is priced by them."""
    models, section = [each for each in inside if isinstance(each, Model)], section_of(role)
    paid = [m for m in models if isinstance(m, LanguageModel)] or models[:1]
    for pricing in [model.pricing for model in paid] or [Pricing(spec)]:
        if pricing and not pricing.known:
            raise InputError(
                f"budget.usd needs the price of {pricing.label}, which is not known. Add "
                f"{section}.prices.input=USD {section}.prices.output=USD (for a million tokens), "
                "or use budget.tokens."
            )


def saved_replies(spec: RunSpec) -> SavedReplies | None:
    if spec.provenance.rescore_of is None:
        return None
    folder = Path(spec.provenance.rescore_of)
    if not is_run(folder, spec.provenance.rescore_of_id):
        raise InputError(f"The run to rescore is not in {folder}, or has no {LOG_FILE}.")
    source = read_spec(folder)
    judges = (
        {"judge": (s.judge or s.model).model_dump(), "asked": s.eval.args.get("eval_kwargs") or {}}
        for s in (source, spec)
    )
    same_judge = all(map(HOW_IT_RAN.fullmatch, differences(*judges)))
    # Another template would have asked with other defaults, and may lack `sample_kwargs`.
    own_way = TEMPLATE_DEFAULTS.union(source.eval.args.get("sample_kwargs") or ())
    overlooked = own_way if source.eval.class_ != spec.eval.class_ else set()
    return SavedReplies(folder / LOG_FILE, with_judge=same_judge, overlooked=overlooked)
