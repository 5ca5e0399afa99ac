"""The command that gives A the samples that it lacks for a comparison."""

import re

from evals.analysis.comparing.pairing import Pairing, goes_by_question
from evals.analysis.results import Results
from evals.core.spec import PASSED_ROWS
from evals.interop.log import PROMPTFOO
from evals.prompt.base import as_chat
from evals.store.events import is_paid
from evals.store.folder import ROWS_FILE
from evals.util import jsonio
from evals.util.quoting import command_line
from evals.wording import Command, Quote


def how_to_pair(pairing: Pairing, quote: Quote = str) -> str | None:
    """A sentence. None if no run of ours can mend what is missing."""
    a, b = pairing.runs
    if goes_by_question(a, b):
        what = "vars and assertions" if a.tool == PROMPTFOO else "question and target"
        return None if pairing.a else f"Samples pair only where the {what} are the same."
    if a.foreign or b.foreign or a is b:
        return None
    # A resume of a rescore would look for the same saved replies, and miss them again.
    lacks_replies = "no_saved_reply" in a.tally.errors
    if lacks_replies and not a.config["provenance"].get("rescore_of"):
        return "A's data lacks some recorded replies. Fill them in, and run it again."
    if pairing.padded is pairing and not (pairing.dropped or lacks_replies):
        if not a.tally.errors:
            return None
        resume = Command(command_line([f"resume={a.folder}"]))
        return f"To ask A's failed samples again: {quote(resume)}"
    # A rescore costs nothing, but has replies only to the questions that A was asked.
    is_free = not lacks_replies and _questions(b) <= _questions(a)
    words = [f"{'rescore' if is_free else 'rerun'}={a.folder}", "allow_changed_data=true"]
    data = b.eval_arg("samples_jsonl")
    if data == PASSED_ROWS:
        words.append(_override("eval.args.samples_jsonl", str(b.folder / ROWS_FILE)))
    elif data != a.eval_arg("samples_jsonl"):
        words.append(_override("eval.args.samples_jsonl", str(data)))
    for name, unset in ("checks", []), ("named_checks", {}), ("scripts", {}), ("threshold", None):
        if (a.eval_arg(name) or unset) != (theirs := b.eval_arg(name) or unset):
            words.append(_override(f"eval.args.{name}", jsonio.dumps(theirs)))
    if (most := b.config["max_samples"]) != a.config["max_samples"]:
        words.append(f"max_samples={most or 'null'}")
    is_code = not is_free and a.config["model"]["api"] in ("python", "http")
    how = "make a new A" + (" from A's version of the application" if is_code else "")
    return f"To pair every row, {how}: {quote(Command(command_line(words)))}"


def _questions(run: Results) -> set[str]:
    """A digest of each thing that a user said to its model."""
    calls = (line["data"] for line in run.lines() if is_paid(line) and line["role"] == "model")
    chats = (as_chat(call["prompt"], "user") for call in calls if call.get("prompt"))
    return {jsonio.digest(m) for chat in chats for m in chat if m["role"] == "user" or not chat[1:]}


def _override(key: str, text: str) -> str:
    """Hydra takes the text as it is: backslashes are doubled before what it would act on."""
    if re.fullmatch(r"[\w./-]+", text, re.ASCII):
        return f"{key}={text}"
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + (m[2] and "\\'"), text)
    return f"{key}='{text}'"
