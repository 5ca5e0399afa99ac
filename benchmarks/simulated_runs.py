"""Runs that exist only in memory, so that simulations go through the product's own verdicts."""

from pathlib import Path

from evals.analysis.results import Results
from evals.store.tally import Outcome, Tally
from evals.store.usage import Usage


class SimulatedRun(Results):
    """A complete run. Each score has a row for each sample, and a column for each repeat.

    `tokens` is not a score, but what each sample used. `rows` has their places in the data.
    """

    def __init__(self, model, eval_name, scores, groups=None, clusters=None, rows=None):
        self.run_id, self.job, self.sweep = f"{model} on {eval_name}", "", None
        self.foreign, self.data_hashes, self.log = None, [], Path()
        self.spec = {"eval_name": eval_name}
        self.config = {"eval": {"args": {"group_by": groups is not None and "group"}}}
        repeats = next(iter(scores.values())).shape[1]
        columns = {name: values.ravel().tolist() for name, values in scores.items()}
        tokens, tally = columns.pop("tokens", None), Tally()
        for number, values in enumerate(zip(*columns.values(), strict=True)):
            row, repeat = divmod(number, repeats)
            row = rows[row] if rows else row
            marks = {"group": groups, "cluster": clusters}
            facts = {name: str(each[row]) for name, each in marks.items() if each is not None}
            name = f"{eval_name}.{row}"
            outcome = Outcome(name, repeat, 0, dict(zip(columns, values, strict=True)), facts)
            outcome.row_id = outcome.row_hash = outcome.sample_hash = name
            outcome.usage = tokens and Usage(tokens=tokens[number]).packed()
            tally.outcomes.append(outcome)
        tally.score_counts.update(dict.fromkeys(columns, len(tally.outcomes)))
        self._contents = tally, None
        self.report = {
            "status": "complete",
            "eval": eval_name,
            "model": model,
            "primary_metric": next(iter(columns)),
            "higher_is_better": True,
            "ranges": dict.fromkeys(columns, (0, 1)),
            "metrics": {name: scores[name].mean() for name in columns},
            "n": dict.fromkeys(columns, len(tally.outcomes) // repeats),
            "intervals": {},
            "samples": {"scored": len(tally.outcomes), "errors": 0},
            "errors": {},
            "stopped": None,
        }
        self.draws = []

    def draws_against(self, baseline):
        return self.draws
