"""`evals list runs`."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from evals import wording
from evals.analysis.formats.blocks import Block, Table
from evals.analysis.results import Results
from evals.cli import terminal
from evals.core import InputError, JsonObject, excerpt
from evals.store.folder import LOG_FILE, SWEEP_FILE, SWEEPS, job_folders

_FROM_THE_REPORT = ("run_id", "eval", "model", "status", "primary_metric")
_SEARCHED = ("run_id", "eval", "model", "label", "commit", "sweep")


def list_runs(folder: Path, wanted: Callable[[str], bool], as_json: bool) -> None:
    rows = [row for row in _rows(folder) if any(wanted(str(row[key] or "")) for key in _SEARCHED)]
    rows.sort(key=lambda row: str(row["created_at"]))
    if as_json:
        terminal.out_json(rows)
    elif rows:
        terminal.show([_of_runs(rows), *_of_sweeps(rows, folder)])
    else:
        terminal.out(f"No runs in {folder}.")


def runs_under(folder: Path) -> tuple[list[Results], int]:
    """Each with its sweep and job, and how many are damaged. It warns of those."""
    jobs: dict[str, tuple[str, str]] = {}
    for manifest in folder.glob(f"{SWEEPS}/*/{SWEEP_FILE}"):
        with contextlib.suppress(InputError):
            sweep = manifest.parent
            jobs |= {run.name: (job, sweep.name) for job, run in job_folders(sweep) if run}
    runs, logs = [], sorted(folder.glob(f"*/{LOG_FILE}"))
    for log in logs:
        try:
            run = Results(log.parent, *jobs.get(log.parent.name, ("", None)))
            runs += [run] if run.report else []
        except InputError as error:
            terminal.warn(str(error))
    return runs, len(logs) - len(runs)


def _rows(folder: Path) -> Iterator[JsonObject]:
    for run in runs_under(folder)[0]:
        report, code = run.report, run.code_version
        yield {key: report.get(key) for key in _FROM_THE_REPORT} | {
            "score": report["metrics"].get(report["primary_metric"] or ""),
            "early_stop": "early_stop" in report,
            "created_at": run.spec.get("created_at"),
            "folder": str(run.folder),
            "label": run.label or None,
            "commit": code.get("commit"),
            "edited": code.get("edited"),
            "sweep": run.sweep,
        }


def _of_runs(rows: list[JsonObject]) -> Table:
    columns = {
        "label": [excerpt(row["label"] or "", 60) for row in rows],
        "eval": [row["eval"] for row in rows],
        "model": [row["model"] for row in rows],
        "run": [row["run_id"] for row in rows],
        "date (UTC)": [str(row["created_at"])[:16] for row in rows],
        "commit": [(row["commit"] or "")[:7] + ("+" if row["edited"] else "") for row in rows],
        "score": [wording.number(row["score"]) for row in rows],
        "status": [row["status"] + (", early stop" if row["early_stop"] else "") for row in rows],
    }
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    return Table(list(filled), list(zip(*filled.values(), strict=True)), 2 + ("label" in filled))


def _of_sweeps(rows: list[JsonObject], folder: Path) -> Iterator[Block]:
    members: dict[str, list[JsonObject]] = {}
    for row in filter(lambda row: row["sweep"], rows):
        members.setdefault(row["sweep"], []).append(row)
    cells = [
        [
            excerpt(", ".join(dict.fromkeys(run["label"] or run["model"] for run in runs)), 60),
            str(folder / SWEEPS / name),
            str(runs[0]["created_at"])[:16],
            str(len(runs)),
        ]
        for name, runs in members.items()
    ]
    if cells:
        yield from ("", Table(["of", "sweep", "date (UTC)", "runs"], cells))
