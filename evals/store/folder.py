"""The folders of runs and sweeps: holding one, and the files beside its log."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from evals.core import REPORT_FORMAT, InputError, JsonObject, Report
from evals.core.provenance import CONFIG_FORMAT, Race
from evals.core.settings import validated
from evals.core.spec import PASSED_ROWS, RunSpec
from evals.store.events import check_format
from evals.store.upgrade import upgrade_config
from evals.util import jsonio
from evals.util.paths import replacing, write_text
from evals.util.yamlio import read_yaml, to_yaml

CONFIG_FILE = "config.yaml"
LOG_FILE = "events.jsonl"
REPORT_FILE = "report.json"
SWEEP_FILE = "sweep.json"
ROWS_FILE = "rows.jsonl"
SWEEPS = "sweeps"
#: The runs that ask some rows of a comparison again are in B's folder, so that they move with it.
DRAWS = "draws"
SWEEP_FORMAT = 1


def write_spec(spec: RunSpec, folder: Path) -> None:
    write_text(folder / CONFIG_FILE, to_yaml(spec.model_dump()))


def read_spec(folder: Path) -> RunSpec:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG_FILE}.")
    return spec_from(read_yaml(path, fast=False), path)


def spec_from(values: object, path: Path) -> RunSpec:
    if not isinstance(values, dict) or not isinstance(values.get("provenance"), dict):
        raise InputError(f"{path} is not a saved run's config.")
    check_format(values["provenance"].get("format"), CONFIG_FORMAT, path)
    upgrade_config(values)
    try:
        spec = validated(RunSpec, values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _with_rows_at(spec, path.parent / ROWS_FILE)


def keeping_rows(spec: RunSpec, folder: Path) -> RunSpec:
    """Rows that were passed from Python have no file of their own, so the folder gets a copy."""
    for file in spec.provenance.data:
        if file.name == PASSED_ROWS and not (folder / ROWS_FILE).exists():
            with Path(file.path).open("rb") as rows, replacing(folder / ROWS_FILE) as copy:
                shutil.copyfileobj(rows, copy)
    return _with_rows_at(spec, folder / ROWS_FILE)


def _with_rows_at(spec: RunSpec, path: Path) -> RunSpec:
    here = {"path": str(path.absolute())}
    data = [f.model_copy(update=here) if f.name == PASSED_ROWS else f for f in spec.provenance.data]
    return spec.with_provenance(data=data)


def is_run(folder: Path, run_id: str | None) -> bool:
    """True if it holds that run's log; without an id, any run's."""
    return (folder / LOG_FILE).is_file() and run_id in (None, read_spec(folder).run_id)


def is_run_or_sweep(folder: Path) -> bool:
    return (folder / LOG_FILE).is_file() or (folder / SWEEP_FILE).is_file()


def relocated(folder: Path, run_id: str | None, near: Path) -> Path:
    """Where a run's folder is now, if it has moved together with `near`."""
    tails = [Path(*folder.parts[start:]) for start in range(1, len(folder.parts))]
    moved = (root / tail for root in near.resolve().parents for tail in tails)
    return next((place for place in (folder, *moved) if is_run(place, run_id)), folder)


def baseline_folder(race: Race | None, near: Path) -> Path | None:
    """Raises InputError if the run that was raced has gone."""
    if not (race and (saved := race.baseline)):
        return None
    if not is_run(found := relocated(Path(saved.path), saved.run_id, near), saved.run_id):
        raise InputError(f"The baseline is not in {saved.path}. To do without it, add until=null.")
    return found


def folder_of(spec: RunSpec) -> Path:
    return Path(spec.output_dir).expanduser() / spec.run_id


def shard_folder(folder: Path, number: int) -> Path:
    return folder / "shards" / str(number)


def draw_folders(run: Path) -> list[Path]:
    """A kill may have left a log with nothing in it."""
    logs = sorted(run.glob(f"{DRAWS}/*/{LOG_FILE}"))
    return [log.parent for log in logs if log.stat().st_size]


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """The operating system frees the lock when its process dies, so none is ever stale."""
    import filelock

    lock = filelock.FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is writing {folder}. Let it end, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def read_versioned(path: Path, known_format: int) -> JsonObject:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_format(content.get("format"), known_format, path)
    return content


def read_report(folder: Path) -> Report | None:
    path = folder / REPORT_FILE
    return cast(Report, read_versioned(path, REPORT_FORMAT)) if path.is_file() else None


def read_manifest(sweep: Path) -> JsonObject:
    """A sweep's `jobs`, and what it takes to compose them again."""
    return read_versioned(sweep / SWEEP_FILE, SWEEP_FORMAT)


def write_manifest(sweep: Path, manifest: JsonObject) -> None:
    write_text(sweep / SWEEP_FILE, jsonio.dumps({"format": SWEEP_FORMAT, **manifest}) + "\n")


def job_folders(sweep: Path) -> list[tuple[str, Path | None]]:
    """Each job's label, and its folder if it left a log."""
    jobs = read_manifest(sweep)["jobs"]
    folders = [(unescaped(job["label"]), job["folder"] and sweep / job["folder"]) for job in jobs]
    return [(label, f if f and (f / LOG_FILE).is_file() else None) for label, f in folders]


def unescaped(label: str) -> str:
    """Hydra escapes the colon of a swept value, as in llama3:8b, and older labels kept that."""
    return label.replace("\\:", ":")


def job_words(label: str) -> list[str]:
    """The overrides in a job's label."""
    return re.split(r" (?=[+~]*[\w.@/]+=)", label) if label else []


def key_in(word: str) -> str:
    """The key of an override, as a job's label has it."""
    return word.partition("=")[0].lstrip("+~").removeprefix("eval.args.")
