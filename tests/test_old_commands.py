import random
import shlex

import pytest

from evals.cli.legacy import translate
from evals.config.overrides import parse
from evals.core.errors import InputError
from tests.support.server import failure
from tests.support.workspace import read_jsonl
from tests.test_registries import entry, registry


@pytest.fixture(autouse=True)
def _registry(evals):
    registry(evals, "reg", {"a.dev.v0": entry(), "b.dev.v0": entry()}, rows=3)
    evals.write("reg/eval_sets/sets.yaml", {"both": {"evals": ["*.dev.v0"]}})


def test_oaieval_prints_a_command_that_does_the_same(evals, server):
    done = evals(
        "m a.dev.v0 --registry_path reg --max_samples 2 --seed 7 --user me --no-cache "
        "--record_path logs/a.jsonl --log_to_file run.log --debug "
        "--completion_args 'temperature=0.5,stop=a, b' "
        "--extra_eval_params 'max_tokens=9,system_prompt=Hi, ${x:y} é'",
        program="oaieval",
    )
    body = server.bodies[0]
    assert (body["temperature"], body["stop"], body["max_tokens"]) == (0.5, "a, b", 9)
    assert body["messages"][0]["content"] == "Hi, ${x:y} é"
    assert (done.run.config["seed"], done.run.log[1]["created_by"]) == (7, "me")
    assert read_jsonl(evals.path / "logs/a.jsonl") == done.run.log
    assert (evals.path / "run.log").exists()
    sent = server.bodies
    server.forget()
    evals(shlex.split(done.err.splitlines()[1])[1:])
    assert server.bodies == sent and len(sent) == 2


def test_of_several_models_the_last_is_the_judge(evals, server):
    server.answer("A")
    evals("first,last test-classify --max_samples 1", program="oaieval")
    assert [request.body["model"] for request in server.requests] == ["first", "last"]


@pytest.mark.parametrize("flag", ["--dry-run", "--dry_run"])
def test_a_dry_run_writes_nothing(evals, flag):
    assert "accuracy" in evals(f"dummy test-match {flag}", program="oaieval").out
    assert not (evals.path / "outputs").exists()


def test_an_http_run(evals, other_server):
    flags = f"--http-run --http-run-url {other_server.url} --http-batch-size 2"
    evals(f"m a.dev.v0 --registry_path reg {flags}", program="oaieval")
    assert max(len(request.body) for request in other_server.requests) == 2
    assert other_server.requests[-1].body[-1]["type"] == "final_report"


@pytest.mark.slow
def test_oaievalset_resumes_unless_told_not_to(evals, server):
    line, echo = "m both --registry_path reg", server.respond
    server.respond = lambda r: failure(400, "content_filter") if "w1" in r.text else echo(r)
    assert len(evals(line, 1, program="oaievalset").runs) == 2
    server.respond = echo
    for flags, requests in ("", 2), ("", 6), ("--no-resume", 6):
        server.forget()
        evals(f"{line} {flags}", program="oaievalset")
        assert len(server.requests) == requests


def test_exit_on_error_starts_no_later_eval(evals, server):
    server.answer(failure(400, "content_filter"))
    evals("m both --registry_path reg --exit-on-error", 1, program="oaievalset")
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--extra_eval_params oops", "KEY=VALUE"),
        ("--completion_args api_key=secret", "OPENAI_API_KEY"),
        ("--http-run-url x", "--http-run"),
        ("--max_samples many", "max_samples"),
    ],
)
def test_bad_flags_are_refused(evals, flags, phrase):
    evals.refuses(f"m test-match {flags}", phrase, program="oaieval")


def test_any_value_of_a_flag_arrives_as_typed_or_is_refused():
    from omegaconf import OmegaConf

    rng, pieces = random.Random(0), [*"ab =,'\"\\[]{}():é\n\t$*~+@#", "${", "${oc.env:HOME}", "1"]
    for _ in range(400):
        text = "x" + "".join(rng.choices(pieces, k=rng.randint(0, 8)))
        try:
            line = translate(["m", "e", "--extra_eval_params", f"k={text}"], is_set=False)
        except InputError:
            continue
        values = {o.key_or_group.removeprefix("eval.args."): o.value() for o in parse(line[2:])}
        if len(values) == 1:
            assert OmegaConf.create(values).k == text
