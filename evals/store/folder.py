"""A run's config.yaml, and finding a run by its folder or its id."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from evals.core.errors import InputError
from evals.core.spec import CONFIG_FORMAT, RunSpec, validated
from evals.store.events import check_format
from evals.util.paths import write_text
from evals.util.yamlio import read_yaml, to_yaml

CONFIG_FILE = "config.yaml"
LOG_FILE = "events.jsonl"
REPORT_FILE = "report.json"
SWEEP_FILE = "sweep.json"
SWEEPS = "sweeps"


def write_spec(spec: RunSpec, folder: Path) -> None:
    write_text(folder / CONFIG_FILE, to_yaml(spec.model_dump()))


def read_spec(folder: Path) -> RunSpec:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG_FILE}.")
    return spec_from(read_yaml(path, fast=False), path)


def spec_from(values: Any, path: Path) -> RunSpec:
    if not isinstance(values, dict) or not isinstance(values.get("provenance"), dict):
        raise InputError(f"{path} is not a saved run's config.")
    check_format(values["provenance"].get("format"), CONFIG_FORMAT, path)
    try:
        return validated(RunSpec, values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def locate(reference: str, output_dir: str) -> Path:
    """A path, or the start of the id of a run or a sweep in `output_dir`."""
    path = Path(reference).expanduser()
    if path.exists() and reference:
        return path.parent if path.name in (CONFIG_FILE, REPORT_FILE, SWEEP_FILE) else path
    roots = [path.parent] if path.parent != Path() else [Path(output_dir), Path(output_dir, SWEEPS)]
    folders = [folder for root in roots if root.is_dir() for folder in sorted(root.iterdir())]
    found = [folder for folder in folders if folder.name.startswith(path.name) and folder.is_dir()]
    if not found or not reference:
        raise InputError(f"There is no run {reference}. `evals list runs` shows those there are.")
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found[:5])
        raise InputError(f"{reference} is the start of {len(found)} ids: {names}. Give more of it.")
    return found[0]
