description: "Template: the reply is the ideal."
class: evals.elsuite.basic.exact:Exact
args:
  samples_jsonl: null
