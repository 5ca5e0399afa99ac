"""`rerun=` asks again from a saved config; `rescore=` grades the saved replies."""

import hashlib
import shutil

import pytest

pytestmark = pytest.mark.in_process

MINE = {
    "mine": {"id": "mine.dev.v1"},
    "mine.dev.v1": {
        "class": "evals.elsuite.basic.match:Match",
        "args": {
            "samples_jsonl": "mine/samples.jsonl",
            "system_prompt": "Pay ${oc.env:HOME} \\${x:y}",
        },
    },
}


@pytest.fixture
def registered(evals):
    evals.write("reg/evals/mine.yaml", MINE)
    evals.samples(3, name="reg/data/mine/samples.jsonl")
    return "model=m eval=mine registry=[reg]"


def test_a_rerun_sends_the_same_requests_though_the_yaml_is_gone(evals, server, registered):
    first = evals(f"{registered} model.params.top_p=0.3").run
    sent = server.bodies
    assert sent[0]["messages"][0]["content"] == "Pay ${oc.env:HOME} \\${x:y}"
    server.forget()
    (evals.path / "reg/evals/mine.yaml").unlink()
    done = evals(f"rerun={first}", env={"OPENAI_BASE_URL": None})
    assert server.bodies == sent
    assert done.run.config["provenance"]["rerun_of"] == first.folder.name
    assert f"{server.url}, key from OPENAI_API_KEY" in done.err


def test_a_rerun_takes_overrides_and_hands_a_solver_the_new_model(evals, server):
    first = evals(evals.samples(2) + " solver=cot").run
    server.forget()
    assert len(evals(f"-m rerun={first} model=x,y max_samples=1").runs) == 2
    assert [request.body["model"] for request in server.requests] == ["x", "x", "y", "y"]


def test_a_users_primary_config_does_not_leak_into_a_saved_run(evals, server):
    primary = {"defaults": ["_self_", {"model": "dummy"}, {"eval": "test-match"}]}
    primary["defaults"] += [{"recorder": "local"}, {"solver": None}]
    evals.write("conf/config.yaml", primary)
    first = evals(f"--config-dir conf {evals.samples(1)}").run
    primary["defaults"][-1] = {"solver": "cot"}
    evals.write("conf/config.yaml", primary)
    evals(f"rerun={first}")
    evals(f"resume={first} concurrency=2")
    assert [request.text for request in server.requests] == ["Say w0."] * 2


def test_a_sweep_of_reruns_resumes_a_job_that_could_not_be_composed(evals, server):
    first = evals(evals.samples(1)).run
    evals.write("a.txt", "A")
    sweep = evals(f"-m rerun={first} eval.args.system_prompt=a.txt,b.txt", 1).sweep
    evals.write("b.txt", "B")
    evals(f"resume={sweep}")
    assert [m["content"] for m in server.requests[-1].messages] == ["B", "Say w0."]


def test_a_prompt_file_is_frozen_as_text(evals, server):
    evals.write("prompt.txt", "\ufeffBe brief,\r\nplease.\r\n")
    first = evals(evals.samples(1) + " eval.args.system_prompt=prompt.txt").run
    assert first.config["eval"]["args"]["system_prompt"] == "Be brief,\nplease."
    (evals.path / "prompt.txt").unlink()
    evals(f"rerun={first}")
    assert server.bodies[0] == server.bodies[1]
    evals.refuses(evals.samples(1) + " eval.args.system_prompt=prompt.txt", "no file prompt.txt")


@pytest.mark.slow
def test_changed_data_is_refused_until_it_is_allowed(evals):
    first = evals(evals.samples(2)).run
    evals.samples(3)
    evals.refuses(f"rerun={first}", "samples.jsonl has changed", "allow_changed_data=true")
    second = evals(f"rerun={first} allow_changed_data=true").run
    assert second.report["samples"]["scored"] == 3
    evals(f"rerun={second}")
    evals.samples(4)
    evals.refuses(f"rerun={second}", "has changed")


def test_a_copy_of_the_folder_and_the_data_runs_elsewhere(evals, tmp_path):
    first = evals(evals.samples(2, name="data/q.jsonl")).run
    evals.path = shutil.move(evals.path, tmp_path / "elsewhere")
    assert evals(f"rerun=outputs/{first.folder.name}").run.metrics["accuracy"] == 1
    shutil.rmtree(evals.path / "data")
    evals.refuses(f"rerun=outputs/{first.folder.name}", "q.jsonl, which is gone")


def test_an_eval_can_pin_its_data(evals, registered):
    data = evals.path / "reg/data/mine/samples.jsonl"
    pin = {"data_sha256": hashlib.sha256(data.read_bytes()).hexdigest()}
    evals.write("reg/evals/mine.yaml", MINE | {"mine.dev.v1": MINE["mine.dev.v1"] | pin})
    evals(registered)
    data.write_bytes(data.read_bytes().replace(b"w0", b"w9"))
    evals.refuses(registered, "pinned", "new version")


@pytest.mark.slow
def test_a_rescore_grades_with_other_args_or_another_template(evals, server):
    server.answer("So 42")
    first = evals(evals.samples([{"input": "2+2?", "ideal": "4"}])).run
    no_key = {"env": {"OPENAI_API_KEY": None}}
    scores = [
        evals(f"rescore={first} {change}", **no_key).run.metrics["accuracy"]
        for change in ("", "eval=includes eval.args.strict=false", "eval=includes")
    ]
    assert scores == [0, 1, 0]
    assert (
        evals(["rescore=" + str(first.folder), r"eval.args.extract='\d'"]).run.data("match")[0][
            "extracted"
        ]
        == "2"
    )
    assert len(server.requests) == 1


def test_a_rescore_takes_corrected_ideals(evals, server):
    server.answer("5")
    first = evals(evals.samples([{"input": "2+3?", "ideal": "4"}])).run
    evals.samples([{"input": "new", "ideal": "5"}, {"input": "2+3?", "ideal": "5"}])
    run = evals(f"rescore={first} allow_changed_data=true", code=1).run
    assert list(run.outcomes.values()) == ["no_saved_reply", {"accuracy": 1}]
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_rescore_asks_only_a_new_judge(evals, server):
    first = evals(evals.samples(2) + " eval.args.system_prompt=Hi").run
    server.forget()
    server.answer("C")
    judged = evals(f"rescore={first} eval=classify modelgraded=fact judge=j1").run
    assert judged.metrics["score"] == 1
    assert all("<answer>\nw" in request.text for request in server.requests)
    evals(f"rescore={judged}")
    evals(f"rescore={judged} judge=j2")
    assert [request.body["model"] for request in server.requests] == ["j1", "j1", "j2", "j2"]


@pytest.mark.parametrize("change", ["model=x", "eval.args.system_prompt=Hi", "solver=cot"])
def test_a_rescore_refuses_what_would_need_new_replies(evals, change):
    evals.refuses(f"rescore={evals(evals.samples(1)).run} {change}", "cannot change", "rerun=")


def test_replies_in_the_data_file_are_graded_as_they_are(evals, server):
    evals.write("q.csv", "input,ideal,Completion\n1+1,2,2\n1+1,2,3\n")
    line = "model=recorded eval=match eval.args.samples_jsonl=q.csv cache=true"
    assert evals(line).run.metrics["accuracy"] == 0.5
    assert not server.requests
    evals.refuses(f"{line} model.args.field=reply", "line 2", "'reply'")
