"""What earlier releases stored, brought up to date as it is opened."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evals.core import JsonObject, SampleKey
from evals.core.model_spec import MODEL_SECTIONS
from evals.core.spec import RunSpec
from evals.store.events import Line, is_outcome, key_of
from evals.util.legacy_paths import current_path

#: In place of a call's `params_hash` or `variant`, where its log did not say. It fits any.
ANY = "*"
#: Saved configs of `model=http` have this key, and the cache's keys were made with it.
RETIRED_HTTP_ARG = "restart_conversations"


def upgrade_config(values: JsonObject) -> None:
    rivals = values["rivals"] if isinstance(values.get("rivals"), list) else []
    sections = *map(values.get, (*MODEL_SECTIONS, "solver")), *rivals
    for section in (each for each in sections if isinstance(each, dict)):
        if section.get("api") == "http" and isinstance(section.get("args"), dict):
            section["args"].pop(RETIRED_HTTP_ARG, None)
        if isinstance(section.get("class"), str):
            section["class"] = current_path(section["class"])


def as_it_was_asked(saved: RunSpec) -> RunSpec:
    """With what it takes to make the same prompts again, for a resume or a rescore.

    Release 1.0 shuffled the options of every multiple-choice question, and releases before 1.2 took
    all data as it was written. Before 1.3, a later turn was sent only the text of earlier ones.
    They had no keys for that.
    """
    args = dict(saved.eval.args)
    if args.keys() >= {"dataset", "instructions", "extract", "strict"}:
        args.setdefault("shuffle", "always")
    args.setdefault("verbatim", True)
    if "checks" in args and "sandbox" in args:
        args.setdefault("history", "text")
    return saved.model_copy(update={"eval": saved.eval.model_copy(update={"args": args})})


def upgraded(lines: Iterable[Line]) -> Iterator[Line]:
    """A log's lines as format 2 has them. Any that are so already come through unchanged."""
    tool_calls: dict[SampleKey, Counter[str]] = {}
    calling: dict[SampleKey, JsonObject] = {}
    for line in lines:
        if is_outcome(line):
            tool_calls.pop(key_of(line), None)
            calling.pop(key_of(line), None)
        elif line.get("call"):
            data = line["data"]
            # Format 1 never ran a tool again, so it did not say which call a later one replaces.
            if line["type"] == "tool_call" and "nth" not in data:
                seen = tool_calls.setdefault(key_of(line), Counter())
                data["nth"] = seen[line["call"]]
                seen[line["call"]] += 1
            if "params_hash" not in line and "variant" not in line:
                _identify(line, calling.pop(key_of(line), {}))
                if data.get("tool_calls"):
                    calling[key_of(line)] = data
        yield line


def _identify(line: Line, before: JsonObject) -> None:
    """Release 1.0 began by naming a call after its prompt alone.

    A model's call is left without a `params_hash`, and so is matched by the parameters that were
    sent. Those that a user's code recorded need not be the ones that it was asked with.
    """
    line["variant"], data = ANY, line["data"]
    if not line["call"].startswith("model:") or "params" not in data:
        line["params_hash"] = ANY
    # A wrapper's tool calls were only in the event of the model that it asked.
    if line.get("inner") and before.get("sampled") == data.get("sampled", []):
        data["tool_calls"] = before["tool_calls"]
