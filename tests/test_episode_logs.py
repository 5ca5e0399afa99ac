"""The size of a long episode's log, and what its readers get of it."""

import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.agent import results
from tests.support.episodes import with_tools
from tests.support.pages import Page
from tests.support.server import calling, failure
from tests.support.workspace import read_jsonl
from tests.test_recorders import Inbox

PADDING = " and so on" * 30
LONG = f"""
import json
import evals
from evals.record import record_metrics

def page(number: int) -> str:
    return f"Page {{number}}{PADDING}"

class Grows(evals.Eval):
    def eval_sample(self, sample, rng):
        chat = []
        for turn in sample["turns"]:
            chat.append({{"role": "user", "content": turn}})
            said = self.completion_fn(chat).get_completions()[0]
            chat.append({{"role": "assistant", "content": said}})
            self.revise(chat)
        record_metrics(done=1)

    def revise(self, chat):
        pass

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())
        with open("prompts.json", "w") as file:
            json.dump([event.data["prompt"] for event in recorder.get_events("sampling")], file)
        return {{"done": len(recorder.get_scores("done"))}}

class Revises(Grows):
    def revise(self, chat):
        if len(chat) == 4:
            chat[0]["content"] += " Revised."
        if len(chat) == 8:
            del chat[2:4]
"""
SHAPES = ["tools", "turns", "grows"]


def talker(request):
    if not request.body.get("tools"):
        return f"Reply to {request.text}"
    read, pages = len(results(request)), int(request.messages[0]["content"].split()[1])
    return calling(("page", {"number": read})) if read < pages else "Read."


@pytest.fixture
def long(evals, server):
    """Call it for the line that runs samples which each ask the model `turns` times."""

    def line(shape, turns=5, samples=2):
        if shape == "tools":
            asks = [f"Read {turns - 1} pages of book {n}." for n in range(samples)]
            rows = [{"input": ask, "ideal": "Read."} for ask in asks]
            return with_tools(evals, evals.samples(rows), functions=["long:page"], max_turns=turns)
        talks = [[f"Turn {n}.{turn}{PADDING}" for turn in range(turns)] for n in range(samples)]
        rows = [{"turns": talk, "checks": [{"contains": "Reply"}]} for talk in talks]
        if shape == "turns":
            return evals.samples(rows, "checks")
        evals.write("conf/eval/mine.yaml", {"class": f"long:{shape.title()}"})
        return f"{evals.samples(rows, 'mine')} --config-dir conf"

    evals.write("long.py", LONG)
    server.respond = talker
    return line


def fail_once_midway(server):
    """Each sample's third request."""

    def respond(request):
        if len(request.messages) == 5 and (key := request.messages[0]["content"]) not in failed:
            failed.add(key)
            return failure(400)
        return talker(request)

    failed, server.respond = set(), respond


def distinct(prompts):
    return {json.dumps(prompt, sort_keys=True) for prompt in prompts}


def assert_whole(server, events):
    """They have the prompt of each of the ten requests, as it was sent."""
    prompts = [event["data"]["prompt"] for event in events if event.get("type") == "sampling"]
    assert distinct(prompts) == distinct(request.messages for request in server.requests)
    assert len(prompts) == 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_the_log_grows_in_step_with_the_turns(evals, server, long, shape):
    few, many = (evals(long(shape, turns, samples=1)).run for turns in (5, 50))
    sizes = [(run.folder / "events.jsonl").stat().st_size for run in (few, many)]
    assert len(server.requests) == 55
    assert sizes[1] <= 13 * sizes[0]


def test_the_log_is_in_format_2(evals):
    assert evals(evals.samples(1)).run.log[0]["spec"]["format"] == 2


@pytest.mark.in_process
def test_a_single_call_keeps_its_whole_prompt(evals, server):
    opening = [{"role": "system", "content": f"Be brief{PADDING}"}]
    opening += [{"role": "user", "content": "Say a"}, {"role": "assistant", "content": "a"}]
    chats = [[*opening, {"role": "user", "content": f"Say w{n}"}] for n in range(2)]
    run = evals(evals.samples([{"input": c, "ideal": "w"} for c in chats]) + " repeats=2").run
    assert [data["prompt"] for data in run.data("sampling")] == [chats[0]] * 2 + [chats[1]] * 2


@pytest.mark.parametrize("shape", [*SHAPES, "revises"])
@pytest.mark.in_process
def test_record_path_has_every_prompt_whole(evals, server, long, shape):
    run = evals(f"{long(shape)} record_path=copy.jsonl").run
    first, *events, last = read_jsonl(evals.path / "copy.jsonl")
    assert "spec" in first and "final_report" in last
    assert_whole(server, events)

    rescored = evals(f"rescore={run} record_path=again.jsonl").run
    assert (rescored.outcomes, len(server.requests)) == (run.outcomes, 10)
    assert_whole(server, read_jsonl(evals.path / "again.jsonl"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_record_path_has_every_prompt_whole_from_resumed_shards(evals, server, long, shape):
    fail_once_midway(server)
    run = evals(f"{long(shape)} shards=2 record_path=copy.jsonl", code=1).run
    evals(f"resume={run}")
    assert len(server.requests) == 12
    assert_whole(server, read_jsonl(evals.path / "copy.jsonl"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole(evals, server, other_server, long, shape):
    inbox = Inbox(other_server)
    evals(f"{long(shape)} {inbox.line} recorder.batch_size=3")
    assert_whole(server, inbox.events)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole_across_a_resume(
    evals, server, other_server, long, shape
):
    inbox = Inbox(other_server)
    fail_once_midway(server)
    run = evals(f"{long(shape)} {inbox.line}", code=1).run
    assert sum(event["type"] == "sampling" for event in inbox.events) == 4
    evals(f"resume={run}")
    assert_whole(server, inbox.events)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole_after_a_failed_delivery(
    evals, server, other_server, long, shape
):
    """The delivery goes on from the middle of a conversation."""
    inbox = Inbox(other_server)
    inbox.room = 1
    run = evals(f"{long(shape)} {inbox.line} recorder.batch_size=3 concurrency=1").run
    assert 0 < len(inbox.events) <= 3 < run.report["undelivered_events"]
    inbox.room = 99
    evals(f"resume={run}")
    assert_whole(server, inbox.events)


@pytest.mark.in_process
def test_a_database_gets_every_prompt_whole(evals, server, long):
    evals(f"{long('turns')} recorder=sql recorder.url=sqlite:///runs.db")
    with closing(sqlite3.connect(evals.path / "runs.db")) as database:
        rows = database.execute("SELECT type, data FROM events").fetchall()
    assert_whole(server, [{"type": type, "data": json.loads(data)} for type, data in rows])


@pytest.mark.parametrize("shape", ["grows", "revises"])
@pytest.mark.parametrize("how", ["live", "resumed", "rescored"])
@pytest.mark.in_process
def test_get_events_gives_every_prompt_whole(evals, server, long, shape, how):
    if how == "resumed":
        fail_once_midway(server)
    run = evals(long(shape), code=int(how == "resumed")).run
    if how != "live":
        (evals.path / "prompts.json").unlink(missing_ok=True)
        evals(f"{'resume' if how == 'resumed' else 'rescore'}={run}")
    prompts = json.loads((evals.path / "prompts.json").read_bytes())
    assert_whole(server, [{"type": "sampling", "data": {"prompt": prompt}} for prompt in prompts])


def page_texts(evals, run):
    page = Page(evals, run)
    (sample,) = page.samples()
    return [text for _, _, text in page.conversation(sample)]


def contents(request):
    return [message["content"] for message in request.messages if message["content"]]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_the_page_shows_each_message_once_and_in_order(evals, server, long, shape):
    shown = page_texts(evals, evals(long(shape, samples=1)).run)
    said = contents(server.requests[-1])
    assert [text for text in shown if text in said] == said


@pytest.mark.in_process
def test_the_page_shows_a_revised_prompt_whole(evals, server, long):
    shown = page_texts(evals, evals(long("revises", samples=1)).run)
    stretches = [shown[a:b] for a, b in itertools.combinations(range(len(shown) + 1), 2)]
    assert [contents(request) in stretches for request in server.requests] == [True] * 5
