from evals.elsuite.template import Template
from evals.tasks import presets


class Replies(Template):
    Task = presets.RepliesTask
