"""Asking the rows that flipped again, in rounds, until each is broken, fixed or flaky."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evals import wording
from evals.analysis.comparing.confirmation import DRAWS_ALONE, Confirmation, rows_for_b_alone
from evals.analysis.comparing.flips import repeats_run
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.results import Results
from evals.core import InputError
from evals.core.exit_codes import BAD_INPUT, INTERRUPTED
from evals.core.provenance import Draw
from evals.core.spec import BudgetSpec, RecorderSpec, RunSpec
from evals.engine.run_state import Part
from evals.runner.as_it_was import RECORDED, refuse_todays_system, spec_of, with_its_code
from evals.runner.at_commit.variables import as_given
from evals.runner.result import JobResult, Observer, why_incomplete
from evals.runner.spending import shared_ledger
from evals.runner.unit import Unit
from evals.store.events import new_run_id, now
from evals.store.folder import DRAWS, folder_of, read_spec
from evals.util.user_code import Functions
from evals.version import __version__

logger = logging.getLogger("evals")


@dataclass
class Asking:
    """How a command asks for its draws."""

    observer: Observer
    #: Those that were passed from Python for a run.
    functions_of: Callable[[Results], Functions] = lambda run: {}
    #: In place of B's own.
    budget: BudgetSpec | None = None
    #: True if this command has just made each B, whose code then needs no checking.
    made_b: bool = False


class _Unfinished(Exception):
    """A draw has stopped short, and the same command would go on with it."""


@as_given()
def confirm(run_pairs: Sequence[RunPair], asking: Asking) -> None:
    """It saves the draws, where a new comparison finds them. A failed request leaves some open."""
    drawers: dict[RunPair, _Drawer] = {}
    try:
        while not (confirmation := Confirmation(run_pairs)).is_finished:
            for pair, places in confirmation.open_rows.items():
                if places:
                    drawers[pair] = drawers.get(pair) or _Drawer(pair, run_pairs, asking)
                    drawers[pair].ask(places)
    except _Unfinished as stop:
        has_budget = any(any(pair.b.config["budget"].values()) for pair in run_pairs)
        cure = " To raise the budget, add --budget." if has_budget or asking.budget else ""
        asking.observer.note(f"Stopped: {stop}{cure}")


def obstacle(run_pairs: Sequence[RunPair]) -> str | None:
    """Why their rows cannot be asked again, whatever has or has not changed since."""
    if not any(c.has_draws for pair in run_pairs for c in pair.overall):
        return "Confirming needs a score of each row in two runs, and takes no labels."
    for pair in run_pairs:
        if any(sample.key.loop for sample in pair.pairing.b):
            return "Confirming works only with an eval that calls eval_all_samples once."
        if pair.b.report["model"] == RECORDED:
            return "B's replies are recorded in its data, so they cannot be asked for again."
    return None


class _Drawer:
    """Asks for the draws of one pair of runs."""

    def __init__(self, pair: RunPair, every: Sequence[RunPair], asking: Asking) -> None:
        self._pair, self._every, self._asking = pair, every, asking
        self._why_alone = pair.draws.why_alone
        with _without_warnings():
            try:
                self._b = spec_of(pair.b)
                if not asking.made_b:
                    self._b = with_its_code(self._b, asking.functions_of(pair.b))
            except InputError as error:
                raise InputError(f"B ({pair.b.run_id}) cannot be asked again. {error}") from None
            try:
                if not self._why_alone:
                    self._a = with_its_code(spec_of(pair.a), asking.functions_of(pair.a))
                    refuse_todays_system(pair, self._a, self._b)
            except InputError as error:
                self._why_alone = str(error)

    def ask(self, places: set[int]) -> None:
        pair, number = self._pair, self._pair.draws.rounds + 1
        if not self._why_alone:
            self._announce(number, places, "A and B")
            self._why_alone = self._ask_a(number, places)
        if self._why_alone:
            places = places if pair.draws.why_alone else rows_for_b_alone(pair)
            self._announce(number, places, "B alone")
        result = self._draw(pair.b, self._b, number, places)
        if result.exit_code == BAD_INPUT:
            raise InputError(f"B ({pair.b.run_id}) cannot be asked again. {result.problem}")
        _require_complete(result, pair.b)

    def _announce(self, number: int, places: set[int], sides: str) -> None:
        where = f" of {self._b.eval.name}" if self._every[1:] else ""
        rows = wording.counted(len(places), "row")
        self._asking.observer.note(f"Round {number}{where}: asking {sides} again on {rows}.")

    def _ask_a(self, number: int, places: set[int]) -> str | None:
        """Why it cannot be asked, if that is what comes of it."""
        a = self._pair.a
        result = self._draw(a, self._a, number, places)
        if result.exit_code == BAD_INPUT:
            return result.problem
        has_answered = result.report and result.report["samples"]["scored"]
        if not (has_answered or self._a.provenance.ref or self._pair.draws.rounds):
            return why_incomplete(result)  # Its model may have been retired.
        draw = _require_complete(result, a)
        if served := _served(draw) - _served(a):
            return f"Another model answers in its place: {', '.join(sorted(served))}."
        return None

    def _draw(self, run: Results, spec: RunSpec, number: int, places: set[int]) -> JobResult:
        """One that was begun before is finished, so nothing is paid for twice."""
        pair = self._pair
        samples = pair.pairing.b if run is pair.b else pair.pairing.a
        draw = Draw(
            between=(pair.a.run_id, pair.b.run_id),
            of=run.run_id,
            round=number,
            rows=sorted(samples[place].key.row for place in places),
            why_alone=self._why_alone,
        )
        begun = next((each.folder for each in pair.draws.saved if each.draw == draw), None)
        own = read_spec(begun) if begun else self._spec_for(spec, draw)
        own = own.model_copy(update={"budget": self._asking.budget or self._b.budget})
        unit = Unit(own, begun or folder_of(own), functions=self._asking.functions_of(run))
        with (
            shared_ledger([unit, *self._paid_for(own, begun)], None) as ledger,
            _without_warnings(),
        ):
            unit.part = Part(ledger=ledger)
            self._asking.observer.ended(result := unit(self._asking.observer))
        del pair.draws
        if result.exit_code == INTERRUPTED:
            raise KeyboardInterrupt
        return result

    def _spec_for(self, spec: RunSpec, draw: Draw) -> RunSpec:
        repeats = min(self._b.repeats, self._pair.a.config.get("repeats") or 1)
        settings = {
            "run_id": new_run_id(),
            "output_dir": str(self._pair.b.folder.absolute() / DRAWS),
            "repeats": max(DRAWS_ALONE, self._b.repeats) if draw.why_alone else repeats,
            # Of so few rows, one error would be past any share.
            "tolerate_errors": float(spec.tolerate_errors > 0),
            "recorder": RecorderSpec(name="local"),
            "cache": False,
            "shards": 1,
            **dict.fromkeys(["max_samples", "min_score", "until", "label", "record_path"]),
        }
        own = spec.model_copy(update=settings)
        return own.with_provenance(draw=draw, created_at=now(), version=__version__)

    def _paid_for(self, spec: RunSpec, but: Path | None) -> list[Unit]:
        """What the budget covers: the runs that one command made, and all their draws."""
        runs = [pair.b for pair in self._every]
        runs += [pair.a for pair in self._every if pair.was_made_together]
        runs += [draw for pair in self._every for draw in pair.draws.saved]
        named = {run.run_id: run.folder for run in runs if run.folder != but}
        return [Unit(spec.model_copy(update={"run_id": name}), at) for name, at in named.items()]


def _require_complete(result: JobResult, run: Results) -> Results:
    if not (result.folder and (draw := Results(result.folder)).is_complete):
        raise _Unfinished(why_incomplete(result))
    if not repeats_run(draw, run):
        raise InputError(
            f"The checks of {run.run_id} have been edited since it ran. Grade both runs again "
            "with rescore=, and confirm those."
        )
    return draw


def _served(run: Results) -> set[str]:
    """A server's fingerprint, which follows the name, changes all the time."""
    spend = run.tally.spend.get("model")
    return {name.partition(" (")[0] for name in spend.served} if spend else set()


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Each round would repeat those of the runs. A draw's report has its own."""

    def is_no_warning(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    logger.addFilter(is_no_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_no_warning)
