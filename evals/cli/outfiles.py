"""Where a command may write what it made from runs."""

from collections.abc import Sequence
from pathlib import Path

from evals.analysis.results import Results
from evals.core import InputError
from evals.store.folder import CONFIG_FILE, LOG_FILE, REPORT_FILE, SWEEP_FILE

#: Excel reads a CSV file as UTF-8 only if it starts with this.
EXCEL_MARK = "\ufeff"


def target(name: str, runs: Sequence[Results]) -> Path:
    """The path, with its folder made, unless writing there would destroy paid work."""
    path = Path(name)
    if path.exists() and not path.is_file():
        raise InputError(f"{name} is a folder or a device. Give the name of a file to write.")
    if path.exists() and (path.name in (CONFIG_FILE, REPORT_FILE, SWEEP_FILE) or _is_log(path)):
        raise InputError(f"{name} is a run's own file. Give another name to write to.")
    for run in runs:
        for data in (run.config.get("provenance") or {}).get("data") or []:
            if Path(data["path"]) == path.resolve():
                raise InputError(f"{name} is the data of {run.run_id}. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _is_log(path: Path) -> bool:
    try:
        Results(path)
    except InputError:
        return path.name == LOG_FILE
    return True
