name: direct
class: evals.agents.base:Direct
