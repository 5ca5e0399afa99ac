"""From a name to a run's or a sweep's folder: a path, the start of an id, `latest` or a label."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evals.core import InputError, JsonObject, closest, excerpt
from evals.store.folder import (
    CONFIG_FILE,
    LOG_FILE,
    REPORT_FILE,
    SWEEP_FILE,
    SWEEPS,
    is_run_or_sweep,
    job_folders,
    read_manifest,
)
from evals.util.yamlio import read_yaml

LATEST = "latest"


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
    saved = list(filter(is_run_or_sweep, near))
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
    home = Path(output_dir).expanduser()
    roots = [path.parent] if path.parent != Path() else [home, home / SWEEPS]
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
    for folder in output_dir.iterdir() if output_dir.is_dir() else ():
        config = _raw_config(folder)
        if isinstance(origin := config.get("provenance"), dict):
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
