name: cot
class: evals.agents.prompting:ChainOfThought
args:
  persistent_memory: true
