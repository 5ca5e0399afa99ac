"""From a ModelSpec to the thing that answers: a model, a completion function or a solver."""

from __future__ import annotations

from typing import Any

from evals.core.errors import InputError
from evals.core.spec import ModelSpec
from evals.engine.context import current_role, setting
from evals.models.backends.function import Logged
from evals.models.model import INHERITED, Model
from evals.solvers.solver import Solver
from evals.solvers.translation import build


def make_model(spec: ModelSpec, registry: Any) -> Any:
    where = "judge.args" if current_role() == "judge" else "model.args"
    if spec.class_ is None:
        if spec.args:
            raise InputError(f"{where} are for a class. Request parameters go in .params instead.")
        return Model(spec)
    given = spec.model_dump(exclude_defaults=True, exclude={"name", "class_", "args"})
    inherited = {name: getattr(spec, name) for name in given} | (INHERITED.get() or {})
    with setting(INHERITED, inherited):
        made = build({"class": spec.class_, "args": spec.args}, registry, where)
    if not callable(made):
        raise InputError(f"{spec.class_} is neither a completion function nor a solver.")
    logs_itself = isinstance(made, Solver) or type(made).__call__ is Model.__call__
    return made if logs_itself else Logged(made, spec)
