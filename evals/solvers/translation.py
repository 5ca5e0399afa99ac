"""Building what a `{class, args}` entry names, with the one table of openai/evals' class paths."""

from collections.abc import Mapping
from typing import Any

from evals.core import InputError
from evals.util import redaction
from evals.util.classes import construct, load_class, parameters

TRANSLATIONS = {
    f"evals.solvers.{old}": f"evals.solvers.{new}"
    for old, new in {
        "providers.openai.openai_solver:OpenAISolver": "hosted:OpenAISolver",
        "providers.together.together_solver:TogetherSolver": "hosted:TogetherSolver",
        "providers.anthropic.anthropic_solver:AnthropicSolver": "hosted:AnthropicSolver",
        "providers.google.gemini_solver:GeminiSolver": "hosted:GeminiSolver",
        "nested.cot_solver:CoTSolver": "cot:CoTSolver",
        "nested.self_consistency_solver:SelfConsistencySolver": "voting:SelfConsistencySolver",
        "nested.fewshot_solver:FewShotSolver": "few_shot:FewShotSolver",
        "nested.hhh_solver:HHHSolver": "preamble:PreambleSolver",
        "human_cli_solver:HumanCliSolver": "human:HumanSolver",
    }.items()
}


def translated(path: str) -> str:
    return TRANSLATIONS.get(path, path)


def build(
    entry: Mapping[str, Any], registry: object, where: str = "model.args", model: Any = None
) -> Any:
    """`model` goes to a class that names it as an argument."""
    if not isinstance(entry.get("class"), str):
        raise InputError(f"{where}: a nested solver needs `class` and `args`.")
    factory = load_class(translated(entry["class"]))
    args = redaction.reveal(dict(entry.get("args") or {}))
    offered = {"registry": registry}
    if model is not None and "model" in parameters(factory):
        offered["model"] = model
    return construct(factory, args, where, offered)
