description: "Template: the reply's number is the ideal."
class: evals.elsuite.basic.numeric:Numeric
args:
  samples_jsonl: null
