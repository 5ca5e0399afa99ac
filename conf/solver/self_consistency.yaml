name: self_consistency
class: evals.agents.voting:SelfConsistency
args:
  num_generations: 5
  answer_prefix: The answer is
  mode: count
