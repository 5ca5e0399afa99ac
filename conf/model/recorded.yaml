name: recorded
class: evals.completion_fns.recorded:RecordedCompletionFn
args:
  field: completion
