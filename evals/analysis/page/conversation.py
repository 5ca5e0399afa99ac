"""A sample's events as one conversation, in which nothing is said twice."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from evals.analysis.formats.episodes import step_text
from evals.analysis.json_paths import listing
from evals.analysis.steps import AGENT, CALL, Step, is_instruction, steps_in, steps_with_messages
from evals.analysis.transcripts import (
    CALLS,
    EPISODE,
    Transcript,
    as_message,
    numbers_of,
    only_measures,
    replies,
)
from evals.core import JsonObject, is_under_test
from evals.core.request import GRADERS
from evals.prompt.base import content_text, is_chat_prompt
from evals.store.events import Line
from evals.store.tally import DOUBT
from evals.util import jsonio

# The page shows these as the sample's scores and facts.
_GRADES = ("match", "metrics", "judged", DOUBT)
# The kinds of turn that the next prompt of a conversation repeats.
_SAID = ("reply", "call")
_MOST_STATE_LINES = 100
JUDGES_PROMPT = "judge's prompt"


class ShownTurn(NamedTuple):
    """One thing that the page shows of a conversation."""

    #: message, reply, call, result, passage, failure, judge, image, note, state, aside (shown
    #: folded) or break; for a check, right, wrong or invalid.
    kind: str
    title: str
    text: str = ""
    #: The number of the episode's step that it is a part of, if any.
    step: int = 0


def conversation(sample: Transcript) -> list[ShownTurn]:
    if sample.episode:
        return list(_of_episode(sample, sample.episode))
    return [*_of_calls(sample), *_final_state(sample)]


def _of_episode(sample: Transcript, episode: JsonObject) -> Iterator[ShownTurn]:
    yield from _prompt(list(itertools.takewhile(is_instruction, episode["messages"])))
    yield from _steps(sample, episode["messages"])
    if "unfinished" in sample.outcome:
        yield ShownTurn("break", "The conversation reached its limit of turns")
    yield from _final_state(sample)
    for event in sample.events:
        if event["type"] in (*_GRADES, EPISODE) or _wraps_other_calls(event):
            continue
        if event["type"] in CALLS:
            yield from _judging(sample, event["data"]) if event.get("role") == "judge" else ()
        elif event["type"] != "tool_call" or not is_under_test(event.get("role", "model")):
            yield from _other(event)


def _steps(sample: Transcript, messages: list[JsonObject]) -> Iterator[ShownTurn]:
    """With what only the calls' events tell, such as reasoning, extras and a tool's time."""
    logged: dict[tuple[str, ...], list[JsonObject]] = defaultdict(list)
    for data in sample.calls(by_judge=False):
        logged["said", step_text(steps_in([as_message(data)])[0])].append(data)
    for data in sample.data_of("tool_call"):
        logged["ran", str(data.get("name")), str(data.get("result"))].append(data)

    def last(*key: str) -> JsonObject:
        return logged[key].pop() if logged[key] else {}

    # It goes from the end, since the events of any abandoned attempt come first.
    shown: list[list[ShownTurn]] = []
    for step, message in reversed(steps_with_messages(messages)):
        if step["kind"] in (AGENT, CALL):
            ran = last("ran", step["name"], step["result"]) if "result" in step else {}
            turns = list(_of_agent(step, last("said", step_text(step)), ran))
        else:
            turns = list(_prompt([message]))
        shown.append([turn._replace(step=step["number"]) for turn in turns])
    return itertools.chain.from_iterable(reversed(shown))


def _of_agent(step: Step, said: JsonObject, ran: JsonObject) -> Iterator[ShownTurn]:
    yield from _thoughts(said, "reasoning")
    if step["kind"] == CALL:
        yield ShownTurn("call", "tool call", step_text(step))
    else:
        yield ShownTurn("reply", "assistant" + _remarks(said), step["text"])
    if "result" in step:
        yield _result({**ran, **step})
    if isinstance(extras := said.get("extras"), dict):
        yield from _extras({name: value for name, value in extras.items() if name != "state"})


def _final_state(sample: Transcript) -> Iterator[ShownTurn]:
    if (state := sample.state) is not None:
        yield ShownTurn("state", "final state", "\n".join(listing(state, _MOST_STATE_LINES)))


def _of_calls(sample: Transcript) -> list[ShownTurn]:
    """For a sample whose log has no episode: each call, without what it repeats."""
    turns: list[ShownTurn] = []
    if (rival := sample.rival_reply) is not None:
        turns += _prompt(sample.messages)
        turns += (
            ShownTurn("reply", "A's reply", rival),
            ShownTurn("reply", "B's reply", sample.reply),
        )
    # What a prompt starts with if it carries on from the last one. A tool loop repeats the calls,
    # and a conversation with an application does not.
    thread: list[str] = []
    thread_without_calls: list[str] = []
    for event in sample.events:
        data = event["data"]
        if event["type"] in _GRADES or _wraps_other_calls(event):
            continue
        if event["type"] not in CALLS or not isinstance(data, dict):
            turns += (happened := list(_other(event)))
            thread += [turn.text for turn in happened if event["type"] == "tool_call"]
        elif event.get("role") in GRADERS:  # The check itself shows an embedder's number.
            turns += _judging(sample, data) if event["role"] == "judge" else ()
        else:
            asked, answered = list(_prompt(data.get("prompt"))), list(_answer(event))
            texts = [turn.text for turn in asked]
            starts = (len(t) for t in (thread, thread_without_calls) if texts[: len(t)] == t)
            if (repeated := next(starts, None)) is None:
                turns.append(ShownTurn("break", "New request"))
            turns += asked[repeated:] + answered
            thread = texts + [turn.text for turn in answered if turn.kind in _SAID]
            thread_without_calls = texts + [turn.text for turn in answered if turn.kind == "reply"]
    if "error" in sample.outcome and not thread and rival is None and sample.question:
        # A request that failed is not in the log.
        turns.insert(0, ShownTurn("message", "question", sample.question))
    return _with_graded_reply(turns, sample)


def grading_turns(sample: Transcript) -> Iterator[ShownTurn]:
    """What was expected, what was read, and what each check said."""
    if expected := sample.expected:
        yield ShownTurn("note", "expected", expected)
    if "unread" in sample.outcome:
        yield ShownTurn("note", "answer read", "No answer was found in the reply.")
    elif (answer := sample.answer_read) is not None:
        yield ShownTurn("note", "answer read", answer)
    for check in sample.checks:
        state = "invalid" if check["passed"] is None else "right" if check["passed"] else "wrong"
        title = str(check["name"]) + (f", turn {check['turn']}" if "turn" in check else "")
        text = "\n".join(filter(None, [numbers_of(check), _as_text(check["reason"])]))
        yield ShownTurn("note" if only_measures(check) else state, title, text)
    if not sample.checks and (reason := sample.reason):
        yield ShownTurn("note", "reason", reason)


def _wraps_other_calls(event: Line) -> bool:
    is_function = str(event.get("call")).startswith("function:")
    return event["type"] == "completion" and (is_function or "inner" in event)


def _with_graded_reply(turns: list[ShownTurn], sample: Transcript) -> list[ShownTurn]:
    """A solver may change the model's last words, and a data file may hold the reply itself."""
    said = [turn for turn in turns if turn.kind in _SAID]
    reply = sample.reply
    if not reply or (said and (said[-1].kind == "call" or said[-1].text == reply)):
        return turns
    place = next((n for n, turn in enumerate(turns) if turn.title.startswith("judge")), len(turns))
    return [*turns[:place], ShownTurn("reply", "graded reply", reply), *turns[place:]]


def _prompt(prompt: Any) -> Iterator[ShownTurn]:
    if not is_chat_prompt(prompt):
        yield ShownTurn("message", "prompt", _as_text(prompt))
        return
    for message in prompt:
        speaker = str(message.get("name") or message.get("role") or "message")
        content, calls = message.get("content"), message.get("tool_calls")
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and "image_url" in part:
                image = part["image_url"]
                url = image.get("url") if isinstance(image, dict) else image
                yield ShownTurn("image", speaker, str(url))
            elif part or not calls:
                text = part.get("text", part) if isinstance(part, dict) else part
                yield ShownTurn("message", speaker, _as_text(text))
        yield from _calls(calls)


def _answer(event: Line) -> Iterator[ShownTurn]:
    data = event["data"]
    speaker = "assistant" if event.get("role", "model") == "model" else str(event["role"])
    yield from _thoughts(data, "reasoning")
    texts = replies(data)
    for number, text in enumerate(texts, 1):
        if text or not data.get("tool_calls"):
            title = f"{speaker}, {number} of {len(texts)}" if texts[1:] else speaker
            yield ShownTurn("reply", title + _remarks(data), text)
    yield from _calls(data.get("tool_calls"))
    if isinstance(extras := data.get("extras"), dict):
        yield from _extras(extras)


def _extras(extras: JsonObject) -> Iterator[ShownTurn]:
    """An application's lists, such as the passages that it retrieved, are shown item by item."""
    others = {}
    for name, value in extras.items():
        if isinstance(value, list) and value and all(isinstance(x, str | dict) for x in value):
            for number, item in enumerate(value, 1):
                yield ShownTurn("passage", f"{name} {number}", _as_lines(item))
        else:
            others[name] = value
    if others:
        yield ShownTurn("aside", "also returned", _as_lines(others))


def _as_lines(item: str | JsonObject) -> str:
    if isinstance(item, str):
        return item
    return "\n".join(f"{name}: {_as_text(value)}" for name, value in item.items())


def _judging(sample: Transcript, data: JsonObject) -> Iterator[ShownTurn]:
    """A second try goes on from the first one's prompt, with the reply and one more question."""
    calls = (e for e in sample.events if e["type"] in CALLS and e.get("role") == "judge")
    prompts = [call["data"].get("prompt") or "" for call in calls if not _wraps_other_calls(call)]

    def first_try(prompt: Any) -> Any:
        return prompt[:-2] if is_chat_prompt(prompt) and prompt[:-2] in prompts else prompt

    prompt, title = data.get("prompt") or "", "judge"
    first, orders = first_try(prompt), [each for each in prompts if first_try(each) == each]
    order = orders.index(first) if len(sample.preferences) == len(orders) == 2 else None
    if order is not None and prompt == [p for p in prompts if first_try(p) == first][-1]:
        title += f" {sample.preferences[order]}"
    if prompt != first:
        yield ShownTurn("break", "The judge gave no verdict, so it was asked again")
        prompt = prompt[-1:]
    elif order is not None:
        yield ShownTurn("break", f"With {'AB'[order]}'s reply first")
    asked = [turn.text for turn in _prompt(prompt) if turn.kind != "image"]
    yield ShownTurn("aside", JUDGES_PROMPT, "\n\n".join(asked))
    yield from _thoughts(data, "judge's hidden reasoning")
    yield ShownTurn("judge", title + _remarks(data), "\n".join(replies(data)))


def _thoughts(data: JsonObject, title: str) -> Iterator[ShownTurn]:
    if thoughts := data.get("reasoning"):
        each = thoughts if isinstance(thoughts, list) else [thoughts]
        yield ShownTurn("aside", title, content_text([text for text in each if text]))


def _remarks(data: JsonObject) -> str:
    return " · cut short by the token limit" if data.get("finish_reason") == "length" else ""


def _calls(calls: object) -> Iterator[ShownTurn]:
    for call in calls if isinstance(calls, list) else ():
        function = call.get("function") if isinstance(call, dict) else None
        if isinstance(function, dict):
            call = f"{function.get('name')}({_as_text(function.get('arguments'))})"
        yield ShownTurn("call", "tool call", _as_text(call))


def _result(call: JsonObject) -> ShownTurn:
    failed = bool(call.get("failed"))
    title = f"{call.get('name')} {'failed' if failed else 'returned'}"
    if isinstance(seconds := call.get("seconds"), int | float):
        title += f" · {seconds:.2f} s"
    return ShownTurn("failure" if failed else "result", title, _as_text(call["result"]))


def _other(event: Line) -> Iterator[ShownTurn]:
    kind, data = str(event["type"]), event["data"]
    fields = data if isinstance(data, dict) else {}
    if kind == "tool_call" and "result" in fields:
        yield _result(fields)
    elif kind == "error" and "message" in fields:
        cause = fields.get("kind") or fields.get("type") or "unknown"
        yield ShownTurn("failure", f"error · {cause}", _as_text(fields["message"]))
        if fields.get("traceback"):
            yield ShownTurn("aside", "traceback", _as_text(fields["traceback"]))
    else:
        yield ShownTurn("aside", kind.replace("_", " "), jsonio.dumps(data, indent=2))


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else jsonio.dumps(value)
