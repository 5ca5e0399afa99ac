"""An application for the tests of `eval=checks`, and what its runs scored."""

import json
import shlex

# Its reply is in the row, so that one run can hold many cases.
APP = """
def answer(prompt, row):
    return row.get("returns", prompt if isinstance(prompt, str) else prompt[-1]["content"])
"""
ON_APP = "model=python/app:answer eval=checks eval.args.samples_jsonl="


def scores(run):
    return [data.get("scores", data.get("error")) for data in run.data("sample_outcome")]


def passes(run):
    return [each.get("passed") for each in scores(run)]


def checks(*entries):
    return shlex.quote(f"eval.args.checks='{json.dumps(entries)}'")
