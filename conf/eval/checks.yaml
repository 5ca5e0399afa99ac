description: "Template: each reply passes the checks of its row."
class: evals.elsuite.checks:Checks
metrics: [passed]
args:
  samples_jsonl: null
