"""The words for an episode's steps, and for how two episodes differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evals.analysis.comparing.parting import Parting
from evals.analysis.json_paths import Differences, listing, where_they_differ
from evals.analysis.steps import CALL, Step
from evals.core import JsonObject, excerpt
from evals.util import jsonio
from evals.wording import counted

#: Of a longer episode, a terminal gets this many steps from each end.
_STEPS_AT_EACH_END = 30
_MOST_STATE_LINES = 20


class Contrast(NamedTuple):
    """A sentence, and the rows that bear it out: a label, A's text and B's."""

    sentence: str
    rows: list[tuple[str, str, str]]


def step_text(step: Step) -> str:
    if step["kind"] != CALL:
        return step["text"]
    arguments = step["arguments"]
    return f"{step['name']}({arguments if isinstance(arguments, str) else jsonio.dumps(arguments)})"


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    if (middle := len(steps) - 2 * _STEPS_AT_EACH_END) > 1:
        yield from step_lines(steps[:_STEPS_AT_EACH_END])
        yield f"{'':4}({middle:,} more steps; --json and the page have them all)"
        steps = steps[-_STEPS_AT_EACH_END:]
    for step in steps:
        text = excerpt(step_text(step), 300) or "(empty)"
        yield f"{step['number']:3} {excerpt(step['kind'], 20):6} {text}"
        if "result" in step:
            yield f"{'':4}{'->':6} {excerpt(step['result'], 300) or '(empty)'}"


def state_lines(state: object) -> Iterator[str]:
    # A key may hold a line break, which must not start a line of its own.
    return (line.replace("\n", "\\n") for line in listing(state, _MOST_STATE_LINES))


def contrasts(row: JsonObject) -> Iterator[Contrast]:
    """Of a fixed or a broken row."""
    if "parting" in row:
        found = row["parting"]
        yield _of_parting(found) if found else Contrast("A and B took the same steps.", [])
    if (changes := row.get("state_differences")) is not None:
        count, shown = changes["count"], len(changes["first"])
        said = f"differ in {counted(count, 'place')}" if count else "are the same"
        more = f", of which these are the first {shown}" if shown < count else ""
        yield Contrast(f"The final states {said}{more}.", _rows(changes, "state"))


def _of_parting(found: Parting) -> Contrast:
    a, b = found["a"], found["b"]
    how = {
        "call": "it makes another call",
        "result": "the same call has another result",
        "words": "the calls are the same, and only the words differ",
    }[over := found["over"]]
    if over == "call" and not (b and b["kind"] == CALL):
        how = "it makes no more calls, where A does"
    elif over == "call" and not (a and a["kind"] == CALL):
        how = "it makes a call, where A makes no more"
    elif found["arguments"]:
        how = "it calls the same tool with other arguments"
    where = f"at step {b['number']}" if b else "at its end"
    sentence = f"B parts from A {where}: {how}."
    if found["earlier"]:
        sentence += f" Words or results differ from step {found['earlier']} on."
    texts = (
        (step.get("result", "(none)") if over == "result" else step_text(step)) if step else ""
        for step in (a, b)
    )
    x, y = where_they_differ(*(" ".join(text.split()) for text in texts))
    label = b["name"] if b and over == "result" else "step"
    rows = [(label, _numbered(a, x), _numbered(b, y))]
    return Contrast(sentence, rows + _rows(found["arguments"], "arguments"))


def _numbered(step: Step | None, text: str) -> str:
    return f"{step['number']} {step['kind']}: {text or '(empty)'}" if step else "(it has ended)"


def _rows(changes: Differences | None, whole: str) -> list[tuple[str, str, str]]:
    def shown(text: str | None) -> str:
        return "(absent)" if text is None else text or "(no line of its own)"

    first = changes["first"] if changes else []
    return [(each["path"] or whole, shown(each["a"]), shown(each["b"])) for each in first]


def contrast_lines(row: JsonObject) -> Iterator[str]:
    for sentence, rows in contrasts(row):
        yield sentence
        for label, *texts in rows:
            yield f"  {excerpt(label, 200)}"
            for letter, text in zip("AB", texts, strict=True):
                yield from (f"    {letter}  {line}" for line in text.split("\n"))
