"""Runs made in this process, and the gate on them from both the command line and Python."""

import contextlib
import warnings

import pytest

from evals import compare
from tests.support.composing import composing_quickly
from tests.support.in_process import InProcess, contained_in


@pytest.fixture
def in_the_workspace(evals):
    composing = composing_quickly if isinstance(evals, InProcess) else contextlib.nullcontext
    with contained_in(evals.path), composing():
        yield


@pytest.fixture
def gate(evals, in_the_workspace):
    """Call it with runs and the exit code that is due. It returns what the command printed."""

    def check(*runs, code, **options):
        folders = [getattr(run, "folder", run) for run in runs]
        flags = [part for name, value in options.items() for part in (f"--{name}", value)]
        done = evals(
            ["compare", *folders, *flags, *([] if "gate" in options else ["--gate"])], code
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if code:
                with pytest.raises(AssertionError, match="Gate failed"):
                    compare(*folders, **options).check()
            else:
                compare(*folders, **options).check()
        return done.out + done.err

    return check


def cases(count, start=0, **fields):
    numbers = range(start, start + count)
    return [{"id": f"r{n}", "input": str(n), "contains": "ok", **fields} for n in numbers]


def failing(numbers=()):
    """An application that fails the `cases` with these numbers."""
    return lambda text: "no" if int(text) in numbers else "ok"
