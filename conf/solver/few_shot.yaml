name: few_shot
class: evals.agents.prompting:FewShotAgent
args:
  train_jsonl: null
  n_shots: 4
  seed: 0
