name: dummy
class: evals.api:DummyCompletionFn
