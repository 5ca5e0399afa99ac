"""Saved runs that are written and not run, so that a test can have hundreds."""

import json
from datetime import datetime, timedelta

from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.history import History
from evals.analysis.results import Results


class Past:
    """A folder of runs. Each is made a microsecond after the last, and its id sorts before it."""

    def __init__(self, folder):
        self.folder, self.made = folder, []

    def run(self, failed=(), commit=None, *, rows=60, **options):
        """`failed` holds the numbers of rows, or pairs of a number and a repeat.

        `commit` may end in + for edits. `origin` adds to the provenance and `config` to the rest.
        """
        run_id = f"27{999_999 - len(self.made)}X"
        time = str(datetime(2027, 1, 1) + timedelta(microseconds=len(self.made) + 1))
        code = commit and {"commit": commit.rstrip("+"), "edited": commit.endswith("+")}
        origin = {"created_at": time, "checkout": code, "command": options.get("command", "evals")}
        repeats, model = options.get("repeats", 1), options.get("model", "m")
        config = {
            "eval": {"class": "evals.elsuite.checks:Checks", "metrics": ["passed"]}
            | {"higher_is_better": True, "args": {"group_by": "topic", **options.get("args", {})}},
            "label": options.get("label"),
            "repeats": repeats,
            "provenance": origin | options.get("origin", {}),
            **options.get("config", {}),
        }
        spec = {"run_id": run_id, "created_at": time, "run_config": config, "format": 2}
        spec |= {"eval_name": "e.dev.v1", "completion_fns": [model], **options.get("spec", {})}
        lines, numbers = [{"spec": spec}], range(rows) if isinstance(rows, int) else rows
        for n in numbers:
            text = f"Question {n}{options.get('wording', {}).get(n, '')}"
            for repeat in range(repeats):
                data = {"scores": {"passed": float(n not in failed and (n, repeat) not in failed)}}
                data |= {"id": f"r{n}", "group": f"t{n // 12}", "question": text}
                data |= {"sample_hash": text, "question_hash": text}
                event = {"type": "sample_outcome", "sample_id": f"e.dev.{n}", "repeat": repeat}
                lines.append(event | {"row_hash": text, "data": data})
        if options.get("is_complete", True):
            scores = [line["data"]["scores"]["passed"] for line in lines[1:]]
            lines.append({"final_report": {"passed": sum(scores) / len(scores)}})
        self.made.append(folder := self.folder / run_id)
        folder.mkdir(parents=True)
        (folder / "events.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return folder

    def sweep(self, *labels):
        runs = [self.run(rows=1, label=label) for label in labels]
        jobs = [
            {"label": f"n={n}", "folder": f"../../{run.name}", "config": {"label": label}}
            for n, (run, label) in enumerate(zip(runs, labels, strict=True))
        ]
        (folder := self.folder / "sweeps" / f"S{runs[0].name}").mkdir(parents=True)
        (folder / "sweep.json").write_text(json.dumps({"format": 1, "jobs": jobs}))
        return folder, runs

    def history(self):
        return History(list(map(Results, self.made)), Criteria())
