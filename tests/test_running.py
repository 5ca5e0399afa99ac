"""A run from the command line: its folder, its log, and what it says of bad input."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support.server import USAGE, Response, failure
from tests.support.workspace import KEY, counted


@pytest.mark.slow
def test_the_bare_command_needs_no_key_and_no_server(evals, server):
    done = evals(fresh=True, env={"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None})
    assert "test-match.dev.v1 on dummy: complete" in done.out
    assert done.run.report["samples"] == counted(planned=5, scored=5)
    assert not server.requests
    assert [path.name for path in evals.path.iterdir()] == ["outputs"]


def test_a_run_folder_holds_the_config_the_log_and_the_report(evals, server):
    server.respond = lambda request: "w0." if "w1" in request.text else request.text[4:]
    run = evals(evals.samples(4)).run
    assert re.fullmatch(r"\d{12}[A-Z2-7]{8}", run.folder.name)
    report = run.report
    assert (report["format"], report["run_id"], report["status"]) == (
        1,
        run.folder.name,
        "complete",
    )
    assert report["metrics"]["accuracy"] == 0.75
    assert report["usage"] == {name: 4 * count for name, count in USAGE.items()}
    assert report["cost_usd"] is None
    config = run.config
    assert config["model"]["base_url"] == server.url
    assert config["eval"]["args"]["num_few_shot"] == 0
    assert len(config["provenance"]["data"][0]["sha256"]) == 64
    assert config["provenance"]["command"].startswith("evals model=m eval=match")


def test_the_log_has_the_shape_that_old_readers_expect(evals):
    run = evals(evals.samples(2)).run
    first, *events, last = run.log
    old_spec = "completion_fns eval_name base_eval split run_config created_by run_id created_at"
    assert first["spec"].keys() >= {*old_spec.split(), "format"}
    old_event = "run_id event_id sample_id type data created_by created_at"
    assert all(event.keys() >= {*old_event.split(), "repeat", "row_hash"} for event in events)
    assert [event["event_id"] for event in events] == list(range(len(events)))
    assert run.data("sampling")[0].items() >= {"sampled": ["w0."], "usage": USAGE}.items()
    assert run.data("match")[0] == {
        "correct": True,
        "expected": "w0.",
        "picked": "w0.",
        "sampled": "w0.",
    }
    final = last["final_report"]
    assert final["boostrap_std"] == final["bootstrap_std"] == 0
    assert (final["accuracy"], final["usage_total_tokens"]) == (1, 24)


def test_a_request_holds_only_what_was_asked_for(evals, server):
    evals(evals.samples(1))
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    messages = [{"role": "user", "content": "Say w0."}]
    assert request.body == {"model": "m", "messages": messages, "temperature": 0.0}


def test_params_beat_a_templates_defaults_and_null_removes_one(evals, server):
    line = evals.samples(1, "fuzzy_match")
    evals(f"{line} model.params.temperature=null model.params.max_tokens=7 model.params.top_p=0.5")
    assert server.bodies[0].keys() == {"model", "messages", "max_tokens", "top_p"}
    assert server.bodies[0]["max_tokens"] == 7


def test_the_completions_api_gets_a_chat_as_text(evals, server):
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "system", "name": "example_user", "content": "1+1"},
        {"role": "system", "name": "example_assistant", "content": "2"},
        {"role": "user", "content": "2+2"},
    ]
    server.answer(Response({"choices": [{"text": "4", "finish_reason": "stop"}]}))
    run = evals(evals.samples([{"input": chat, "ideal": "4"}]) + " model.api=completions").run
    assert server.requests[0].path == "/v1/completions"
    assert server.bodies[0]["prompt"] == "Be brief.\nUser: 1+1\nAssistant: 2\nUser: 2+2\nAssistant:"
    assert run.metrics["accuracy"] == 1


def test_max_samples_keeps_the_same_samples_whatever_the_seed(evals):
    line = evals.samples(10)
    for seed in 1, 2:
        run = evals(f"{line} max_samples=3 seed={seed}").run
        assert [name for name, _ in run.outcomes] == [f"match.dev.{n}" for n in (5, 7, 8)]


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("eval=test-fuzy-match", ["Unknown eval", "test-fuzzy-match"]),
        ("eval.args.num_fewshot=2", ["eval.args.num_fewshot", "num_few_shot"]),
        ("max_sample=2", ["max_sample", "max_samples"]),
        ("model=m model.timout=2", ["model.timout", "timeout"]),
        ("solver=cott", ["Unknown solver", "cot"]),
        ("recorder=htp", ["Unknown recorder", "http"]),
        ("max_samples=0", ["max_samples=0"]),
        ("concurrency=fast", ["concurrency=fast", "auto"]),
        ("model=m model.api=chats", ["model.api=chats"]),
        ("eval=match", ["samples_jsonl=FILE"]),
        ("eval=match eval.args.samples_jsonl=nope.jsonl", ["No data file nope.jsonl"]),
        ("model=a,b", ["add -m"]),
        ("comprae", ["neither a command", "compare"]),
        ("--nonsense", ["--nonsense"]),
        ("--config-dir nowhere", ["nowhere is not a folder"]),
        ("model=m model.base_url=localhost:8000", ["not an http(s) address"]),
        ("model=m model.params.stream=true", ["stream cannot be set"]),
        (f"model=m model.api_key_env={KEY}", ["name of a variable"]),
        ("model=m model.api_key_env=gsk_Ab1Cd2Ef3Gh4Ij5Kl6Mn7Op8", ["name of a variable"]),
        ("model=m model.params.n=two", ["n must be a whole number"]),
        ("judge.params=3", ["judge.params"]),
        ("model.params=x judge.timeout=3", ["params"]),
        ("~model", ["model"]),
        ("rerun=outputs/nothing", ["There is no run"]),
    ],
)
def test_bad_config_is_refused_with_the_remedy(evals, line, phrases):
    assert KEY not in evals.refuses(line, *phrases).err


def test_a_missing_key_is_named(evals):
    evals.refuses("model=gpt-4", "OPENAI_API_KEY", env={"OPENAI_API_KEY": None})


@pytest.mark.parametrize("text", ["Be brief, please.", "a=b", "Use {1}", "Réponds", "l'eau, {x:1}"])
def test_text_that_needs_quotes_gets_a_command_that_works(evals, server, text):
    words = [*evals.samples(1).split(), f"eval.args.system_prompt={text}"]
    mended = evals.refuses(words, "quote").err.splitlines()[-1].strip()
    evals(mended.removeprefix("evals "))
    assert server.bodies[0]["messages"][0] == {"role": "system", "content": text}


@pytest.mark.slow
def test_no_file_or_message_holds_a_key_or_a_password(evals, server):
    server.respond = lambda r: failure(400, message=f"No good: {r.headers['authorization']}")
    address = server.url.replace("//", "//me:hunter2hunter2@")
    line = evals.samples(2).replace("model=m", "model=a,b")
    for extra in "", f"model.base_url={address}":
        done = evals(f"-m {line} {extra}", code=1)
        files = [path.read_text() for path in evals.path.glob("outputs/**/*") if path.is_file()]
        assert len(files) > 6
        for text in *files, done.out, done.err:
            assert KEY not in text
            assert "hunter2" not in text


def test_a_key_given_in_place_of_its_variable_is_in_no_file(evals):
    key = "hf_Ab1Cd2Ef3Gh4Ij5Kl6Mn7Op8"
    done = evals(f"-m {evals.samples(1)} model.api_key_env=null,{key}", code=1)
    assert key not in (done.sweep.folder / "sweep.json").read_text() + done.out + done.err


def test_json_prints_the_report_and_nothing_else(evals):
    done = evals("--json")
    assert done.json == done.run.report


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar(evals):
    main, terminal = pty.openpty()
    command = [sys.executable, "-m", "evals", *evals.samples(3).split()]
    environment = evals.env | {"TERM": "xterm"}
    subprocess.run(command, cwd=evals.path, env=environment, stderr=terminal, check=True)
    shown = os.read(main, 2**16).decode()
    os.close(main), os.close(terminal)
    assert "3/3 done, accuracy 1.000, 0 errors" in shown
    assert "\x1b[" in shown


@pytest.mark.slow
def test_everything_works_in_the_c_locale_and_a_folder_with_accents(evals, server):
    evals.path = evals.path / "mes évals à moi"
    line = evals.samples([{"input": "Say café 日本", "ideal": "thé"}], name="q.jsonl")
    c_locale = {"LC_ALL": "C", "LANG": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = {"fresh": True, "env": c_locale}
    run = evals(line, **options).run
    assert server.requests[0].text == "Say café 日本"
    again = evals(f"rerun={run}", **options).run
    evals(f"resume={run}", **options)
    assert "caf" in evals(f"show {run}", **options).out
    assert evals(f"compare {run} {again} --json", **options).json["paired"] == 1
    evals(f"export {run} -o résumé.jsonl", **options)
    assert json.loads((evals.path / "résumé.jsonl").read_bytes())["reply"] == "café 日本"
    evals(f"report {run} {again} -o résumé.html", **options)


def test_an_installed_openai_evals_is_pointed_out(evals):
    metadata = "Metadata-Version: 2.1\nName: evals\nVersion: 3.0.1\n"
    evals.write("site/evals-3.0.1.dist-info/METADATA", metadata)
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    assert "pip uninstall evals" in evals("--help", fresh=True, env={"PYTHONPATH": path}).err
