"""From a ModelSpec to the thing that answers: a model, a completion function or a solver."""

from evals.api import CompletionFn
from evals.completion_fns.adapters import ClassFn, LanguageModelFn, ModelFn
from evals.core import Backend, InputError
from evals.core.spec import ModelSpec, section_of
from evals.engine.run_state import RunState
from evals.engine.scope import current_scope, entering
from evals.models.function import FunctionBackend
from evals.models.model import Application, Model
from evals.solvers.solver import Solver
from evals.solvers.translation import build


def make_model(spec: ModelSpec, registry: object) -> CompletionFn | Solver:
    scope = current_scope()
    where = f"{section_of(scope.role)}.args"
    for key in ("stream", "batch") if spec.api in ("local", "python", "http") else ():
        if getattr(spec, key):
            raise InputError(
                f"{section_of(scope.role)}.{key} works only with a model on a provider's API, not "
                "with an in-process model or an application. Remove the setting."
            )
    if spec.is_application:
        return ModelFn(Application(spec, scope.role, scope.run or RunState()))
    if spec.class_ is None:
        if spec.args:
            raise InputError(
                f"{where} applies only to a custom class. Put request parameters in .params "
                "instead."
            )
        return LanguageModelFn(spec)
    given = spec.model_dump(exclude_defaults=True, exclude={"name", "class_", "args", "version"})
    inherited = {**{name: getattr(spec, name) for name in given}, **scope.inherited}
    with entering(scope._replace(inherited=inherited)):
        made = build({"class": spec.class_, "args": spec.args}, registry, where)
    if not (callable(made) or isinstance(made, Backend)):
        raise InputError(f"{spec.class_} is neither a completion function nor a solver.")
    if isinstance(made, Solver) or type(made).__call__ is ModelFn.__call__:
        return made  # type: ignore[no-any-return]  # Its calls are requests already.
    backend = made if isinstance(made, Backend) else FunctionBackend(made, spec.name, spec.params)
    return ClassFn(Model(spec, backend, scope.role, scope.run or RunState()), made)
