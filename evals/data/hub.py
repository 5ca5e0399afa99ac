"""`hf://NAME?split=...` data sets, through the `datasets` package."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from evals.core import InputError, excerpt, import_extra

# The Hub has moved these from the names that registries have.
TODAYS_IDS = {"hellaswag": "Rowan/hellaswag", "hendrycks_test": "cais/mmlu"}

_OPTIONS = ("split", "name", "revision", "data_dir", "data_files")


def is_hub_name(name: str) -> bool:
    return name.startswith("hf://")


def counts_from_zero(url: str) -> bool:
    """True for the two data sets that openai/evals knows, whose ideals are positions from 0."""
    return url.partition("?")[0] in (f"hf://{name}" for both in TODAYS_IDS.items() for name in both)


def load_hub_rows(url: str) -> Iterator[dict[str, Any]]:
    name, _, query = url.removeprefix("hf://").partition("?")
    # In `split=train+test` the plus is no space.
    options = dict(parse_qsl(query.replace("+", "%2B")))
    if unknown := sorted(options.keys() - set(_OPTIONS)):
        raise InputError(
            f"hf://{name} takes {', '.join(_OPTIONS)}, and no {unknown[0]}. "
            "A token goes in the variable HF_TOKEN."
        )
    if "split" not in options:
        raise InputError(f"{url} needs a split, such as ?split=validation.")
    datasets = import_extra("datasets", "datasets", f"Reading {url}")
    datasets.disable_progress_bars()
    name = TODAYS_IDS.get(name, name)
    try:
        yield from map(_as_sample, datasets.load_dataset(name, **options))
    except Exception as error:
        raise InputError(f"Cannot load the data set {name}: {excerpt(error, 200)}") from error


def _as_sample(row: dict[str, Any]) -> dict[str, Any]:
    """HellaSwag has its own names, and a position as text."""
    if not {"ctx", "endings", "label"} <= row.keys():
        return without_nested_nulls(row)
    label = str(row["label"])
    ideal = int(label) if label.isdecimal() else label
    return {**row, "input": row["ctx"], "choices": row["endings"], "ideal": ideal}


def without_nested_nulls(row: dict[str, Any]) -> dict[str, Any]:
    """Arrow gives every message each field that any has, and servers refuse `"name": null`."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items() if item is not None}
        return list(map(cleaned, value)) if isinstance(value, list) else value

    return {name: cleaned(value) for name, value in row.items()}
