"""Answering calls from a log: the one mechanism behind resume, rescore and merging shards."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from evals.record.base import Trial
from evals.record.local import LocalRecorder
from evals.store.events import Line, is_outcome, is_paid, key_of, read_log, sample_index
from evals.util import jsonio
from evals.util.paths import replacing


def _read_at(path: Path, offsets: Iterable[int]) -> list[Line]:
    with path.open("rb") as file:
        return [json.loads(file.readline()) for offset in offsets if file.seek(offset) >= 0]


@dataclass
class Replay:
    """What this run's own log holds already."""

    path: Path = Path()
    finished: set[str] = field(default_factory=set)
    offsets: dict[str, list[int]] = field(default_factory=dict)

    def events(self, key: str) -> list[Line]:
        return _read_at(self.path, self.offsets[key]) if key in self.offsets else []

    def calls(self, key: str) -> list[Line]:
        """A solver's call that a resume made again has the same `nth`, and the later stands."""
        latest = {
            (line["role"], line["call"], line["data"].get("nth", -1 - place)): line
            for place, line in enumerate(filter(is_paid, self.events(key)))
        }
        return list(latest.values())


class Standing:
    """Given a log's outcomes in order, says which a resume keeps.

    Errors are tried again, and a later sample loop may have been built on their absence.
    """

    def __init__(self) -> None:
        self._last_loop = math.inf

    def __call__(self, outcome: Line) -> bool:
        loop, errored = outcome.get("loop", 0), "error" in outcome["data"]
        if errored:
            self._last_loop = min(self._last_loop, loop)
        return not errored and loop <= self._last_loop


def rebuild_log(recorder: LocalRecorder, lines: Iterable[Line], *, merging: bool) -> Replay:
    """Write the log afresh, with every paid event and the outcomes that still stand.

    A resume drops errors, to try those samples again. A merge keeps them; its lines come numbered.
    """
    replay, stands = Replay(recorder.path), Standing()
    # A sample's derived events are written together, just before its outcome.
    waiting: list[Line] = []
    last_id = -1
    with replacing(recorder.path) as file:
        file.write(f"{jsonio.dumps(recorder.header)}\n".encode())

        def keep(line: Line) -> None:
            replay.offsets.setdefault(key_of(line), []).append(file.tell())
            file.write(f"{jsonio.dumps(line)}\n".encode())
            recorder.tally.add(line)

        for line in lines:
            if "type" not in line:
                continue
            last_id = max(last_id, line["event_id"])
            if is_paid(line):
                keep(line)
            elif not is_outcome(line):
                waiting.append(line)
            else:
                key = key_of(line)
                if key not in replay.finished and (merging or stands(line)):
                    for event in *(e for e in waiting if key_of(e) == key), line:
                        keep(event)
                    replay.finished.add(key)
                    if not recorder.keeps_events or "error" in line["data"]:
                        del replay.offsets[key]
                waiting.clear()
    if not merging:
        # A receiver may have got the earlier final report under the next number.
        recorder.next_event_id = last_id + 2
    return replay


class SavedReplies:
    """Another run's calls, for a rescore."""

    def __init__(self, path: Path, *, with_judge: bool) -> None:
        self._path = path
        self._kinds: set[str] = set()
        #: By request, then by sample, then by which of its identical calls it was.
        self._offsets: dict[str, dict[int, dict[int, int]]] = {}
        self._rows: dict[tuple[int, int], str | None] = {}
        for offset, _, line in read_log(path):
            loop, index = line.get("loop", 0), sample_index(line.get("sample_id"))
            self._rows[loop, index] = line.get("row_hash") or self._rows.get((loop, index))
            if line.get("call") and (with_judge or line["role"] != "judge"):
                self._kinds.add(line["call"].partition(":")[0])
                name = _name(line["role"], line["call"], line["repeat"], loop)
                offsets = self._offsets.setdefault(name, {}).setdefault(index, {})
                offsets[line["data"].get("nth", len(offsets))] = offset

    def find(self, role: str, call: str, trial: Trial, nth: int) -> Line | None:
        samples = self._offsets.get(_name(role, call, trial.repeat, trial.loop), {})
        index = sample_index(trial.sample_id)
        if self._rows.get((trial.loop, index)) != trial.row_hash:
            # The rows were reordered or edited, so the request may be under another sample's id.
            moved = (n for n in samples if self._rows[trial.loop, n] == trial.row_hash)
            index = next(moved, index if index in samples else next(iter(samples), index))
        offsets = [offset for _, offset in sorted(samples.get(index, {}).items())]
        return _read_at(self._path, [offsets[nth]])[0] if nth < len(offsets) else None

    def has_kind(self, kind: str) -> bool:
        return kind in self._kinds


def _name(role: str, call: str, repeat: int, loop: int) -> str:
    return f"{role} {call} {repeat} {loop}"
