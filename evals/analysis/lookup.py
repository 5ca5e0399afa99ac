"""From the names that a command is given to the runs that they stand for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evals.analysis.results import Results
from evals.core import InputError, closest
from evals.store.folder import LOG_FILE, SWEEP_FILE, job_folders, locate


def open_runs(
    references: Sequence[str], output_dir: str, filter_name: str | None
) -> list[list[Results]]:
    """For each reference, the run that it names, or each run of its sweep."""
    found = [_runs_at(locate(each, output_dir), filter_name) for each in references]
    runs = [run for each in found for run in each]
    known = list(dict.fromkeys(name for run in runs for name in run.filters))
    if filter_name is not None and not known:
        raise InputError("--filter is for the logs of lm-eval, and none of these is one.")
    if filter_name is not None and filter_name not in known:
        hint = closest(filter_name, known) or f" They have {', '.join(known)}."
        raise InputError(f"No log has the filter {filter_name}.{hint}")
    for run in runs if len({run.tool for run in runs}) > 1 else ():
        run.use_common_name()
    return found


def _runs_at(path: Path, filter_name: str | None) -> list[Results]:
    if (path / LOG_FILE).is_file():
        return [Results(path)]
    if not (path / SWEEP_FILE).is_file():
        return _logs_as_sweep(path, filter_name) or [Results(path, filter_name=filter_name)]
    name = path.resolve().name
    if not (runs := [Results(folder, job, name) for job, folder in job_folders(path) if folder]):
        raise InputError(f"No job of the sweep {path} has started.")
    return runs


def _logs_as_sweep(path: Path, filter_name: str | None) -> list[Results]:
    from evals.interop.detection import logs_in

    # lm-eval names a folder after its model, so only the whole path tells two runs apart.
    runs = [Results(log, sweep=str(path), filter_name=filter_name) for log in logs_in(path)]
    for run in runs:
        run.job = f"model={run.spec['completion_fns'][0]} eval={run.spec['eval_name']}"
    return runs


def reading_notes(runs: Sequence[Results]) -> Iterator[str]:
    """The warnings of other tools' logs. One that many logs share is said once."""
    runs_with: dict[str, list[str]] = {}
    for run in runs:
        for note in run.report["warnings"] if run.foreign else ():
            runs_with.setdefault(note, []).append(run.log.name)
    for note, names in runs_with.items():
        who = ", ".join(names[:2]) + f" and {len(names) - 2:,} more" * bool(names[2:])
        yield note if len(names) == len(runs) else f"{who}: {note}"


def jobs_not_run(reference: str, output_dir: str) -> list[str]:
    """The labels of a sweep's jobs that left no log, and of another tool's tasks."""
    path = locate(reference, output_dir)
    if (path / SWEEP_FILE).is_file():
        return [label for label, folder in job_folders(path) if not folder]
    if (path / LOG_FILE).is_file():
        return []
    from evals.interop.detection import missing_from

    return missing_from(path)
