name: base_model
class: evals.agents.prompting:Preamble
