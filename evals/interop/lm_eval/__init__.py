"""A samples file of lm-eval, with the results file that was written beside it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from evals.core import InputError, JsonObject
from evals.interop.converted import ConvertedLog, LoggedSample
from evals.interop.lm_eval.results import TaskResults, scoring, tasks_in
from evals.interop.lm_eval.samples import logged_sample
from evals.interop.log import LM_EVAL

_TIME = r"(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)"
SAMPLES_NAME = re.compile(rf"samples_(?P<task>.+)_{_TIME}\.jsonl")
_RESULTS_NAME = re.compile(rf".+_{_TIME}\.json")


def samples_files(results: Path) -> list[Path]:
    """Those that were written with it. Any other file has none."""
    if not (named := _RESULTS_NAME.fullmatch(results.name)):
        return []
    if not (found := sorted(results.parent.glob(f"samples_*_{named['time']}.jsonl"))):
        raise InputError(f"{results} has no samples beside it. Run lm-eval with --log_samples.")
    return found


def tasks_without_samples(path: Path) -> list[str]:
    """Those that have a result in this results file, but no samples file beside it."""
    if not ((named := _RESULTS_NAME.fullmatch(path.name)) and path.is_file()):
        return []
    files = {task: f"samples_{task}_{named['time']}.jsonl" for task in tasks_in(path)}
    return [task for task, name in files.items() if not (path.parent / name).is_file()]


def read(path: Path, filter_name: str | None) -> ConvertedLog:
    named = SAMPLES_NAME.fullmatch(path.name)
    task = named["task"] if named else path.stem
    beside = sorted(path.parent.glob(f"*_{named['time']}.json")) if named else []
    results = TaskResults(beside[0] if beside else None, task)
    counts: Counter[str] = Counter()
    kept: dict[str, list[LoggedSample]] = {}
    for name, row in _rows_by_filter(path, results.filters):
        counts[name] += 1
        if name in (filter_name, next(iter(counts))):
            kept.setdefault(name, []).append(logged_sample(row, task, results.delimiter))
    if not counts:
        raise InputError(f"{path} holds no samples.")
    filters = list(dict.fromkeys([*counts, *results.filters]))
    chosen = filter_name if filter_name and filter_name in filters else filters[0]
    filters.sort(key=lambda name: name != chosen)
    samples = kept.get(chosen, [])
    planned = max(results.planned, *counts.values())
    stopped = None
    if len(samples) < planned:
        stopped = f"The file holds {len(samples):,} of {planned:,} samples."
    return ConvertedLog(
        tool=LM_EVAL,
        run_id=f"{task}_{named['time']}" if named else str(path),
        task=f"{task} ({chosen})" if filters[1:] else task,
        model=results.model or path.resolve().parent.name,
        settings=results.settings,
        samples=samples,
        scoring=scoring(samples, results, {} if stopped else results.figures(chosen)),
        planned=planned,
        stopped=stopped,
        notes=list(_notes(samples, filters, has_results=bool(beside))),
        filters=filters,
    )


def _rows_by_filter(path: Path, known: list[str]) -> Iterator[tuple[str, JsonObject]]:
    """Older releases do not name a row's filter. A question's rows are in the filters' order."""
    seen: dict[int, list[str]] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                earlier = seen.setdefault(int(row["doc_id"]), [])
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(f"{path}, line {number}: not a sample of lm-eval.") from error
            unnamed = known[len(earlier) % len(known)] if known else len(earlier) + 1
            if (name := str(row.get("filter", unnamed))) in earlier:
                raise InputError(
                    f"{path}, line {number}: doc_id {row['doc_id']} appears twice under one "
                    "filter. Keep the samples of each task and each run in a separate file."
                )
            earlier.append(name)
            yield name, row


def _notes(samples: list[LoggedSample], filters: list[str], has_results: bool) -> Iterator[str]:
    if others := ", ".join(filters[1:]):
        yield f"The scores are those of lm-eval's filter {filters[0]}. --filter takes {others} too."
    if not has_results:
        yield (
            "lm-eval's results file is not beside the samples, so the model is named after the "
            "folder, higher is taken as better, and nothing shows whether samples are missing."
        )
    if empty := sum(sample.graded["sampled"] == [""] for sample in samples):
        yield (
            f"{empty:,} of the replies are empty. lm-eval logs a reply that it could not read in "
            "the same way, and scores both as answers."
        )
