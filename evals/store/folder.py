"""The folders of runs and sweeps: finding one, holding it, and the files beside its log."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from evals.core import REPORT_FORMAT, InputError, JsonObject, Report, closest, excerpt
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
SWEEP_FORMAT = 1
LATEST = "latest"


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


def locate(reference: str, output_dir: str) -> Path:
    """A path, the start of the id of a run or a sweep in `output_dir`, `latest`, or a label."""
    found = _by_path_or_id(reference, output_dir)
    if len(found) == 1:
        return found[0]
    runs = sorted(_saved_in(Path(output_dir).expanduser()), reverse=True)
    if named := _by_name(reference, runs):
        return named
    if found:
        names = ", ".join(folder.name for folder in found[:5])
        raise InputError(
            f"{reference} is the start of {len(found)} ids: {names}. Type more of the id to "
            "choose one."
        )
    # An id starts with its time.
    near = _folders_beside(Path(reference), output_dir)
    saved = [f for f in near if (f / LOG_FILE).is_file() or (f / SWEEP_FILE).is_file()]
    latest = f" The latest is {max(saved, key=lambda f: f.name)}." if saved else ""
    labels = list(dict.fromkeys(run.label for run in runs if run.label))
    hint = closest(reference, [*labels, LATEST] if runs else [])
    if labels and not hint:
        hint = f" The newest labels are {', '.join(excerpt(each, 60) for each in labels[:5])}."
    raise InputError(
        f"There is no run {reference}.{hint}{latest} `evals list runs` lists them all."
    )


def locate_each(references: Sequence[str], output_dir: str) -> list[Path]:
    """Refuses a label or `latest` that stands for a run which another reference names too.

    The user cannot see which run such a name means, and a run passes any gate against itself.
    """
    paths = [locate(each, output_dir) for each in references]
    for number, name in enumerate(references):
        if references[1:] and len(_by_path_or_id(name, output_dir)) != 1:
            own = _runs_of(paths[number])
            for other in (n for n in range(len(paths)) if n != number):
                if shared := own & _runs_of(paths[other]):
                    raise InputError(
                        f"{name} and {references[other]} both name the run {min(shared).name}. "
                        "Make the new run first, or choose another from `evals list runs`."
                    )
    return paths


def _runs_of(path: Path) -> set[Path]:
    if (path / SWEEP_FILE).is_file():
        return {folder.resolve() for _, folder in job_folders(path) if folder}
    return {(path.parent if path.name == LOG_FILE else path).resolve()}


def _by_path_or_id(reference: str, output_dir: str) -> list[Path]:
    if not reference:
        return []
    path = Path(reference)
    # A label may be no possible path: it may be too long, or start with a tilde.
    with contextlib.suppress(OSError, RuntimeError):
        if (path := path.expanduser()).exists():
            return [path.parent if path.name in (CONFIG_FILE, REPORT_FILE, SWEEP_FILE) else path]
    folders = _folders_beside(path, output_dir)
    return [folder for folder in folders if folder.name.startswith(path.name) and folder.is_dir()]


def _folders_beside(path: Path, output_dir: str) -> list[Path]:
    roots = [path.parent] if path.parent != Path() else [Path(output_dir), Path(output_dir, SWEEPS)]
    with contextlib.suppress(OSError):
        return [folder for root in roots if root.is_dir() for folder in sorted(root.iterdir())]
    return []


class _Saved(NamedTuple):
    """What it takes to find a run by a name. The newest sorts last."""

    created_at: str
    folder: Path
    label: str
    #: True if a gate made it of an older commit, to compare another run with.
    is_of_a_ref: bool


def _saved_in(output_dir: Path) -> Iterator[_Saved]:
    """Draws have only a few rows of another run, so no name stands for one."""
    for folder in output_dir.iterdir() if output_dir.is_dir() else ():
        config = _raw_config(folder)
        if isinstance(origin := config.get("provenance"), dict) and not origin.get("draw"):
            label = str(config.get("label") or "")
            yield _Saved(
                str(origin.get("created_at") or ""), folder, label, bool(origin.get("ref"))
            )


def _raw_config(folder: Path) -> JsonObject:
    """A log's first line is far quicker to read than YAML, but unmerged shards have no log."""
    unreadable = OSError, ValueError, LookupError, TypeError, InputError
    with contextlib.suppress(*unreadable), (folder / LOG_FILE).open("rb") as log:
        return dict(json.loads(log.readline())["spec"]["run_config"])
    with contextlib.suppress(*unreadable):
        return dict(read_yaml(folder / CONFIG_FILE))
    return {}


def _by_name(name: str, newest_first: Sequence[_Saved]) -> Path | None:
    if name == LATEST:
        newest = next((run.folder for run in newest_first if not run.is_of_a_ref), None)
        return newest and (_sweep_of(newest) or newest)
    if not (labelled := [run for run in newest_first if name and run.label == name]):
        return None
    # A gate may give its label to the run of the older commit too.
    newest = min(labelled, key=lambda run: run.is_of_a_ref).folder
    if not (sweep := _sweep_of(newest)):
        return newest
    jobs = read_manifest(sweep)["jobs"]
    labels = [job["config"].get("label") for job in jobs if job.get("config")]
    if jobs[1:] and set(labels) == {name}:
        return sweep
    if labels.count(name) > 1:
        # To take only one of them would hide what happened in the others.
        raise InputError(
            f"{labels.count(name)} of the {len(jobs)} jobs of {sweep} have the label {name}. "
            "Name that sweep, or one run by its id."
        )
    return newest


def _sweep_of(run: Path) -> Path | None:
    for manifest in sorted(run.parent.glob(f"{SWEEPS}/*/{SWEEP_FILE}"), reverse=True):
        if os.fsencode(run.name) in manifest.read_bytes():
            folders = (job["folder"] for job in read_manifest(manifest.parent)["jobs"])
            if run.name in (Path(folder).name for folder in folders if folder):
                return manifest.parent
    return None


def is_run(folder: Path, run_id: str | None) -> bool:
    """True if it holds that run's log; without an id, any run's."""
    return (folder / LOG_FILE).is_file() and run_id in (None, read_spec(folder).run_id)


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
