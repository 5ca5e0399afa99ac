"""The whole fields of a run's rows, read from its data, since its log has only their starts."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from evals import wording
from evals.analysis.results import Results
from evals.core import InputError, JsonObject, SampleKey
from evals.core.settings import validated
from evals.core.spec import PASSED_ROWS, CommonArgs
from evals.data.files import DataFiles, reading
from evals.data.samples import Samples
from evals.data.storage import cached_at, is_url
from evals.data.tables import column_key
from evals.store.events import is_outcome, key_of
from evals.store.folder import ROWS_FILE
from evals.store.row_fields import may_be_cut, whole_fields
from evals.util import jsonio
from evals.util.secrets import MASK


def own_fields(run: Results, warn: Callable[[str], None]) -> dict[SampleKey, JsonObject]:
    """A row is known by its hash, so it is found even if others were edited or it has moved."""
    logged: dict[SampleKey, JsonObject] = {}
    hashes: dict[SampleKey, str] = {}
    for line in filter(is_outcome, run.lines()):
        key, kept = key_of(line).sample, line["data"].get("fields")
        logged[key], hashes[key] = kept if isinstance(kept, dict) else {}, str(line.get("row_hash"))
    places, rows = _places_of_data(run), dict[str, Mapping[str, object]]()
    for place in places:
        if missing := {key.row: digest for key, digest in hashes.items() if digest not in rows}:
            with contextlib.suppress(InputError, OSError):
                rows.update(_rows_in(place, run, missing))
    lost = [key for key in logged if hashes[key] not in rows]
    if lost and (places or any(may_be_cut(logged[key]) for key in lost)):
        where = (
            f"are not in {run.eval_arg('samples_jsonl')} here" if places else "have no data file"
        )
        warn(
            f"{wording.number(len(lost))} of the rows of {run.run_id} {where}, so their own "
            "fields are the log's: at most 32 plain ones, cut to 80 characters."
        )
    return {
        key: _merged(rows[hashes[key]], logged[key]) if hashes[key] in rows else logged[key]
        for key in sorted(logged, key=lambda key: key.place)
    }


def _places_of_data(run: Results) -> list[str]:
    """All are on this machine. The rows of `versus` were made from logs, and are as short."""
    if not run.samples_file or run.is_versus:
        return []
    name, saved = str(run.samples_file["name"]), str(run.samples_file["path"])
    if name == PASSED_ROWS:
        return [str(run.folder / ROWS_FILE)]
    if is_url(saved):
        return [str(cached_at(saved))]
    # The data may have moved, together with the folder of runs.
    return [saved, name, str(run.log.resolve().parent.parent.parent / name)]


def _rows_in(
    place: str, run: Results, wanted: Mapping[int, str]
) -> Iterator[tuple[str, Mapping[str, object]]]:
    """`wanted` has a hash for each index at which such a row was. Those are looked at first."""
    given = {name: run.eval_arg(name) for name in CommonArgs.model_fields}
    args = validated(CommonArgs, {k: v for k, v in given.items() if v is not None}, "eval.args")
    files, name = DataFiles(encoding=args.encoding), place
    if run.eval_arg("samples_jsonl") == PASSED_ROWS:
        files.note(name := PASSED_ROWS, str(Path(place).absolute()), "")
    with reading(files):
        samples = Samples(name, args, ("input",), strict=False)
    missing, everywhere = set(wanted.values()), range(len(samples))
    for indices in (index for index in wanted if index in everywhere), everywhere:
        for index in indices:
            if not missing:
                return
            row = getattr(samples[index], "raw", None)
            if row is not None and (digest := jsonio.digest(row)) in missing:
                missing.remove(digest)
                yield digest, row


def _merged(row: Mapping[str, object], logged: JsonObject) -> JsonObject:
    """The log also has what the run added, such as a file's name, and masks the run's secrets."""
    whole = whole_fields(row)
    columns = set(map(column_key, whole))
    for name, kept in logged.items():
        is_added = name not in whole and column_key(name) not in columns
        if is_added or (name in whole and str(kept).count(MASK) > str(whole[name]).count(MASK)):
            whole[name] = kept
    return whole
