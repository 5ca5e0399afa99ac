"""Opening a run: a folder of ours, or a log that another tool wrote."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from evals.analysis.summary import RunEnding, build_report
from evals.core import InputError, JsonObject, Report
from evals.core.provenance import Draw, Race, Sides
from evals.core.settings import validated
from evals.core.spec import VERSUS_CLASS
from evals.interop.log import SIGNS_OF_DAMAGE, ForeignLog
from evals.interop.openai_evals import OpenAIEvalsLog
from evals.store.events import Line, read_log
from evals.store.folder import LOG_FILE, baseline_folder, draw_folders, read_report
from evals.store.prompts import with_whole_prompts
from evals.store.tally import Tally
from evals.store.upgrade import upgrade_config
from evals.util.quoting import command_line


class Results:
    """A saved run, read from its log when something is first asked of it."""

    def __init__(
        self, path: Path, job: str = "", sweep: str | None = None, foreign: ForeignLog | None = None
    ) -> None:
        """`job` is what sets the run apart in its sweep, and `sweep` is that sweep's name.

        `foreign` is the run, if another tool's file has been read already.
        """
        self.log = path / LOG_FILE if path.is_dir() else path
        self.job, self.sweep = job, sweep
        if not self.log.is_file():
            raise InputError(f"{path} is not a run's folder: it has no {LOG_FILE}.")
        found = [foreign] if foreign else _converted(self.log, None)
        if found[1:]:
            raise InputError(f"{path} holds {len(found)} runs, and only one can be used here.")
        self.foreign = found[0] if found else None
        self.spec = self.foreign.spec if self.foreign else _first_line(self.log)
        if not self.foreign and "format" not in self.spec:
            self.foreign = OpenAIEvalsLog(self.log, self.spec)
        self.run_id = str(self.spec.get("run_id"))
        self.config: JsonObject = self.spec.get("run_config") or {}
        if isinstance(self.config, dict) and "provenance" in self.config:
            upgrade_config(self.config)
        try:
            self.data_hashes = [str(file["sha256"]) for file in self.data_files]
        except SIGNS_OF_DAMAGE as error:
            raise InputError(f"{self.log}: its spec is damaged.") from error

    @property
    def folder(self) -> Path:
        return self.log.parent

    @property
    def created_at(self) -> str:
        return str(self.spec.get("created_at") or "")

    @property
    def provenance(self) -> JsonObject:
        """Empty for another tool's log."""
        return self.config.get("provenance") or {}

    @property
    def code_version(self) -> JsonObject:
        """The commit of its application, or else of the folder that it was started in."""
        return self.provenance.get("application") or self.provenance.get("checkout") or {}

    @property
    def data_files(self) -> list[JsonObject]:
        return self.provenance.get("data") or []

    @property
    def samples_file(self) -> JsonObject | None:
        name = self.eval_arg("samples_jsonl")
        return next((file for file in self.data_files if file["name"] == name), None)

    @property
    def tool(self) -> str | None:
        """The tool that wrote the log, if we did not."""
        return self.foreign.tool if self.foreign else None

    @property
    def filters(self) -> Sequence[str]:
        """Those of a log of lm-eval. The first is the one that is read."""
        return self.foreign.filters if self.foreign else ()

    @property
    def name(self) -> str:
        return self.job or self.label or str(self.report["model"])

    @property
    def label(self) -> str:
        """The name that the user gave the run."""
        return str(self.config.get("label") or "")

    @property
    def is_complete(self) -> bool:
        return self.report["status"] == "complete"

    @property
    def eval_class(self) -> str:
        return str((self.config.get("eval") or {}).get("class"))

    @property
    def is_versus(self) -> bool:
        """True if a judge compared two replies in each sample."""
        return self.eval_class == VERSUS_CLASS

    @property
    def sides(self) -> Sides | None:
        """The runs that those replies are from."""
        found = self.provenance.get("versus")
        return validated(Sides, found, "provenance.versus") if found and self.is_versus else None

    @property
    def race(self) -> Race | None:
        """Set if the run was free to stop when its verdict was known."""
        found = "batch_ends" in self.spec and self.provenance.get("race")
        return validated(Race, found, "provenance.race") if found else None

    @property
    def draw(self) -> Draw | None:
        """Set if it asked some rows of another run again."""
        found = self.provenance.get("draw")
        return validated(Draw, found, "provenance.draw") if found else None

    def draws_against(self, baseline: "Results") -> "list[Results]":
        """The runs that have asked this one's rows or the baseline's again, to compare the two."""
        folders = draw_folders(self.folder) if self.log.name == LOG_FILE else ()
        both = baseline.run_id, self.run_id
        return [run for run in map(Results, folders) if run.draw and run.draw.between == both]

    def baseline(self) -> "Results | None":
        """The run that it raced, as that stands on disk."""
        return Results(found) if (found := baseline_folder(self.race, self.folder)) else None

    def own_comparison(self) -> "list[Results]":
        """The runs that its own verdict is on, A first. Empty if it has no verdict."""
        if baseline := self.baseline():
            return [baseline, self]
        return [self] if self.is_versus else []

    @property
    def not_asked(self) -> int:
        """How many samples such a run has not come to."""
        if not self.race:
            return 0
        return int(self.spec["planned"] - len(self.tally.outcomes)) // int(self.config["repeats"])

    @property
    def is_limited(self) -> bool:
        """True if a limit or an early stop may have kept it from some rows of its data."""
        limits = self.config.get("limit"), (self.config.get("task") or {}).get("limit")
        most = self.config.get("max_samples")
        is_cut = most and len(self.tally.outcomes) >= most * self.config.get("repeats", 1)
        return bool(is_cut or any(limits) or self.not_asked)

    @property
    def samples_hashes(self) -> list[str]:
        """Those of its data, without the few-shot examples."""
        return [self.samples_file["sha256"]] if self.samples_file else self.data_hashes

    @property
    def common_checks(self) -> object:
        """Those that its config gives to every row, and any threshold."""
        return self.eval_arg("checks") or [], self.eval_arg("threshold")

    def require_all_samples(self, purpose: str) -> None:
        if self.foreign and not self.is_complete:
            raise InputError(f"{purpose} needs all the samples of {self.log}, which is incomplete.")
        if not self.is_complete or self.not_asked:
            resume = f"resume={self.folder}"
            finish = command_line([resume, "until=null"] if self.race else [resume])
            state = "stopped early" if self.is_complete else "is incomplete"
            raise InputError(
                f"{purpose} needs all the samples of {self.run_id}, which {state}. "
                f"To finish it:\n  {finish}"
            )

    def use_common_name(self) -> None:
        """Name its primary score so that other tools' runs share it. Call this before reading."""
        if self.foreign:
            self.foreign.use_common_name()
            self.spec = self.foreign.spec

    def eval_arg(self, name: str) -> object:
        return ((self.config.get("eval") or {}).get("args") or {}).get(name)

    def lines(self) -> Iterator[Line]:
        """The log's lines; another tool's in our shape."""
        return (
            self.foreign.lines()
            if self.foreign
            else with_whole_prompts(line for *_, line in read_log(self.log))
        )

    @functools.cached_property
    def _contents(self) -> tuple[Tally, Line | None]:
        """The tally, and the line that closes the log."""
        tally, closing = Tally(for_pairing=True), None
        for line in self.lines():
            if "final_report" in line:
                closing = line
            try:
                tally.add(line)
            except SIGNS_OF_DAMAGE as error:
                raise InputError(f"{self.log}: event {line.get('event_id')} is damaged.") from error
        return tally, closing

    @property
    def tally(self) -> Tally:
        return self._contents[0]

    @functools.cached_property
    def report(self) -> Report:
        if self.log.name == LOG_FILE and (saved := read_report(self.folder)):
            return saved
        tally, closing = self._contents
        try:
            return self._rebuilt_report(tally, closing)
        except SIGNS_OF_DAMAGE as error:
            raise InputError(f"{self.log}: its spec or its final report is damaged.") from error

    def _rebuilt_report(self, tally: Tally, closing: Line | None) -> Report:
        returned = closing["final_report"] if closing else tally.means()
        metrics = {
            k.replace("boostrap", "bootstrap"): v
            for k, v in returned.items()
            if not k.startswith("usage_")
        }
        if closing and "ending" in closing:
            return build_report(self.spec, tally, metrics, RunEnding(**closing["ending"]))
        unclosed = "The log ends without a report: it was killed, or still runs."
        ending = RunEnding(
            status="complete" if closing else "incomplete",
            stopped=None if closing else unclosed,
            planned=self.spec.get("planned") or len(tally.outcomes),
            ranges=self.spec.get("ranges") or {},
            lower_is_better=self.spec.get("lower_is_better") or [],
        )
        return build_report(self.spec, tally, metrics, ending)


def _first_line(log: Path) -> JsonObject:
    first = next(read_log(log), None)
    if first is None or "spec" not in first[2]:
        raise InputError(f"{log} is not an eval log: its first line has no spec.")
    return dict(first[2]["spec"])


def _converted(log: Path, filter_name: str | None) -> Sequence[ForeignLog]:
    if log.name == LOG_FILE or not log.is_file():
        return []
    from evals.interop.detection import converted

    return converted(log, filter_name)


def runs_in(log: Path, filter_name: str | None) -> list[Results]:
    """A file with several is a sweep. lm-eval's is read under `filter_name`, if it has that."""
    runs = [Results(log, foreign=each) for each in _converted(log, filter_name)]
    for number, run in enumerate(runs if runs[1:] else (), 1):
        # Runs with one `log` are taken for the same run.
        run.sweep, run.log = str(log), log.with_name(f"{log.name}#{number}")
    return runs or [Results(log)]


def with_baselines(runs: list[Results]) -> list[Results]:
    """After the runs that they raced, where those are still there and are not among them."""
    known, found = {run.run_id for run in runs}, []
    for run in runs:
        with contextlib.suppress(InputError):
            if (baseline := run.baseline()) and baseline.run_id not in known:
                known.add(baseline.run_id)
                found.append(baseline)
    return found + runs
