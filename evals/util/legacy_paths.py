"""The one table from the class paths that saved configs and registries hold to today's."""

_SOLVERS = "evals.solvers."
#: Those that earlier releases saved. The cache's keys are still made with them.
_MOVED = {
    "evals.completion_fns.recorded:RecordedCompletionFn": "evals.models.recorded:RecordedBackend",
    _SOLVERS + "adapters:DirectSolver": "evals.agents.base:Direct",
    _SOLVERS + "cot:CoTSolver": "evals.agents.prompting:ChainOfThought",
    _SOLVERS + "few_shot:FewShotSolver": "evals.agents.prompting:FewShotAgent",
    _SOLVERS + "preamble:PreambleSolver": "evals.agents.prompting:Preamble",
    _SOLVERS + "voting:SelfConsistencySolver": "evals.agents.voting:SelfConsistency",
    _SOLVERS + "human:HumanSolver": "evals.agents.human:Human",
    _SOLVERS + "tools.solver:ToolSolver": "evals.agents.tool_loop:ToolLoop",
}
_OF_OPENAI_EVALS = {
    _SOLVERS + old: _SOLVERS + new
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


def current_path(path: str) -> str:
    path = _OF_OPENAI_EVALS.get(path, path)
    return _MOVED.get(path, path)


def first_path(path: str | None) -> str | None:
    """The one that a class had when it was first released, for what is hashed."""
    return next((old for old, new in _MOVED.items() if new == path), path)
