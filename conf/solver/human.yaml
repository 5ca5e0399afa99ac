name: human
class: evals.agents.human:Human
