"""What a comparison finds has types, whatever words a format gives it."""

from pathlib import Path

import pytest

from evals import InputError, compare, run
from evals.analysis.comparing import findings
from evals.analysis.comparing.advice import Ground, advise
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.gate import Gate
from evals.analysis.formats.run_report import how_to_finish
from evals.analysis.results import Results
from tests.support.gating import cases, failing

pytestmark = pytest.mark.usefixtures("in_the_workspace")


def compared(broken):
    runs = [run(model=failing(each), data=cases(20)).folder for each in ((), range(broken))]
    return ComparisonSet(list(map(Results, runs)), Criteria(), by_eval=False)


def test_a_clear_loss_fails_each_gate():
    comparisons = compared(broken=12)
    plain, no_worse = (Gate(kind).decide(comparisons) for kind in ("worse", "no-worse"))
    assert [each.reason.outcome for each in plain.failures] == ["worse"]
    assert [type(each.reason) for each in no_worse.failures] == [findings.LossPastMargin]
    assert (plain.exit_code, plain.possible_loss) == (3, None)
    assert advise(comparisons).ground is Ground.LOSS


def test_a_loss_that_could_be_chance_passes_only_the_plain_gate():
    comparisons = compared(broken=1)
    plain, no_worse = (Gate(kind).decide(comparisons) for kind in ("worse", "no-worse"))
    assert plain.exit_code == 0 and plain.possible_loss.loss > 0.05
    assert no_worse.exit_code == 3 and no_worse.samples_needed > 20
    assert advise(comparisons).ground is Ground.TOO_FEW_SAMPLES


def test_whether_a_resume_can_help_does_not_go_by_an_errors_words():
    def advice(kind, **error):
        return how_to_finish(Path("run"), [{"stopped": None, "errors": {kind: error}}])

    assert "would fail" in advice("bad_check", example="It returned 2.")
    assert "would fail" in advice("truncated", example="It was cut.", needs_rescore=True)
    assert "resume=run" in advice("exception", example="KeyError: 'rescore='")


def test_compare_refuses_bad_arguments_before_it_opens_a_run():
    bad = {
        "gate": None,
        "margin": {"passed": "x"},
        "better": "up",
        "max_unpaired": -1,
        "limit": "a",
    }
    for name, value in bad.items():
        with pytest.raises(InputError, match=f"^{name} "):
            compare("missing", "missing", **{name: value})
