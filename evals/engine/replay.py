"""Answering calls from a log: the one mechanism behind resume, rescore and merging shards."""

import itertools
import json
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from pathlib import Path

from evals.core import TOKEN_LIMITS, JsonObject, Params, SampleKey
from evals.engine.trial import Call, CallId, Trial, bookkeeping
from evals.store.events import Line, is_outcome, is_paid, key_of, read_log
from evals.util import jsonio, redaction

#: The parameters that templates give defaults for.
TEMPLATE_DEFAULTS = frozenset({"temperature", "max_tokens"})
#: These are sent with another value for each repeat, and are logged as they were sent.
SEEDS = frozenset({"seed", "random_seed"})
# Servers refuse these, and a request then goes without them.
_MAY_BE_DROPPED = TEMPLATE_DEFAULTS | {
    *("top_p", "n", "stop", "seed", "logprobs", "top_logprobs", "logit_bias"),
    *("presence_penalty", "frequency_penalty"),
}


@dataclass
class Replay:
    """What this run's own log holds already."""

    path: Path = Path()
    finished: set[SampleKey] = field(default_factory=set)
    #: Where each sample's lines start, for the samples that have to run again.
    offsets: dict[SampleKey, list[int]] = field(default_factory=dict)
    #: True if any of its lines `may_be_stray`.
    has_strays: bool = False

    def events(self, key: SampleKey) -> list[Line]:
        return _read_at(self.path, self.offsets.get(key, []))

    def take(self, call: Call, overlooked: Set[str]) -> Line | None:
        """The logged answer, which no later call gets."""
        trial, (role, name, _, variant) = call.trial, call.id
        if trial.key not in self.offsets:
            return None
        with bookkeeping:
            if None not in trial.unreplayed:
                trial.unreplayed[None] = _standing(filter(is_paid, self.events(trial.key)))
            lines = trial.unreplayed[None]
            own = [line for line in lines if line["role"] == role]
            # In an unfinished sample, another variant's line may be the only one that was answered.
            alike = (e for e in own if trial.finished or _is_old(e) or e.get("variant") == variant)
            line = _answer([line for line in alike if line["call"] == name], call, overlooked)
            # A prompt with the time or an unseeded draw in it changes; a finished sample stands.
            if line is None and trial.finished:
                kind = f"{call.request.kind}:"
                line = next((line for line in own if line["call"].startswith(kind)), None)
                trial.inexact_replay |= line is not None
            if line:
                lines.remove(line)
            return line

    def pass_over_inner(self, trial: Trial, outer: Line) -> None:
        """Count the calls that a replayed answer was made from, so that no other gets theirs."""
        for inner in (CallId(*names) for names in outer.get("inner", ())):
            trial.count(inner)
            with bookkeeping:
                lines = trial.unreplayed[None]
                if line := next((line for line in lines if _id_of(line) == inner), None):
                    lines.remove(line)


class SavedReplies:
    """Another run's calls, for a rescore."""

    def __init__(self, path: Path, *, with_judge: bool, overlooked: Set[str]) -> None:
        self._path = path
        #: Parameters in which a request may differ from the one that was answered.
        self.overlooked = set(overlooked)
        #: The kinds of the calls that were logged without `params_hash`.
        self._old_kinds: set[str] = set()
        self.has_strays = False
        #: The roles whose function took the row, which a rescore cannot learn by importing it.
        self.took_row: set[str] = set()
        #: By role, call, repeat and loop; then by the sample's row.
        self._offsets: dict[str, dict[int, list[int]]] = {}
        self._row_hashes: dict[tuple[int, int], str | None] = {}
        self._ids: dict[tuple[int, int], str] = {}
        #: Without `params_hash`, a wrapper's tool calls are only in its model's event.
        self._tool_calls: dict[int, list[JsonObject]] = {}
        calling: dict[SampleKey, JsonObject] = {}
        for offset, _, line in read_log(path):
            key = key_of(line)
            place = key.loop, key.row
            self._row_hashes[place] = line.get("row_hash") or self._row_hashes.get(place)
            if is_outcome(line) and "id" in line["data"]:
                self._ids[place] = line["data"]["id"]
            if not line.get("call") or (line["role"] == "judge" and not with_judge):
                continue
            by_row = self._offsets.setdefault(_name(_id_of(line), key), {})
            by_row.setdefault(key.row, []).append(offset)
            self.has_strays |= may_be_stray(line)
            if _row_part(_id_of(line)) and "row" in line["data"].get("params", ()):
                self.took_row.add(line["role"])
            if _is_old(line):
                self._old_kinds.add(line["call"].partition(":")[0])
                inner, data = calling.pop(key, {}), line["data"]
                if line.get("inner") and inner.get("sampled") == data.get("sampled", []):
                    self._tool_calls[offset] = inner["tool_calls"]
                calling |= {key: data} if data.get("tool_calls") else {}

    def predates(self, kind: str) -> bool:
        """True if the log is from when a solver that asked only models was not itself logged."""
        is_solver = kind.startswith("solver.")
        return is_solver and bool(self._old_kinds) and kind not in self._old_kinds

    def take(self, call: Call) -> Line | None:
        """The saved answer, which no later call of this trial gets."""
        trial, prompt = call.trial, CallId(call.id.role, call.id.call, _row_part(call.id))
        with bookkeeping:
            if prompt not in trial.unreplayed:
                trial.unreplayed[prompt] = self._lines(_name(prompt, trial.key), trial)
            if line := _answer(trial.unreplayed[prompt], call, self.overlooked):
                trial.unreplayed[prompt].remove(line)
            return line

    def _lines(self, name: str, trial: Trial) -> list[Line]:
        by_row, row, loop = self._offsets.get(name, {}), trial.key.row, trial.key.loop
        if self._row_hashes.get((loop, row)) != trial.row_hash:
            # The rows were reordered or edited, so the request may be under another sample's id.
            moved = (n for n in by_row if self._row_hashes[loop, n] == trial.row_hash)
            own_id = str(trial.sample.get("id")) if isinstance(trial.sample, dict) else None
            namesakes = (
                n for n in (row, *by_row) if n in by_row and self._ids.get((loop, n), "") == own_id
            )
            fallback = row if row in by_row else next(iter(by_row), row)
            row = next(itertools.chain(moved, namesakes), fallback)
        lines = _read_at(self._path, offsets := by_row.get(row, []))
        for offset, line in zip(offsets, lines, strict=True):
            if offset in self._tool_calls:
                line["data"]["tool_calls"] = self._tool_calls[offset]
        return _standing(lines)


def may_be_stray(line: Line) -> bool:
    """Format 1 began by logging a call from an eval's own thread as that of no sample."""
    return bool(line.get("call")) and _is_old(line) and line["sample_id"] is None


def _is_old(line: Line) -> bool:
    return "params_hash" not in line


def _name(call: CallId, key: SampleKey) -> str:
    return f"{call.role} {call.call} {key.repeat} {key.loop} {_row_part(call)}"


def _row_part(call: CallId) -> str | None:
    """An application's parameters come from the row, so two rows may differ in them alone."""
    return call.params_hash if call.call.startswith("application:") else None


def _id_of(line: Line) -> CallId:
    return CallId(line["role"], line["call"], line.get("params_hash"), line.get("variant"))


def _read_at(path: Path, offsets: list[int]) -> list[Line]:
    with path.open("rb") as file:
        return [json.loads(file.readline()) for offset in offsets if file.seek(offset) >= 0]


def _standing(lines: Iterable[Line]) -> list[Line]:
    """A solver's call that a resume made again has the same `nth`, and the later stands."""
    latest = {(_id_of(e), e["data"].get("nth", -1 - place)): e for place, e in enumerate(lines)}
    return list(latest.values())


def _answer(lines: list[Line], call: Call, overlooked: Set[str]) -> Line | None:
    """Of the lines that have the call's prompt, the first that was asked in the same way."""
    # A variant's own lines come first; in an old log, a wrapper's come before those that it wraps.
    wraps_itself, variant = [call.id.role, call.id.call], call.id.variant
    lines = sorted(
        lines, key=lambda e: (e.get("variant") != variant, wraps_itself not in e.get("inner", ()))
    )
    if same := [line for line in lines if line.get("params_hash") == call.id.params_hash]:
        return same[0]
    fitting = []
    for line in (line for line in lines if overlooked or _is_old(line)):
        # What a user's code recorded as `params` need not be what it was asked with.
        if _is_old(line) and (call.request.kind != "model" or "params" not in line["data"]):
            return line
        asked = line["data"].get("asked_with", line["data"].get("params", {}))
        # A rescore's copy has the parameters of the template that first asked.
        is_copy = line["data"].get("source") == "rescore"
        ignored = overlooked | (TEMPLATE_DEFAULTS if is_copy else set())
        ignored |= SEEDS if not _is_old(line) else set()
        sent, wanted = (_without(p, ignored) for p in (asked, call.request.params))
        dropped = (wanted.keys() - sent.keys()) & _MAY_BE_DROPPED
        if jsonio.digest(sent) == jsonio.digest(_without(wanted, dropped)):
            fitting.append((len(dropped), line))
    return min(fitting, key=lambda fit: fit[0], default=(0, None))[1]


def _without(params: Params, names: Set[str]) -> JsonObject:
    """Also without secrets, and with the token limit under one name."""
    renamed = {"max_tokens" if k in TOKEN_LIMITS else k: v for k, v in params.items()}
    return redaction.conceal_params({k: v for k, v in renamed.items() if k not in names})
