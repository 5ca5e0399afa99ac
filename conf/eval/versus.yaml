description: "Template: a judge compares two replies; versus=[A,B] takes them from two runs."
class: evals.elsuite.versus:Versus
metrics: [preference]
args:
  samples_jsonl: null
