"""Seeded properties of the reader of logs."""

import json
import random

import pytest

from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.gate import Gate
from evals.analysis.formats.data import as_data
from evals.analysis.results import Results
from evals.analysis.transcripts import transcripts
from evals.core.errors import InputError
from evals.core.sample_key import SampleKey
from tests.support.workspace import read_jsonl


def damaged(rng, value):
    """With one value somewhere inside it missing, or of another type."""
    if not isinstance(value, dict) or not value or rng.random() < 0.25:
        return rng.choice([None, "x", -1, 1.5, True, [], [[]], {}, {"x": "y"}])
    key = rng.choice(list(value))
    rest = {name: item for name, item in value.items() if name != key}
    return rest if rng.random() < 0.2 else rest | {key: damaged(rng, value[key])}


def compared(a, b):
    comparisons = ComparisonSet([a, b], Criteria(), by_eval=False)
    if obstacle := comparisons.candidates[1].obstacle:
        raise InputError(obstacle)
    return as_data(comparisons, Gate().decide(comparisons))


@pytest.mark.slow
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_damaged_log_is_read_or_refused(evals, is_ours):
    lines = read_jsonl(evals(evals.samples(2) + " concurrency=1").run.folder / "events.jsonl")
    if not is_ours:
        del lines[0]["spec"]["format"], lines[-1]["ending"]
        lines[0]["spec"]["run_config"] = {"seed": 1}
        lines = [line for line in lines if line.get("type") != "sample_outcome"]
    rng, opened = random.Random(5), 0
    whole = Results(evals.write("whole.jsonl", lines))
    for _ in range(400):
        place = rng.randrange(len(lines))
        changed = [damaged(rng, line) if n == place else line for n, line in enumerate(lines)]
        try:
            run = Results(evals.write("log.jsonl", changed))
            json.dumps([run.report, compared(whole, run)], allow_nan=False)
            for sample in transcripts(run, {SampleKey("match.dev.0"), SampleKey("match.dev.1")}):
                assert isinstance(sample.reply, str)
            opened += 1
        except InputError as error:
            assert "log.jsonl" in str(error) or whole.run_id in str(error)
    assert 100 < opened < 400


def test_an_empty_object_in_place_of_a_hash_is_damage(evals):
    lines = read_jsonl(evals(evals.samples(1)).run.folder / "events.jsonl")
    whole = Results(evals.write("whole.jsonl", lines))
    lines[-2]["data"]["sample_hash"] = {}
    with pytest.raises(InputError, match="is damaged"):
        compared(whole, Results(evals.write("log.jsonl", lines)))
