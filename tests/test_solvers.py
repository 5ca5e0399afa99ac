"""Strategies over a model, and the solvers and completion functions of a registry."""

import pytest

from tests.support.messages import claude
from tests.support.server import Response, echo

pytestmark = pytest.mark.in_process

OPENAI = "evals.solvers.providers.openai.openai_solver:OpenAISolver"
TIDY = [
    f"evals.solvers.postprocessors.postprocessors:{n}"
    for n in ("Strip", "RemoveQuotes", "RemovePeriod")
]
TWO_TURNS = """
from evals.eval import SolverEval
from evals.record import record_match
from evals.task_state import Message, TaskState

class Game(SolverEval):
    def eval_sample(self, solver, sample, rng):
        state = TaskState("Play.", [Message("user", sample["input"])])
        first = solver(state).output
        state.messages += [Message("assistant", first), Message("user", "Again.")]
        record_match(True, picked=solver(state).output, turns=len(state.messages))

    def run(self, recorder):
        return {"played": len(self.eval_all_samples(recorder, self.get_samples()))}
"""


def openai(model, **args):
    options = {"model": model, "extra_options": {"temperature": 0.5}}
    return {"class": OPENAI, "args": {"completion_fn_options": options, **args}}


def registered(evals, definition, kind="solvers"):
    evals.write(f"reg/{kind}/mine.yaml", {"my/one": definition})
    return evals.samples(1).replace("model=m", "model=my/one registry=[reg]")


def test_a_sweep_compares_strategies_and_reasoning_never_reaches_the_grader(evals, server):
    server.respond = lambda r: "It could be w0." if "step by step" in r.text else "no"
    done = evals(f"-m {evals.samples(1, 'includes')} solver=direct,cot")
    assert [run.data("match")[0]["sampled"] for run in done.runs] == ["no", "no"]
    assert [len(request.messages) for request in server.requests] == [1, 2, 4]
    assert [run.report["model"] for run in done.runs] == ["m (direct)", "m (cot)"]


def test_a_templates_token_limit_does_not_cut_the_reasoning(evals, server):
    evals(evals.samples(1, "fuzzy_match") + " solver=cot")
    assert [request.body.get("max_tokens") for request in server.requests] == [None, 100]


@pytest.mark.parametrize(("memory", "length"), [("true", 8), ("false", 5)])
def test_private_reasoning_carries_over_a_samples_turns_only(evals, server, memory, length):
    evals.write("game.py", TWO_TURNS)
    server.respond = lambda request: "secret" if "step by step" in request.text else "move"
    line = f"{evals.samples(2)} eval.class=game:Game solver=cot concurrency=1"
    run = evals(f"{line} solver.args.persistent_memory={memory}").run
    assert [len(r.messages) for r in server.requests] == [3, 5, length, length + 2] * 2
    assert [(data["picked"], data["turns"]) for data in run.data("match")] == [("move", 3)] * 2


def test_a_plain_model_plays_a_solver_eval(evals, server):
    evals.write("game.py", TWO_TURNS)
    assert evals(f"{evals.samples(1)} eval.class=game:Game").run.metrics["played"] == 1
    assert [m["role"] for m in server.requests[1].messages] == [
        "system",
        "user",
        "assistant",
        "user",
    ]


def test_self_consistency_goes_with_the_most_votes(evals, server):
    answers = [
        "The answer is 7.",
        "So the answer is **8**",
        "Hm",
        "The answer is 8.",
        "The answer is 9",
    ]
    server.respond = lambda r: "The answer is 9" if "attempts" in r.text else answers[r.seen % 5]
    done = evals(f"-m {evals.samples(1)} solver=self_consistency solver.args.mode=count,judge")
    assert [run.data("match")[0]["sampled"] for run in done.runs] == ["8", "9"]
    assert server.requests[0].body["temperature"] > 0


@pytest.mark.parametrize(
    ("template", "ideal", "spellings"),
    [
        ("numeric", "1000", ["The answer is $1,000.", "So \\boxed{1000.0}", "1 000 in all"]),
        ("multiple_choice", "B", ["The answer is (B).", "The answer is y", "I pick B."]),
        ("exact", "A–Z", ["The answer is A–Z.", "Answer: **a–z**", 'The answer is "A-Z"']),
    ],
)
def test_a_vote_counts_the_answers_read(evals, server, template, ideal, spellings):
    other = "The answer is " + ("A" if template == "multiple_choice" else "7")
    run_on = f"\n\nQuestion: What is next?\n{other}"
    attempts = [other, other, *(text + run_on for text in spellings)]
    server.respond = lambda request: attempts[request.seen % 5]
    line = evals.samples([{"input": "?", "ideal": ideal, "choices": ["x", "y"]}], template)
    line += " eval.args.shuffle=false" * (template == "multiple_choice")
    assert evals(f"{line} solver=self_consistency").run.metrics["accuracy"] == 1


def test_the_few_shot_solver_never_shows_a_sample_itself(evals, server):
    evals(
        evals.samples(4)
        + " solver=few_shot solver.args.train_jsonl=samples.jsonl solver.args.n_shots=3"
    )
    for request in server.requests:
        questions = [m["content"] for m in request.messages if m["role"] == "user"]
        assert sorted(questions) == [f"Say w{n}." for n in range(4)]


def test_the_few_shot_solver_reads_the_evals_columns(evals, server):
    line = evals.samples([{"q": f"Say {word}", "a": word} for word in "xy"])
    examples = "solver=few_shot solver.args.train_jsonl=samples.jsonl solver.args.n_shots=1"
    evals(f"{line} eval.args.fields.input=q eval.args.fields.ideal=a {examples}")
    assert [m["content"] for m in server.bodies[0]["messages"]][-3:] == ["Say x", "x", "Say y"]


def test_the_preamble_leads_a_base_model(evals, server):
    server.answer(Response({"choices": [{"text": " w0.", "finish_reason": "stop"}]}))
    run = evals(evals.samples(1) + " solver=base_model model.api=completions").run
    assert server.requests[0].text.endswith("\nUser: Say w0.\nAssistant:")
    assert (server.bodies[0]["stop"], run.metrics["accuracy"]) == (["\nUser:"], 1)


def test_a_person_answers_at_the_terminal_and_can_come_back(evals):
    line = evals.samples([{"input": f"Q{n}", "ideal": "yes"} for n in range(3)])
    done = evals(f"{line} model=dummy solver=human", stdin="yes\nno\n", code=1)
    assert "user: Q" in done.err
    evals(f"resume={done.run}", stdin="yes\n")
    assert done.run.metrics["accuracy"] == pytest.approx(2 / 3)


def test_postprocessors_run_in_order_and_are_recorded(evals, server):
    server.answer(' "w0.." ')
    run = evals(registered(evals, openai("inner", postprocessors=TIDY))).run
    assert run.data("postprocessor") == [
        {"name": "Strip", "input": ' "w0.." ', "output": '"w0.."'},
        {"name": "RemoveQuotes", "input": '"w0.."', "output": "w0.."},
        {"name": "RemovePeriod", "input": "w0..", "output": "w0"},
    ]
    assert (server.bodies[0]["model"], server.bodies[0]["temperature"]) == ("inner", 0.5)


def test_valid_answers_are_asked_for(evals, server):
    server.answer("B) because")
    run = evals(registered(evals, openai("inner", valid_answers=["A", "B"]))).run
    assert server.requests[0].text.endswith("A, B")
    assert run.data("match")[0]["sampled"] == "B"


@pytest.mark.parametrize(
    ("path", "args", "asked"),
    [
        ("cot_solver:CoTSolver", {"cot_solver": openai("a"), "extract_solver": openai("b")}, "ab"),
        (
            "self_consistency_solver:SelfConsistencySolver",
            {"solver": openai("a"), "num_generations": 3},
            "aaa",
        ),
        (
            "fewshot_solver:FewShotSolver",
            {"base_solver": openai("a"), "train_jsonl": "t.jsonl", "n_shots": 1},
            "a",
        ),
        ("hhh_solver:HHHSolver", {"solver": openai("a")}, "a"),
    ],
)
def test_nested_solvers_of_a_registry_are_translated(evals, server, path, args, asked):
    evals.samples(3, name="reg/data/t.jsonl")
    run = evals(registered(evals, {"class": f"evals.solvers.nested.{path}", "args": args})).run
    assert "".join(request.body["model"] for request in server.requests) == asked
    assert run.report["roles"]["model"]["calls"] == len(asked)


@pytest.mark.parametrize(
    ("path", "args", "variable"),
    [
        ("anthropic.anthropic_solver:AnthropicSolver", {"model_name": "x"}, "ANTHROPIC_API_KEY"),
        ("google.gemini_solver:GeminiSolver", {"model_name": "x"}, "GEMINI_API_KEY"),
        (
            "together.together_solver:TogetherSolver",
            {"completion_fn_options": {"model": "x"}},
            "TOGETHER_API_KEY",
        ),
    ],
)
def test_other_providers_solvers_use_their_own_key(evals, server, path, args, variable):
    line = registered(evals, {"class": f"evals.solvers.providers.{path}", "args": args})
    evals.refuses(line, variable)
    if variable == "ANTHROPIC_API_KEY":
        server.respond = claude(server.respond)
    evals(f"{line} model.base_url={server.url}", env={variable: "their-own-key"})
    assert server.requests[0].headers["authorization"] == "Bearer their-own-key"


def test_completion_functions_of_a_registry_are_translated(evals, server, other_server):
    other_server.respond = echo
    chat = {"model": "inner", "api_base": other_server.url, "extra_options": {"top_p": 0.2}}
    definition = {"class": "evals.completion_fns.openai:OpenAIChatCompletionFn", "args": chat}
    evals(registered(evals, definition, "completion_fns"))
    assert (other_server.bodies[0]["model"], other_server.bodies[0]["top_p"]) == ("inner", 0.2)
    steps = {"cot_completion_fn": "a", "extract_completion_fn": "b"}
    definition = {"class": "evals.completion_fns.cot:ChainOfThoughtCompletionFn", "args": steps}
    run = evals(registered(evals, definition, "completion_fns")).run
    assert [request.body["model"] for request in server.requests] == ["a", "b"]
    assert run.report["usage"]["total_tokens"] == 24
