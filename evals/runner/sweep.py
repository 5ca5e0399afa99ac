"""A sweep's folder: the list of its jobs, from which any that did not finish can be run."""

from __future__ import annotations

import os
from pathlib import Path

from evals.config.invocation import Invocation
from evals.config.plan import Job, Plan, Planner, resumed
from evals.core import InputError, JsonObject
from evals.runner.planning import saved_job
from evals.store.events import new_run_id
from evals.store.folder import (
    SWEEPS,
    folder_of,
    keeping_rows,
    read_manifest,
    write_manifest,
)
from evals.util import redaction


class Sweep:
    """A plan of several jobs, with the folder that lists them."""

    def __init__(self, folder: Path | None, plan: Plan, origin: JsonObject) -> None:
        """`origin` is what it takes to compose a job again, besides its overrides."""
        self.folder, self.plan, self._origin = folder, plan, origin
        #: Each job's run folder; None if it has no spec or writes no files.
        self.run_folders = [folder_for(job) for job in plan.jobs]

    @classmethod
    def new(cls, plan: Plan, invocation: Invocation) -> Sweep:
        specs = [job.spec for job in plan.jobs if job.spec]
        if len(specs) > 1 and any(s.record_path and not s.record_path.endswith("/") for s in specs):
            raise InputError("In a sweep, record_path must be a folder: end it with /.")
        writing = [spec for spec in specs if spec.recorder.name != "console"]
        folder = (
            Path(writing[0].output_dir).expanduser() / SWEEPS / new_run_id() if writing else None
        )
        origin = {
            "config_dirs": specs[0].provenance.config_dirs,
            "config_name": invocation.config_name,
            "mode": invocation.mode,
            "source": folder and invocation.mode and _relative(invocation.source, folder),
        }
        return cls(folder, plan, origin)

    @classmethod
    def reopen(cls, invocation: Invocation) -> Sweep:
        folder = invocation.source
        manifest = read_manifest(folder)
        origin = {key: value for key, value in manifest.items() if key not in ("format", "jobs")}
        sweep = cls(folder, Plan(is_sweep=True), origin)
        for saved in manifest["jobs"]:
            job, run_folder = sweep._reopened(saved, folder, invocation)
            sweep.plan.jobs.append(job)
            sweep.run_folders.append(run_folder)
        return sweep

    def _reopened(
        self, saved: JsonObject, folder: Path, invocation: Invocation
    ) -> tuple[Job, Path | None]:
        job = Job(saved["overrides"], label=saved["label"])
        run_folder, spec = saved_job(saved, folder)
        if spec:
            job.spec, self.plan.launcher = resumed(invocation, spec)
            return job, run_folder
        # It could not be composed; what it lacked may be there now.
        mode, source = self._origin.get("mode"), saved.get("source") or self._origin.get("source")
        job.source = Path(os.path.normpath(folder / source)) if mode and source else None
        lines = ([f"{mode}={job.source}"] if mode else []) + job.overrides + invocation.overrides
        name = self._origin.get("config_name", "config")
        try:
            again = Invocation(lines, False, self._origin["config_dirs"], name)
            if again.names_a_sweep:  # It has no run to follow.
                raise InputError(saved["error"])
            job.spec = Planner(again).plan().jobs[0].spec
        except InputError as error:
            job.error = str(error)
        return job, folder.resolve().parent.parent / job.spec.run_id if job.spec else None

    def save(self) -> None:
        if self.folder is None:
            return
        for job in self.plan.jobs:
            job.spec = job.spec and keeping_rows(job.spec, self.folder)
        jobs = [
            {
                "label": job.label,
                "overrides": [redaction.scrub(line) for line in job.overrides],
                "folder": run_folder and _relative(run_folder, self.folder),
                "source": job.source and _relative(job.source, self.folder),
                "error": job.error,
                "config": job.spec and job.spec.model_dump(),
            }
            for job, run_folder in zip(self.plan.jobs, self.run_folders, strict=True)
        ]
        write_manifest(self.folder, {**self._origin, "jobs": jobs})


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def folder_for(job: Job) -> Path | None:
    return folder_of(job.spec) if job.spec and job.spec.recorder.name != "console" else None
