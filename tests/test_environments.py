"""A Python class as each sample's environment."""

import csv
import json

import pytest

from tests.support.episodes import strictly
from tests.support.server import DROP, failure
from tests.support.shop import SHOP, case, cast, tool

pytestmark = pytest.mark.in_process

ON_CASES = "eval=checks eval.args.samples_jsonl=cases.jsonl"
LINE = f"model=agent {SHOP} {ON_CASES}"
ASKED = [{"role": "user", "content": "Refund order 7."}, {"role": "user", "content": "Yes."}]


def asking(*checks, **fields):
    return case(7, *checks, persona=None, input=ASKED) | fields


def scripted(*replies):
    """Each reply in turn, by how far the episode has got."""
    return lambda request: replies[sum(m["role"] == "assistant" for m in request.messages)]


def on_class(evals, source, rows=None, name="Mine"):
    evals.write("mine.py", source)
    evals.write("cases.jsonl", rows or [{"input": "Go.", "checks": [{"state": {"n": 1}}]}])
    return f"model=agent environment=python/mine:{name} {ON_CASES}"


@pytest.fixture(autouse=True)
def models(server):
    server.respond = strictly(cast)


def test_each_repeat_has_an_instance_and_its_state_is_logged(evals, server):
    evals.write("cases.jsonl", [asking()])
    run = evals(f"{LINE} repeats=3").run
    assert run.metrics["passed"] == 1
    final = {"orders": {"7": {"status": "refunded"}}, "refunds": 1}
    assert [data["extras"]["state"] for data in run.data("state")] == [final] * 3
    offered = {t["function"]["name"]: t["function"] for t in server.bodies[0]["tools"]}
    assert list(offered) == ["look_up", "refund", "delete_order"]
    assert offered["refund"]["description"] == "Pay an order back."
    assert offered["refund"]["parameters"]["required"] == ["order"]
    roles = [message["role"] for message in run.data("episode")[0]["messages"]]
    assert roles == ["user", "user", "assistant", "tool", "assistant"]


def test_a_table_holds_the_first_state_as_json(evals):
    row = {name: json.dumps(value) for name, value in asking().items() if name != "persona"}
    with (evals.path / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    assert evals(LINE.replace("cases.jsonl", "cases.csv")).run.metrics["passed"] == 1


def test_saying_that_it_is_done_does_not_pass(evals, server):
    server.respond = lambda request: "It is refunded."
    evals.write("cases.jsonl", [asking()])
    (check,) = evals(LINE).run.data("judged")[0]["checks"]
    assert not check["passed"]
    assert 'orders.7.status is "delivered", not "refunded".' in check["reason"]


def test_the_model_is_told_of_a_tools_error_and_of_bad_arguments(evals, server):
    calls = tool("look_up", order=8), tool("refund", order="x"), tool("state"), tool("close")
    server.respond = scripted(*calls, "Sorry.")
    evals.write("cases.jsonl", [asking()])
    results = [data["result"] for data in evals(LINE).run.data("tool_call")]
    assert results[0] == "Error: KeyError: '8'"
    assert results[1].startswith("Error: order: Input should be a valid integer")
    assert all("there is no tool" in result for result in results[2:])


def test_a_resume_rebuilds_the_state_and_pays_for_nothing_again(evals, server):
    replies = scripted(tool("refund", order=7), tool("look_up", order=7), "Done.")
    server.respond = lambda r: failure(400) if len(r.messages) == 6 else replies(r)
    evals.write("cases.jsonl", [asking()])
    run = evals(LINE, code=1).run
    server.respond, sent = replies, len(server.requests)
    evals(f"resume={run}")
    assert run.metrics["passed"] == 1
    assert len(server.requests) == sent + 1


def test_a_rescore_needs_no_class_and_checks_the_logged_state(evals, server):
    source = "class Mine:\n def bump(self): pass\n def state(self): return {'n': 1, 'm': 2}"
    server.respond = scripted(tool("bump"), "Done.")
    run = evals(on_class(evals, source)).run
    evals.write("mine.py", "raise SystemExit")
    server.answer(DROP)
    again = evals(f"rescore={run} 'eval.args.checks=[{{state:{{m:3}},name:m}}]'").run
    assert (again.metrics["checks/state"], again.metrics["checks/m"]) == (1, 0)
    evals.refuses(f"rescore={run} environment.args.x=1", "cannot change environment.args.x")


def test_it_is_closed_after_each_sample_even_one_that_fails(evals, server):
    source = """
class Mine:
    def __init__(self, row, mark):
        self._name = f"{mark}{row['id']}"
    def bump(self): pass
    def state(self): return {"n": 1}
    async def close(self): open(self._name, "w").close()
"""
    rows = [{"id": n, "input": f"{n}", "checks": [{"state": {"n": 1}}]} for n in "ab"]
    server.respond = lambda request: failure(400) if request.text == "a" else "Done."
    evals(f"{on_class(evals, source, rows)} environment.args.mark=closed-", code=1)
    assert sorted(path.name for path in evals.path.glob("closed-*")) == ["closed-a", "closed-b"]


@pytest.mark.parametrize("method", ["__init__", "state"])
def test_a_fault_of_the_environment_is_an_error_and_not_the_agents(evals, server, method):
    source = f"class Mine:\n def bump(self): pass\n def {method}(self): raise OSError('no db')"
    server.respond = lambda request: "Done."
    done = evals(on_class(evals, source), code=1)
    assert list(done.run.outcomes.values()) == ["environment"]
    assert "raised OSError: no db" in done.out


def test_ready_made_schemas_go_to_a_method_or_to_call(evals, server):
    source = """
class Mine:
    def __init__(self):
        self.log = []
        schema = {"type": "object", "properties": {"by": {"type": "integer"}}}
        self.tools = [
            {"type": "function", "function": {"name": "add", "parameters": schema}},
            {"name": "take", "description": "Less.", "input_schema": schema},
        ]
    def add(self, by): self.log.append(["method", by])
    def call(self, name, arguments): self.log.append([name, arguments["by"]])
    def state(self): return self.log
"""
    server.respond = scripted(tool("add", by=2), tool("take", by=1), "Done.")
    rows = [{"input": "Go.", "checks": [{"state": {".": [["method", 2], ["take", 1]]}}]}]
    assert evals(on_class(evals, source, rows)).run.metrics["passed"] == 1
    assert [t["function"]["name"] for t in server.bodies[0]["tools"]] == ["add", "take"]


def test_a_class_with_no_state_leaves_the_check_open(evals, server):
    server.respond = lambda request: "Done."
    done = evals(on_class(evals, "class Mine:\n def bump(self): pass"), code=None)
    assert done.run.metrics["passed"] is None


@pytest.mark.slow
def test_a_hung_tool_is_an_error_and_the_limit_of_turns_is_wrong(evals, server):
    source = "import time\nclass Mine:\n def bump(self, s: int): time.sleep(s)"
    rows = [{"input": n, "checks": [{"max_steps": 9}]} for n in "09"]
    server.respond = lambda request: tool("bump", s=int(request.messages[0]["content"]))
    limits = "solver.args.max_turns=3 solver.args.timeout=1"
    run = evals(f"{on_class(evals, source, rows)} {limits}", code=1).run
    assert list(run.outcomes.values()) == [{"passed": 0, "checks/max_steps": 0}, "tool_timeout"]


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ("environment=python/nowhere:Shop", "Cannot load nowhere:Shop"),
        ("environment=python/shop.py", "module:Class"),
        ("environment=python/json:dumps", "is not a class"),
        ("environment=shop", "Unknown environment"),
        ("environment=null", "there is no state to check"),
        ("environment.args.size=1", "Cannot build"),
        ("solver=cot", "would not use the environment"),
        ("model=python/json:dumps", "Give it a parameter `environment`"),
        ("model=http model.args.url=http://127.0.0.1:9", "cannot reach an environment"),
    ],
)
def test_what_cannot_work_is_refused(evals, more, phrase):
    evals.write("cases.jsonl", [asking()])
    evals.refuses(f"{LINE} {more}", phrase)


def test_validate_shows_the_tools_and_sends_nothing(evals, server):
    evals.write("cases.jsonl", [asking(), asking(id="other", orders={})])
    done = evals(f"validate {LINE}")
    assert "delete_order" in done.out and "Duplicate" not in done.err
    assert not server.requests


@pytest.mark.parametrize(
    ("orders", "outcome"),
    [
        ("ORDERS", "environment"),
        ("dict(ORDERS)", "environment"),
        ("self.stock", "environment"),
        ("stock.ORDERS", "environment"),
        ("given", "environment"),
        ("copy.deepcopy(ORDERS)", {"passed": 1, "checks/state": 1}),
    ],
)
def test_a_state_that_all_samples_share_is_not_graded(evals, server, orders, outcome):
    source = f"""
import copy, stock
ORDERS, PRICES = {{"a": {{"n": 0}}}}, {{"a": [1]}}
class Mine:
    stock = {{"a": {{"n": 0}}}}
    def __init__(self, given={{"a": {{}}}}): self._orders = {orders}
    def bump(self): self._orders["a"]["n"] = 1
    def state(self): return {{"orders": copy.deepcopy(self._orders), "prices": PRICES}}
"""
    evals.write("stock.py", "ORDERS = {'a': {}}")
    server.respond = scripted(tool("bump"), "Done.")
    rows = [{"input": "Go.", "checks": [{"state": {"orders.a.n": 1}}]}]
    run = evals(f"{on_class(evals, source, rows)} repeats=2", code=None).run
    assert list(run.outcomes.values()) == [outcome] * 2


def test_a_class_with_no_tool_stops_the_run_before_any_request(evals, server):
    done = evals(on_class(evals, "class Mine:\n def state(self): return {}"), code=1)
    assert "has no public method" in done.out + done.err
    assert not server.requests


@pytest.mark.slow
def test_a_class_can_be_passed_from_python(evals):
    script = """
import evals
class Counter:
    n = 0
    def bump(self): self.n += 1
    def state(self): return {"n": self.n}
def agent(text, environment): return str(environment.bump())
rows = [{"input": "Go.", "checks": [{"state": {"n": 1}}]}]
(result := evals.run("repeats=2", model=agent, environment=Counter, data=rows)).check()
evals.run(f"resume={result.folder}", model=agent, environment=Counter).check()
print(result["metrics"]["passed"])
"""
    assert evals.python("-c", script).stdout == "1.0\n"


def test_a_row_that_starts_from_another_state_is_another_row(evals):
    evals.write("cases.jsonl", [asking(), asking(id="same")])
    before = evals(LINE).run
    locked = {"7": {"status": "locked"}}
    evals.write("cases.jsonl", [asking(orders=locked), asking({"max_steps": 1}, id="same")])
    rescored = evals(f"rescore={before} allow_changed_data=true", code=1).run
    assert list(rescored.outcomes.values()) == [
        "no_saved_reply",
        {"passed": 1, "checks/max_steps": 1},
    ]
    evals.write("cases.jsonl", [asking(orders=locked), asking(id="same", must_pass=True)])
    assert evals(f"compare {before} {evals(LINE).run} --json", code=None).json["paired"] == 1


def test_a_state_that_is_not_json_is_an_error(evals, server):
    source = "class Mine:\n def bump(self): pass\n def state(self): return {'n': self}"
    server.respond = lambda request: "Done."
    assert "not JSON: it has a mine.Mine" in evals(on_class(evals, source), code=1).out


def test_a_state_that_is_summed_up_from_shared_data_is_not_graded(evals, server):
    source = """
class Mine:
    done = []
    def bump(self): self.done.append(1)
    def state(self): return {"n": min(1, len(self.done))}
"""
    server.respond = scripted(tool("bump"), "Done.")
    assert "is kept in done" in evals(on_class(evals, source), code=1).out


@pytest.mark.parametrize("name", ["Mine.count", "total"])
def test_a_state_that_is_a_shared_counter_is_not_graded(evals, server, name):
    source = f"""
total = 0
class Mine:
    count = 0
    def bump(self):
        global total
        {name} += 1
    def state(self): return {{"n": min(1, {name})}}
"""
    server.respond = scripted(tool("bump"), "Done.")
    assert "which all samples share" in evals(on_class(evals, source), code=1).out


@pytest.mark.parametrize(
    ("body", "is_an_error"),
    [
        ("self.misspelt", True),
        ("{}.get(7).status", False),
        ("urllib.request.urlopen(f'http://127.0.0.1:{closed.getsockname()[1]}')", True),
        ("raise ConnectionError('Try again.')", False),
    ],
)
def test_an_outage_or_a_missing_attribute_is_the_environments(evals, server, body, is_an_error):
    source = f"""
import socket, urllib.request
class Mine:
    def bump(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            {body}
    def state(self): return {{"n": 0}}
"""
    server.respond = scripted(tool("bump"), "Done.")
    (outcome,) = evals(on_class(evals, source), code=None).run.outcomes.values()
    assert outcome == ("environment" if is_an_error else {"passed": 0, "checks/state": 0})


def test_a_bug_in_a_tool_is_not_the_agents_but_one_in_its_code_is(evals, server):
    source = """
class Mine:
    def run(self, code: str): return eval(code) if code else undefined
    def state(self): return {"n": 0}
"""
    rows = [{"input": x, "checks": [{"state": {"n": 0}}]} for x in ("-", "nothing", "1 + ''")]
    server.respond = lambda r: "Ok." if r.messages[1:] else tool("run", code=r.text.strip("-"))
    done = evals(on_class(evals, source, rows), code=1)
    passed = {"passed": 1, "checks/state": 1}
    assert list(done.run.outcomes.values()) == ["environment", passed, passed]
    assert "Mine.run raised TypeError" in done.err


def test_an_enum_and_a_decimal_go_by_their_values(evals, server):
    source = """
import decimal, enum, pydantic
Status = enum.Enum("Status", {"PAID": "paid"})
class Mine(pydantic.BaseModel):
    row: dict
    def read(self): return self.state()
    def state(self): return {"n": Status.PAID, "sum": decimal.Decimal("1.50")}
"""
    server.respond = scripted(tool("read"), "Done.")
    rows = [{"input": "Go.", "checks": [{"state": {"n": "paid", "sum": 1.5}}]}]
    run = evals(on_class(evals, source, rows)).run
    assert run.metrics["passed"] == 1
    assert run.data("tool_call")[0]["result"] == '{"n": "paid", "sum": 1.5}'
