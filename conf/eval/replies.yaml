description: "Template: only collects the replies, for versus or a later rescore."
class: evals.elsuite.basic.replies:Replies
metrics: [answered]
args:
  samples_jsonl: null
