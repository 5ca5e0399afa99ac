name: recorded
class: evals.models.recorded:RecordedBackend
args:
  field: completion
