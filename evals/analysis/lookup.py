"""From the names that a command is given to the runs that it reads and the file that it writes."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from evals.analysis.results import Results, runs_in
from evals.core import InputError, closest
from evals.store.folder import (
    CONFIG_FILE,
    LOG_FILE,
    REPORT_FILE,
    SWEEP_FILE,
    job_folders,
)
from evals.store.names import locate, locate_each


class NamedRuns(NamedTuple):
    """Runs, with the names that they were asked for by."""

    runs: list[Results]
    references: Sequence[str]
    output_dir: str

    def not_run(self) -> list[str]:
        """The labels of a sweep's jobs that left no log, and of another tool's tasks."""
        paths = (locate(each, self.output_dir) for each in self.references)
        return [job for path in paths for job in _not_run_at(path)]


def open_runs(
    references: Sequence[str],
    output_dir: str,
    filter_name: str | None,
    sweeps: Sequence[str | None] = (),
) -> NamedRuns:
    """The run that each reference names, or each run of its sweep.

    `sweeps` has, for each reference, the sweep that its run counts as a part of if it is in none.
    """
    runs = []
    for path, sweep in zip_longest(locate_each(references, output_dir), sweeps):
        for run in _runs_at(path, filter_name):
            run.sweep = run.sweep or sweep
            runs.append(run)
    known = list(dict.fromkeys(name for run in runs for name in run.filters))
    if filter_name is not None and not known:
        raise InputError("--filter is for the logs of lm-eval, and none of these is one.")
    if filter_name is not None and filter_name not in known:
        hint = closest(filter_name, known) or f" They have {', '.join(known)}."
        raise InputError(f"No log has the filter {filter_name}.{hint}")
    for run in runs if len({run.tool for run in runs}) > 1 else ():
        run.use_common_name()
    return NamedRuns(runs, references, output_dir)


def _runs_at(path: Path, filter_name: str | None) -> list[Results]:
    if (path / LOG_FILE).is_file():
        return [Results(path)]
    if not (path / SWEEP_FILE).is_file():
        return _logs_as_sweep(path, filter_name) or runs_in(path, filter_name)
    name = path.resolve().name
    if not (runs := [Results(folder, job, name) for job, folder in job_folders(path) if folder]):
        raise InputError(f"No job of the sweep {path} has started.")
    return runs


def _logs_as_sweep(path: Path, filter_name: str | None) -> list[Results]:
    from evals.interop.detection import logs_in

    runs = [run for log in logs_in(path) for run in runs_in(log, filter_name)]
    for run in runs:
        # lm-eval names a folder after its model, so only the whole path tells two runs apart.
        run.sweep = str(path)
        run.job = f"model={run.spec['completion_fns'][0]} eval={run.spec['eval_name']}"
    return runs


def reading_notes(runs: Sequence[Results]) -> Iterator[str]:
    """The warnings of other tools' logs. One that many logs share is said once."""
    runs_with: dict[str, list[str]] = {}
    for run in runs:
        for note in run.report["warnings"] if run.foreign else ():
            runs_with.setdefault(note, []).append(run.log.name)
    for note, names in runs_with.items():
        who = ", ".join(names[:2]) + (f" and {len(names) - 2:,} more" if names[2:] else "")
        yield note if len(names) == len(runs) else f"{who}: {note}"


def _not_run_at(path: Path) -> list[str]:
    if (path / SWEEP_FILE).is_file():
        return [label for label, folder in job_folders(path) if not folder]
    if (path / LOG_FILE).is_file():
        return []
    from evals.interop.detection import missing_from

    return missing_from(path)


def output_path(name: str, runs: Sequence[Results]) -> Path:
    """The path, with its folder made, unless writing there would destroy paid work."""
    path = Path(name)
    if path.exists() and not path.is_file():
        raise InputError(f"{name} is a folder or a device. Give the name of a file to write.")
    if path.exists() and (path.name in (CONFIG_FILE, REPORT_FILE, SWEEP_FILE) or _is_log(path)):
        raise InputError(f"{name} is a run's own file. Give another name to write to.")
    for run in runs:
        for data in run.data_files:
            if Path(data["path"]) == path.resolve():
                raise InputError(f"{name} is the data of {run.run_id}. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _is_log(path: Path) -> bool:
    try:
        runs_in(path, None)
    except InputError:
        return path.name == LOG_FILE
    return True
