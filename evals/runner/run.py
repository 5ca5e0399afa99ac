"""One run in this process: new, resumed, one shard of it, or the merging of its shards."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from evals.analysis.summary import Report, build_report, final_report
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.errors import Halt, InputError, SampleError
from evals.core.spec import RunSpec
from evals.data.files import ACTIVE_FILES
from evals.engine.budget import Budget
from evals.engine.context import RunContext, in_run, setting
from evals.engine.replay import SavedReplies, rebuild_log
from evals.models.model import Model
from evals.record import DummyRecorder, LocalRecorder, RecorderBase
from evals.record.base import in_trial
from evals.runner import build, delivery
from evals.runner.ending import below_floor, ending_of, exit_code
from evals.runner.folder import holding
from evals.runner.result import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED, JobResult, Observer
from evals.store.cache import Cache
from evals.store.events import Line, read_log
from evals.store.folder import CONFIG_FILE, LOG_FILE, REPORT_FILE, read_spec, write_spec
from evals.util import jsonio, redaction
from evals.util.paths import default_cache, write_text


class Run:
    def __init__(self, spec: RunSpec, folder: Path | None, observer: Observer, **mode: Any) -> None:
        """`mode` holds RunContext fields. With no folder, nothing is written."""
        self.spec, self.folder, self._observer = spec, folder, observer
        self._resuming = folder is not None and (folder / CONFIG_FILE).exists()
        self.recorder = self._make_recorder(prints=not mode)
        self._library = build.library_of(spec)
        settings: dict[str, Any] = {
            "concurrency": spec.concurrency,
            "on_progress": observer.progress,
            **mode,
        }
        self.context = RunContext(
            self.recorder,
            build.common_args(spec),
            max_samples=spec.max_samples,
            repeats=spec.repeats,
            tolerate_errors=spec.tolerate_errors,
            **settings,
        )
        self.files = build.data_files(
            spec, self._library, self.context.args.encoding, self._remedy()
        )
        self._ranges: dict[str, tuple[float, float]] = {}
        self._started = False
        #: For a merge: the shards' events.
        self.merged_lines: Iterable[Line] | None = None

    def treat_as_resumed(self) -> None:
        self._resuming = True
        self.files.remedy = self._remedy()

    def _make_recorder(self, prints: bool) -> RecorderBase:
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
        recorder = (
            LocalRecorder(self.folder / LOG_FILE, header)
            if self.folder
            else DummyRecorder(header, prints)
        )
        recorder.prepare = self._prepare
        return recorder

    def _remedy(self) -> str | None:
        if self._resuming or self.context.is_shard:
            return (
                "Put the old data back to resume, or start a new run with rerun= and "
                "allow_changed_data=true."
            )
        if self.spec.allow_changed_data:
            return None
        return "Put the old data back, or add allow_changed_data=true to go on with the new."

    def __call__(self) -> JobResult:
        """Raises InputError if the run cannot start; once it has, it ends in a report."""
        run = self.context
        with run.resources, in_run(run), setting(ACTIVE_FILES, self.files):
            if self.folder and self.folder.exists() and not run.is_merge:
                run.resources.enter_context(holding(self.folder))
            self._equip()
            returned = self._guarded(self._evaluate)
            if run.check_only or run.preview:
                return JobResult(exit_code=COMPLETE)
            if not self._started and run.halted:
                return JobResult(
                    problem=run.halted, exit_code=INTERRUPTED if run.interrupted else INCOMPLETE
                )
            return self._conclude(returned)

    def _equip(self) -> None:
        spec, run = self.spec, self.context
        self._forwarder = (
            None if run.is_shard else delivery.forwarder_for(spec, self.folder or Path())
        )
        if spec.cache and self.folder:
            run.cache = Cache(Path(spec.cache_path or default_cache()).expanduser())
            run.resources.callback(run.cache.close)
        if spec.budget.usd or spec.budget.tokens:
            run.budget = Budget(spec.budget, run.shard[1], lambda: self.recorder.tally)
        if source := spec.provenance.rescore_of:
            run.saved_replies = _saved_replies(Path(source), spec)

    def _evaluate(self) -> Any:
        evaluation = build.build_eval(self.spec, self.context, self._library, self.files)
        self._ranges = getattr(evaluation, "score_ranges", {})
        if isinstance(self.recorder, LocalRecorder):
            self.recorder.keeps_events = not getattr(evaluation, "is_stock", bool)()
        with in_trial(self.recorder.trial_named(None)):
            return evaluation.run(self.recorder)

    def _guarded(self, evaluate: Callable[[], Any]) -> Any:
        run = self.context
        try:
            return evaluate()
        except KeyboardInterrupt:
            run.halt("Interrupted.", interrupted=True)
            if run.check_only or run.preview:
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
        """Runs once, when the checks are over and before the first request."""
        run, recorder = self.context, self.recorder
        if run.check_only or run.preview:
            return
        models = [each for each in run.participants if isinstance(each, Model)]
        asked = [
            m for m in models if not run.is_merge and (m.role == "judge" or not run.saved_replies)
        ]
        for model in asked:
            model.connect()
        recorder.spec |= {"planned": run.planned, "ranges": self._ranges}
        if self.folder and isinstance(recorder, LocalRecorder):
            self._prepare_folder(self.folder, recorder)
        self._started = True
        addresses = [f"{m.role} {m.spec.label} at {m.address}, {_key_use(m)}" for m in asked]
        self._observer.starting(self.spec, self.folder, list(dict.fromkeys(addresses)))
        if self._forwarder:
            recorder.next_event_id = max(recorder.next_event_id, self._forwarder.start())

    def _prepare_folder(self, folder: Path, recorder: LocalRecorder) -> None:
        run = self.context
        if not folder.exists():
            run.resources.enter_context(holding(folder))
        if run.is_shard:
            recorder.images = folder.parent.parent / "images"
        else:
            self.save_config(folder)
            recorder.spec["run_config"] = jsonio.plain(self.spec.model_dump())
        lines = self.merged_lines
        if lines is None and recorder.path.exists():
            lines = (line for _, _, line in read_log(recorder.path))
        if lines is not None:
            run.replay = rebuild_log(recorder, lines, merging=run.is_merge)
        (folder / REPORT_FILE).unlink(missing_ok=True)

    def save_config(self, folder: Path) -> None:
        """With the files that have been read so far."""
        kept = self.files.expected if self._resuming else {}
        data = list((kept | self.files.read).values())
        provenance = self.spec.provenance.model_copy(update={"data": data})
        self.spec = self.spec.model_copy(update={"provenance": provenance})
        write_spec(self.spec, folder)

    def _conclude(self, returned: Any) -> JobResult:
        run, recorder = self.context, self.recorder
        recorder.start()
        if run.stopped_in_shard:
            run.halt(run.stopped_in_shard)
        with recorder.sealed():
            if not isinstance(returned, Mapping):
                returned = recorder.tally.means()
            ending = ending_of(run, self.spec, self._ranges)
            report = build_report(recorder.spec, recorder.tally, returned, ending)
            result = JobResult(
                report, self.folder, exit_code=exit_code(run, report, self.spec.min_score)
            )
            try:
                recorder.record_final_report(final_report(report), ending=ending.model_dump())
            except Halt as halt:
                report |= {"status": "incomplete", "stopped": str(halt)}
                result.exit_code = INCOMPLETE
        if result.exit_code == GATE_FAILED:
            result.problem = below_floor(report, self.spec.min_score)
        if self.folder:
            self._hand_over(self.folder, report, result)
        return result

    def _hand_over(self, folder: Path, report: Report, result: JobResult) -> None:
        problems = []
        if self._forwarder:
            patience = 0.5 if self.context.interrupted else None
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
            if not self.context.is_shard:
                if len(self.files.read) > len(self.spec.provenance.data):
                    self.save_config(folder)
                problems += filter(None, [delivery.copy_log(self.spec, folder)])
            write_text(folder / REPORT_FILE, jsonio.dumps(report, indent=2) + "\n")
        except OSError as error:
            problems.append(f"Cannot write the report in {folder}: {error.strerror}.")
            result.exit_code = result.exit_code or INCOMPLETE
        result.problem = "\n".join(filter(None, [result.problem, *problems])) or None


def _saved_replies(source: Path, spec: RunSpec) -> SavedReplies:
    if not (source / LOG_FILE).is_file():
        raise InputError(f"The run to rescore, {source}, has no {LOG_FILE}.")
    judges = (
        {"judge": (s.judge or s.model).model_dump(), "asked": s.eval.args.get("eval_kwargs") or {}}
        for s in (read_spec(source), spec)
    )
    same_judge = all(map(HOW_IT_RAN.fullmatch, differences(*judges)))
    return SavedReplies(source / LOG_FILE, with_judge=same_judge)


def _key_use(model: Model) -> str:
    variable = model.spec.api_key_env
    return f"key from {variable}" if variable else "no key"


def _explained(error: Exception, spec: RunSpec) -> str:
    if isinstance(error, InputError | SampleError):
        return redaction.scrub(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename or spec.output_dir}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename}, line {frame.lineno}"
    return redaction.scrub(f"{spec.eval.class_} raised {type(error).__name__}: {error} ({where})")
