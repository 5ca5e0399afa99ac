description: "Template: the reply's expression equals the ideal."
class: evals.elsuite.basic.math:Math
args:
  samples_jsonl: null
