description: "Template: the reply gives the right option."
class: evals.elsuite.multiple_choice:MultipleChoice
args:
  samples_jsonl: null
