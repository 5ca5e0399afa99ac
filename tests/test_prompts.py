"""Few-shot examples, system prompts, prompt templates and images."""

import base64

import pytest

from evals.util.paths import BUNDLED_CONF

pytestmark = pytest.mark.in_process

PNG = b"\x89PNG\r\n\x1a\n" + bytes(200)


def turns(body):
    return [(message["role"], message["content"]) for message in body["messages"]]


def chat(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def test_the_bundled_pool_goes_in_before_the_question(evals, server):
    evals("model=gpt-4 eval=test-fuzzy-match eval.args.num_few_shot=2 max_samples=1")
    roles = [role for role, _ in turns(server.bodies[0]) if role != "system"]
    assert roles == ["user", "assistant", "user", "assistant", "user"]
    evals.refuses("eval=test-fuzzy-match eval.args.num_few_shot=6", "has 5 examples")
    evals.refuses("eval=test-match eval.args.num_few_shot=1", "few_shot_jsonl=FILE")


def test_a_sample_is_never_its_own_example(evals, server):
    line = evals.samples(3) + " eval.args.few_shot_jsonl=samples.jsonl"
    evals(f"{line} eval.args.num_few_shot=1")
    prompts = {request.text: turns(request.body)[:2] for request in server.requests}
    assert prompts["Say w0."] == [("user", "Say w1."), ("assistant", "w1.")]
    assert prompts["Say w2."] == [("user", "Say w0."), ("assistant", "w0.")]
    evals.refuses(f"{line} eval.args.num_few_shot=3", "only 2 examples besides")


def test_a_written_example_that_leaks_the_answer_is_passed_over(evals, server):
    example = [
        {"role": "system", "name": f"example_{who}", "content": "Say w0."}
        for who in ("user", "assistant")
    ]
    other = [message | {"content": "Say x."} for message in example]
    evals.write("pool.jsonl", [{"sample": example}, {"sample": other}])
    line = evals.samples(1) + " eval.args.few_shot_jsonl=pool.jsonl eval.args.num_few_shot=1"
    evals(line)
    assert "pool.jsonl, line 1 leaks" in evals(f"{line} eval.args.verbatim=true").err
    assert [request.body["messages"][:2] for request in server.requests] == [other, example]


@pytest.mark.parametrize("name", sorted(p.stem for p in BUNDLED_CONF.glob("eval/test-*.v1.yaml")))
def test_every_template_takes_examples(evals, server, name):
    server.answer("x")
    plain = evals(f"model=m eval={name} max_samples=1 judge=j").run
    pool = plain.config["eval"]["args"]["samples_jsonl"]
    if "validator" in name:
        pool = evals.write("pool.jsonl", [{"input": "Any JSON.", "ideal": "{}"}]).name
    evals(f"rerun={plain} eval.args.num_few_shot=1 eval.args.few_shot_jsonl={pool}")
    before, after = (r.messages for r in server.requests if r.body["model"] == "m")
    assert (after[-1], after[-2]["role"]) == (before[-1], "assistant")


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("Q", [("system", "New"), ("user", "Q")]),
        (chat(("system", "Old"), ("user", "Q")), [("system", "New"), ("user", "Q")]),
        (chat(("system", "Q")), [("system", "New"), ("system", "Q")]),
    ],
)
def test_a_system_prompt_replaces_the_leading_one_unless_it_is_the_question(
    evals, server, given, sent
):
    evals(evals.samples([{"input": given, "ideal": "x"}]) + " eval.args.system_prompt=New")
    assert turns(server.bodies[0]) == sent


def test_a_prompt_template_is_filled_once_from_the_row(evals, server):
    evals.write("q.csv", "City Name,size,ideal\n{size} ${oc.env:HOME},1.50,x\n")
    evals.write("prompt.txt", 'Is {city name} over {size}? Reply as {"big": true}.')
    line = "model=m eval=match eval.args.samples_jsonl=q.csv eval.args.prompt_template=prompt.txt"
    evals(line)
    assert server.requests[0].text == 'Is {size} ${oc.env:HOME} over 1.50? Reply as {"big": true}.'
    evals.write("prompt.txt", "{sise}")
    evals.refuses(line, "q.csv, line 2", "{sise}", "size")


def with_image(evals, url):
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}]
    return evals.samples([{"input": chat(("user", parts)), "ideal": "x"}], name="data/q.jsonl")


def test_an_image_is_sent_whole_hashed_and_logged_by_reference(evals, server):
    evals.write("data/pics/a.png", PNG)
    server.answer("x")
    run = evals(with_image(evals, "pics/a.png")).run
    sent = server.bodies[0]["messages"][0]["content"][1]["image_url"]["url"]
    assert sent == "data:image/png;base64," + base64.b64encode(PNG).decode()
    logged = run.data("sampling")[0]["prompt"][0]["content"][1]["image_url"]["url"]
    assert (run.folder / logged).read_bytes() == PNG
    assert b"base64" not in (run.folder / "events.jsonl").read_bytes()
    evals(f"rescore={run}"), evals(f"resume={run}")
    assert len(server.requests) == 1
    evals.write("data/pics/a.png", PNG + b"x")
    evals.refuses(f"rerun={run}", "a.png has changed")


def test_an_image_by_url_is_left_to_the_server(evals, server, other_server):
    evals(with_image(evals, f"{other_server.address}/a.png"))
    assert other_server.address in server.requests[0].text
    assert not other_server.requests


@pytest.mark.parametrize("path", ["../secret.png", "link.png", "{root}/secret.png"])
def test_an_image_outside_the_datas_folder_is_refused(evals, path):
    secret = evals.write("secret.png", PNG)
    line = with_image(evals, path.format(root=evals.path))
    (evals.path / "data/link.png").symlink_to(secret)
    evals.refuses(line, "outside the data file's folder")
