"""Whether a saved run's system can be asked again, as the system that gave its replies."""

from pathlib import Path

from evals.analysis.comparing.run_pair import RunPair, changed_settings
from evals.analysis.results import Results
from evals.core import InputError
from evals.core.provenance import Ref
from evals.core.spec import RunSpec
from evals.engine.run_state import Part
from evals.runner.at_commit.repository import Repository
from evals.runner.result import Observer
from evals.runner.run import Run
from evals.store.folder import read_spec
from evals.store.upgrade import as_it_was_asked
from evals.util.git import version_in
from evals.util.user_code import Functions

RECORDED = "recorded"


def spec_of(run: Results) -> RunSpec:
    """One that asks the model, even if the run is a rescore."""
    if run.foreign:
        raise InputError(f"It is a log of {run.tool}.")
    spec = as_it_was_asked(read_spec(run.folder))
    if spec.model.name == RECORDED:
        raise InputError("Its replies are recorded in its data.")
    return spec.with_provenance(rescore_of=None, rescore_of_id=None, race=None)


def with_its_code(spec: RunSpec, functions: Functions) -> RunSpec:
    """It runs in a checkout if its code is a commit that the working tree has moved on from."""
    if spec.provenance.ref or not (change := _change_of_code(spec, functions)):
        return spec
    then = spec.provenance.application or spec.provenance.checkout
    if not (
        then and not then.edited and version_in(Path()) and Repository().commit_named(then.commit)
    ):
        raise InputError(change)
    ref = Ref(name=then.commit, for_run=spec.run_id, folder=str(Repository().folder))
    return spec.with_provenance(checkout=then, ref=ref)


def _change_of_code(spec: RunSpec, functions: Functions) -> str | None:
    saved = spec.provenance
    if saved.checkout and _has_other_code(spec) and saved.checkout != version_in(Path()):
        return f"Its code has changed since it ran at {saved.checkout}."
    if spec.model.api != "python":
        return None
    unmarked = spec.with_provenance(application=None, function=None)
    (trial := Run(unmarked, None, Observer(), Part("validate"), functions))()
    if saved.application and saved.application != trial.application:
        return f"{spec.model.name} has changed since it ran at {saved.application}."
    return (
        f"{spec.model.name} has changed since it ran." if saved.function != trial.function else None
    )


def _has_other_code(spec: RunSpec) -> bool:
    """True if a user's code takes part in its episodes, besides an application's function."""
    parts = spec.model, spec.solver, spec.environment, spec.eval
    paths = [part.class_ for part in parts if part and part.class_]
    # Our classes for other tools run the user's tasks and scripts.
    if any(not path.startswith("evals.") or path.startswith("evals.interop") for path in paths):
        return True
    tools = spec.solver.args if spec.solver else {}
    return bool(spec.model.api == "command" or tools.get("functions") or tools.get("mcp"))


def refuse_todays_system(pair: RunPair, a: RunSpec, b: RunSpec) -> None:
    """Whatever has changed outside the config and the code, asking A would give today's system."""
    if a.provenance.ref or pair.was_made_together:
        return
    if is_one_service(a, b):
        raise InputError("Its service has the address of B's.")
    if _has_other_code(a) and not a.provenance.checkout:
        raise InputError("Its code is in no git repository, and may have changed.")
    settings = changed_settings(pair.a, pair.b).keys() - {"model.version", "max_samples", "repeats"}
    if not settings and a.provenance.function == b.provenance.function:
        raise InputError("It has the settings and the code of B, so B would answer in its place.")


def is_one_service(a: RunSpec, b: RunSpec) -> bool:
    return a.model.api == b.model.api == "http" and a.model.args["url"] == b.model.args["url"]
