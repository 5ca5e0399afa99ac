"""From the config's `environment` to where each sample's comes from."""

from evals.core import InputError
from evals.core.spec import EnvironmentSpec
from evals.engine.run_state import RunState
from evals.environments.base import EnvironmentFactory
from evals.environments.python import ClassTools
from evals.util import redaction
from evals.util.classes import construct, load_class
from evals.util.user_code import IMPORT_PATH


def environment_of(spec: EnvironmentSpec, run: RunState) -> EnvironmentFactory:
    if not (IMPORT_PATH.fullmatch(spec.class_) or spec.class_.startswith("<")):
        example = "such as environment=python/shop:Shop"
        raise InputError(f"Name a class as module:Class, {example}, not as {spec.class_}.")
    if not spec.class_.startswith(f"{__package__}."):
        return ClassTools(spec, run)
    args = redaction.reveal(spec.args)
    box: EnvironmentFactory = construct(
        load_class(spec.class_), args, "environment.args", {"run": run}
    )
    return box
