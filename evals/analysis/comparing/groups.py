"""Which group each pair is in."""

from collections.abc import Iterator

from evals.analysis.comparing.pairing import Pairing, ScoredSample
from evals.analysis.results import Results
from evals.core import SampleKey
from evals.store.events import is_outcome, key_of

NO_GROUP = "(none)"


def own_field(pairing: Pairing) -> str | None:
    """The field that the runs were grouped by when they were made."""
    fields = (run.eval_arg("group_by") for run in reversed(pairing.runs))
    return next((str(field) for field in fields if field), None)


def groups_by(field: str, pairing: Pairing) -> dict[str, list[int]]:
    """Each group's places, as B's rows have the field, or else A's. Empty if neither do."""
    for run, samples in (pairing.runs[1], pairing.b), (pairing.runs[0], pairing.a):
        if any(names := _values(field, run, samples)):
            groups: dict[str, list[int]] = {}
            for place, name in enumerate(names):
                groups.setdefault(name or NO_GROUP, []).append(place)
            return dict(sorted(groups.items()))
    return {}


def _values(field: str, run: Results, samples: list[ScoredSample]) -> list[str | None]:
    if str(run.eval_arg("group_by") or "").casefold() == field.casefold():
        return [sample.first.facts.get("group") for sample in samples]
    found: dict[SampleKey, str] = {}
    for key, fields in logged_fields(run):
        alike = (name for name in fields if name.casefold() == field.casefold())
        if (name := field if field in fields else next(alike, None)) is not None:
            found[key] = str(fields[name])
    return [found.get(sample.key) for sample in samples]


def logged_fields(run: Results) -> Iterator[tuple[SampleKey, dict[str, object]]]:
    """Read from the log again, since holding every row's fields would take much memory."""
    for line in filter(is_outcome, run.lines()):
        if isinstance(fields := line["data"].get("fields"), dict):
            yield key_of(line).sample, fields
