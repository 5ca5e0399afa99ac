"""One run in this process: new, resumed, one shard of it, or the merging of its shards."""

import contextlib
import functools
import shutil
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from evals.analysis.summary import build_report, final_report
from evals.core import Halt, InputError, Report, SampleError, is_in_episode
from evals.core.exit_codes import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.core.provenance import CodeVersion
from evals.core.spec import RunSpec
from evals.data.files import reading
from evals.engine.budget import Budget
from evals.engine.rebuild import rebuild_log
from evals.engine.run_state import Part, RunOptions, RunState
from evals.engine.scope import Scope, entering, in_run
from evals.models.applications.function import PythonApplication
from evals.models.model import Model
from evals.record import DummyRecorder, LocalRecorder, RecorderBase
from evals.runner import build, delivery, verdict
from evals.runner.build import saved_replies
from evals.runner.ending import below_floor, ending_of, exit_code
from evals.runner.result import JobResult, Observer
from evals.store.batches import BATCHES, running_in
from evals.store.cache import Cache
from evals.store.events import Line, read_log
from evals.store.folder import (
    CONFIG_FILE,
    LOG_FILE,
    REPORT_FILE,
    baseline_folder,
    holding,
    keeping_rows,
    write_spec,
)
from evals.store.ledger import Ledger
from evals.store.log import LogFile
from evals.store.prompts import Prompts
from evals.util import jsonio, redaction
from evals.util.open_files import spare_files
from evals.util.paths import default_cache, write_text
from evals.util.quoting import command_line
from evals.util.user_code import Functions


class Run:
    """Builds the eval of a RunSpec, runs it and writes its report."""

    def __init__(
        self,
        spec: RunSpec,
        folder: Path | None,
        observer: Observer,
        part: Part,
        functions: Functions | None = None,
    ) -> None:
        """With no folder, nothing is written."""
        self.spec, self._observer, self._stage = spec, observer, part.stage
        # A user's code may change the current folder at any time.
        self.folder, self._folder_as_named = folder and folder.absolute(), folder
        self._sends_nothing = part.stage in ("validate", "preview")
        self._resuming = folder is not None and (folder / CONFIG_FILE).exists()
        redaction.register_environment()
        self.recorder = self._make_recorder()
        self._library = build.library_of(spec)
        spec = build.as_it_runs(spec)
        options = RunOptions(
            build.common_args(spec),
            spec.max_samples,
            spec.repeats,
            "auto" if spec.concurrency == "auto" else max(1, spec.concurrency // part.peers),
            spec.tolerate_errors,
            build.models_by_role(spec),
            spec.provenance.rescore_of is not None,
            part,
            functions or {},
            _most_at_once(spec),
            bool(spec.budget.usd or spec.budget.tokens),
            build.withheld_keys(spec),
            spec.trace,
            spec.provenance.draw,
        )
        self.state = RunState(options, self.recorder)
        self.state.on_progress = observer.progress
        self.files = build.data_files(spec, self._library, options.args.encoding, self._remedy())
        is_given_its_data = spec.provenance.draw or spec.provenance.ref or part.stage == "shard"
        self.files.is_resumed = self._resuming or bool(is_given_its_data)
        self._started = False
        #: For a merge: the shards' events.
        self.merged_lines: Iterable[Line] | None = None

    def treat_as_resumed(self) -> None:
        self._resuming = self.files.is_resumed = True
        self.files.remedy = self._remedy()

    def _make_recorder(self) -> RecorderBase:
        spec = self.spec
        models = [spec.model, *spec.rivals, *filter(None, [spec.judge])]
        header = {
            "completion_fns": [model.label for model in models],
            "eval_name": spec.eval.name,
            "base_eval": spec.eval.name.split(".")[0],
            "split": spec.eval.name.split(".")[1],
            "run_config": spec.model_dump(),
            "created_by": spec.user,
            "run_id": spec.run_id,
            "created_at": spec.provenance.created_at,
            "label": spec.model_label,
        }
        recorder: RecorderBase = DummyRecorder(header, log=not self._sends_nothing)
        if self.folder:
            recorder = LocalRecorder(self.folder / LOG_FILE, header)
            recorder.prompts = Prompts()
        recorder.prepare = self._prepare
        return recorder

    def _remedy(self) -> str | None:
        if self.spec.provenance.draw:
            return "Its rows are no longer those that were compared."
        if self._resuming or self._stage == "shard":
            return (
                "Put the old data back to resume, or start a new run with rerun= and "
                "allow_changed_data=true."
            )
        if self.spec.allow_changed_data:
            return None
        return "Put the old data back, or add allow_changed_data=true to go on with the new."

    def __call__(self) -> JobResult:
        """Raises InputError if the run cannot start; once it has, it ends in a report."""
        run = self.state
        with run.resources, in_run(run), reading(self.files):
            if self.folder and self.folder.exists() and self._stage != "merge":
                run.resources.enter_context(holding(self.folder))
            self._equip()
            with contextlib.chdir(Path()):  # It comes back here, wherever a user's code goes.
                returned = self._guarded(self._evaluate)
            if self._sends_nothing:
                return JobResult(exit_code=COMPLETE)
            if not self._started and run.halted:
                return JobResult(
                    problem=run.halted, exit_code=INTERRUPTED if run.interrupted else INCOMPLETE
                )
            return self._conclude(returned)

    def _equip(self) -> None:
        spec, run, guards = build.as_it_runs(self.spec), self.state, self.state.guards
        is_shard = self._stage == "shard"
        self._forwarder = None if is_shard else delivery.forwarder_for(spec, self.folder or Path())
        if spec.cache and self.folder:
            guards.cache = Cache(Path(spec.cache_path or default_cache()).expanduser(), run.warn)
            run.resources.callback(guards.cache.close)
        if spec.budget.usd or spec.budget.tokens:
            ledger, part = None, run.options.part
            if part.ledger:
                ledger = Ledger(part.ledger, spec.run_id, part.shard if is_shard else None)
                run.resources.enter_context(ledger.taking_part())
            guards.budget = Budget(spec.budget, run.log.tally, ledger, run.rounds)
        guards.saved_replies = saved_replies(spec)
        if spec.until and self.folder:
            baseline_folder(spec.provenance.race, self.folder)

    def _evaluate(self) -> object:
        run, recorder = self.state, self.recorder
        evaluation = build.build_eval(build.as_it_runs(self.spec), run, self._library, self.files)
        if evaluation.is_declarative():  # Other evals need not say what their range is.
            verdict.refuse_wide_margin(self.spec.margin, evaluation.score_ranges)
        recorder.spec["ranges"] = evaluation.score_ranges
        recorder.spec["lower_is_better"] = evaluation.lower_is_better
        recorder.keeps_events = not (recorder.file and evaluation.is_declarative())
        with entering(Scope(run, run.outside)):
            return evaluation.run(recorder)

    def _guarded(self, evaluate: Callable[[], object]) -> object:
        run = self.state
        try:
            return evaluate()
        except KeyboardInterrupt:
            run.halt("Interrupted.", interrupted=True)
            if self._sends_nothing:
                raise
        except Halt as halt:
            if str(halt):
                run.halt(str(halt))
        except Exception as error:
            reason = _explained(error, self.spec)
            if not self._started:
                raise InputError(reason) from error
            if not run.halted:
                with contextlib.suppress(Halt):
                    details = redaction.scrub("".join(traceback.format_exception(error)))
                    self.recorder.record_error(reason, error, traceback=details)
                run.halt(reason)
        return None

    def _prepare(self) -> None:
        """Runs once, when the input has been validated and before the first request."""
        if self._sends_nothing:
            return
        run, recorder = self.state, self.recorder
        models = [each for each in run.participants if isinstance(each, Model)]
        asked = [m for m in models if not (run.options.is_rescore and is_in_episode(m.role))]
        asked = [] if self._stage == "merge" else asked
        for model in asked:
            model.backend.connect()
        run.chores[:0] = [model.pricing.load for model in asked if model.pricing]
        most, wanted = run.options.most_at_once, run.options.concurrency
        if most and wanted != "auto" and wanted > most:
            run.warn(
                f"The limit on open files allows {most:,} requests at once. Raise `ulimit -n`."
            )
        recorder.spec["planned"] = run.planned
        if self.folder and recorder.file:
            self._prepare_folder(self.folder, recorder.file)
        self._started = True
        addresses = [_whereabouts(model) for model in asked if model.backend.address]
        self._observer.starting(self.spec, self._folder_as_named, list(dict.fromkeys(addresses)))
        if self._forwarder:
            recorder.next_event_id = max(recorder.next_event_id, self._forwarder.start())

    def _prepare_folder(self, folder: Path, file: LogFile) -> None:
        run = self.state
        if not folder.exists():
            run.resources.enter_context(holding(folder))
        if self._stage == "shard":
            file.images = folder.parent.parent / "images"
        else:
            self.save_config(folder)
            run.log.spec["run_config"] = jsonio.plain(self.spec.model_dump())
        lines = self.merged_lines
        if lines is None and file.path.exists():
            lines = (line for _, _, line in read_log(file.path))
        if lines is not None:
            run.guards.replay = rebuild_log(run.log, file, lines, merging=self._stage == "merge")
        (folder / REPORT_FILE).unlink(missing_ok=True)

    def save_config(self, folder: Path) -> None:
        """With the files that have been read so far."""
        kept = self.files.expected if self._resuming else {}
        data = list((kept | self.files.read).values())
        spec = self.spec.with_provenance(data=data, application=self.application)
        spec = spec.with_provenance(function=self.function)
        self.spec = keeping_rows(spec, folder)
        write_spec(self.spec, folder)

    @functools.cached_property
    def application(self) -> CodeVersion | None:
        """The version of the code that gave the run its first replies."""
        now = next((function.code_version() for function in self._tested_functions()), None)
        first = self.spec.provenance.application
        if first and now and first != now:
            self.state.warn(
                f"The application was at {first} when this run began, and is now at {now}. "
                "The run has replies of both; rerun= asks for all of them again."
            )
        return first or now

    @functools.cached_property
    def function(self) -> dict[str, str] | None:
        now = next((function.describe() for function in self._tested_functions()), None)
        return self.spec.provenance.function or redaction.conceal(now)

    def _tested_functions(self) -> list[PythonApplication]:
        tested = (each.backend for each in self.state.participants if each.role == "model")
        return [backend for backend in tested if isinstance(backend, PythonApplication)]

    def _conclude(self, returned: object) -> JobResult:
        run, recorder = self.state, self.recorder
        recorder.start()
        if stopped := run.options.part.stopped:
            run.halt(stopped)
        for failure in *run.outside.failures.values(), *recorder.failures_outside_samples():
            run.halt(f"A request outside the sample loop failed: {failure}")
        self._warn_of_running_batches()
        with recorder.sealed():
            if not isinstance(returned, Mapping):
                returned = recorder.tally.means()
            comparison = (
                None if self._stage == "shard" else verdict.own(run, self.spec, self.folder)
            )
            ending = ending_of(run, self.spec, comparison)
            report = build_report(recorder.spec, recorder.tally, _scrubbed(returned), ending)
            result = JobResult(
                report, self._folder_as_named, exit_code=exit_code(run, report, self.spec.min_score)
            )
            try:
                recorder.record_final_report(final_report(report), ending=ending.model_dump())
            except Halt as halt:
                report["status"], report["stopped"] = "incomplete", str(halt)
                result.exit_code = INCOMPLETE
        if result.exit_code == GATE_FAILED:
            result.problem = below_floor(report, self.spec.min_score)
        if self.folder:
            self._hand_over(self.folder, report, result)
        return result

    def _warn_of_running_batches(self) -> None:
        if self.folder and self._stage != "shard" and (running := running_in(self.folder)):
            names = ", ".join(record.id or "one that was being created" for record in running)
            folder = self._folder_as_named
            resume, cancel = ([f"resume={folder}"], ["cancel", str(folder)])
            self.state.warn(
                f"Batches are still running, and will be billed: {names}. To collect them, or to "
                f"cancel them:\n  {command_line(resume)}\n  {command_line(cancel)}"
            )

    def _hand_over(self, folder: Path, report: Report, result: JobResult) -> None:
        problems = []
        if self._forwarder:
            patience = 0.5 if self.state.interrupted else None
            report["undelivered_events"] = undelivered = self._forwarder.close(patience)
            if undelivered:
                cause = f" ({self._forwarder.error})" if self._forwarder.error else ""
                problems.append(
                    f"{undelivered} events were not delivered{cause}. "
                    "The local log has them, and resume= sends them."
                )
                allowed, total = self.spec.recorder.max_undelivered, self.recorder.next_event_id + 1
                if allowed is not None and undelivered > allowed * total:
                    result.exit_code = result.exit_code or INCOMPLETE
        try:
            if self._stage != "shard":
                if len(self.files.read) > len(self.spec.provenance.data):
                    self.save_config(folder)
                problems += filter(None, [delivery.copy_log(self.spec, folder)])
            write_text(folder / REPORT_FILE, jsonio.dumps(report, indent=2) + "\n")
            # The log now has all that they gave.
            if report["status"] == "complete" and not running_in(folder):
                shutil.rmtree(folder / BATCHES, ignore_errors=True)
        except OSError as error:
            problems.append(f"Cannot write the report in {folder}: {error.strerror}.")
            result.exit_code = result.exit_code or INCOMPLETE
        result.problem = "\n".join(filter(None, [result.problem, *problems])) or None


def _scrubbed(results: Mapping[str, object]) -> dict[str, object]:
    """An eval may report any text."""
    return dict(redaction.map_text(jsonio.plain(results), lambda _, text: redaction.scrub(text)))


def _most_at_once(spec: RunSpec) -> int | None:
    """Each model may keep that many connections."""
    spare = spare_files()
    return spare and max(1, spare // len(spec.models))


def _whereabouts(model: Model) -> str:
    variable = model.spec.api_key_env
    key = f"key from {variable}" if variable else "no key"
    return f"{model.role} {model.spec.label} at {model.backend.address}, {key}"


def _explained(error: Exception, spec: RunSpec) -> str:
    if isinstance(error, InputError | SampleError):
        return redaction.scrub(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or spec.output_dir}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename}, line {frame.lineno}"
    return redaction.scrub(f"{spec.eval.class_} raised {type(error).__name__}: {error} ({where})")
