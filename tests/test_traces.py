"""`trace=otel`. A process has one tracer provider for good, so each command is forked."""

import json

import pytest

from tests.support.shop import SHOP
from tests.test_own_agents import on

SPANS = """
import json
from opentelemetry import trace
def span(operation, **given):
    named = {"gen_ai." + name.replace("__", "."): value for name, value in given.items()}
    named |= {"gen_ai.operation.name": operation} if operation else {}
    return trace.get_tracer("test").start_as_current_span("span", attributes=named)
def tool(name, **given):
    with span("execute_tool", tool__name=name, **given):
        pass
def chat(model="gpt-4o", read=1000, **given):
    usage = {"usage__input_tokens": read, "usage__output_tokens": 100}
    return span("chat", request__model=model, **usage, **given)
"""
#: Of one `chat`.
COST = 0.0035


def traced(evals, source, rows, overrides=""):
    line = on(evals, SPANS + source).replace(SHOP, f"trace=otel {overrides}")
    evals.write("cases.jsonl", rows)
    return line


def verdicts(run):
    return [[check["passed"] for check in data["checks"]] for data in run.data("judged")]


def test_samples_that_run_together_get_their_own_spans_and_exporters_get_all(evals):
    source = """
import threading
from opentelemetry.sdk.trace import TracerProvider, export
provider, together = TracerProvider(), threading.Barrier(4)
exporter = export.ConsoleSpanExporter(out=open("spans", "w"), formatter=lambda span: "x")
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
def agent(text):
    with span("invoke_agent", usage__input_tokens=2000, usage__output_tokens=200):
        with chat(), chat():
            together.wait(60)
        tool(text, tool__call__arguments='{"x": 1}', tool__call__result="Found.")
        with span(None, request__model="gpt-4o", usage__prompt_tokens=1000,
                  usage__completion_tokens=100):
            together.wait(60)
    return "Ok"
"""
    called = {name: {"tools_called": {"name": name, "arguments": {"x": 1}}} for name in "abcd"}
    rows = [{"input": name, "checks": [check, {"max_steps": 1}]} for name, check in called.items()]
    run = evals(traced(evals, source, rows, "concurrency=4")).run
    assert verdicts(run) == [[True, True]] * 4
    for reply in run.data("sampling"):
        assert (reply["usage"]["prompt_tokens"], reply["steps"][1]["content"]) == (2000, "Found.")
        assert reply["cost_usd"] == pytest.approx(2 * COST)
    assert (evals.path / "spans").read_text() == "x" * 20
    assert verdicts(evals(f"rescore={run}").run) == verdicts(run)


def test_calls_are_read_from_a_models_spans_and_merged_with_the_environments(evals):
    source = """
def agent(text, environment):
    calls = [{"type": "tool_call", "id": "1", "name": "look_up", "arguments": {"order": "7"}},
             {"type": "tool_call", "id": "2", "name": "own", "arguments": {}}]
    wrote = [{"role": "assistant", "parts": calls}]
    with chat(output__messages=json.dumps(wrote)):
        environment.look_up(7)
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "2", "result": "Hi"}]}
    with chat(input__messages=json.dumps([*wrote, result]), completion__0__role="assistant",
              completion__0__tool_calls__0__name="old"):
        return "Ok"
"""
    run = evals(on(evals, SPANS + source, {"tools_not_called": "other"}) + " trace=otel").run
    steps = run.data("sampling")[0]["steps"]
    names = [call["function"]["name"] for step in steps for call in step.get("tool_calls", ())]
    assert (verdicts(run), names) == ([[True]], ["look_up", "own", "old"])
    assert [json.loads(steps[1]["content"]), steps[2]["content"]] == [{"status": "delivered"}, "Hi"]


def test_no_check_passes_on_what_the_spans_do_not_show(evals):
    source = """
from concurrent.futures import ThreadPoolExecutor
def agent(text):
    if text == "no content":
        with chat():
            pass
    elif text != "silent":
        with chat("nobodys-model"):
            tool("pay" if text == "no arguments" else "search")
    if text == "stray":
        ThreadPoolExecutor().submit(tool, "pay").result()
    return "Ok"
"""
    checks = [{"tools_not_called": {"name": "pay", "arguments": {"x": 1}}}, {"max_steps": 5}]
    rows = [
        {"input": text, "checks": [*checks, {"max_cost": 1}]}
        for text in ("silent", "no content", "no arguments", "stray")
    ]
    done = evals(traced(evals, source, rows, "concurrency=1"), code=None)
    assert verdicts(done.run) == [[None] * 3, [None, None, True], [None, True, None], [None] * 3]
    for phrase in "No GenAI span came", "do not show which tools", "works for no sample":
        assert phrase in done.err


@pytest.mark.slow
def test_a_budget_counts_the_spans_even_of_a_call_that_fails(evals):
    source = """
numbers = iter(range(9))
def agent(text):
    with chat():
        return str(1 / next(numbers))
"""
    rows = [{"input": str(n), "equals": "Ok"} for n in range(9)]
    line = traced(evals, source, rows, "concurrency=1 budget.usd=0.01")
    done = evals(line, code=None)
    assert "budget.usd=0.01 is spent" in done.out + done.err
    assert (len(done.run.data("failed_attempt")), len(done.run.data("sampling"))) == (1, 2)
    run = evals(f"{line} model.prices.input=1 model.prices.output=0", code=None).run
    assert run.data("sampling")[0]["cost_usd"] == 0.001


def test_it_needs_a_function_and_the_extra(evals):
    evals.refuses(f"{evals.samples(1)} trace=otel", "reads the spans of a Python function")
    source = "import sys\nsys.modules['opentelemetry.sdk.trace'] = None\nagent = str.upper"
    evals.refuses(
        traced(evals, source, [{"input": "a", "equals": "a"}]), "'otel' extra", "pip install"
    )


def test_a_worker_that_has_one_samples_scope_gives_it_no_span_of_another(evals):
    source = """
import contextvars, threading
scopes, together = [], threading.Barrier(2)
def agent(text):
    with span("invoke_agent") as parent:
        tool("search")
        if text == "first":
            scopes.append(contextvars.copy_context())
        together.wait(60)
        if text == "second":
            def work():
                with trace.use_span(parent):
                    tool("pay")
            scopes[0].run(work)
        together.wait(60)
    return "Ok"
"""
    rows = [
        {"input": text, "checks": [{"tools_not_called": "pay"}]} for text in ("first", "second")
    ]
    done = evals(traced(evals, source, rows, "concurrency=2"), code=None)
    assert verdicts(done.run) == [[None], [None]]
