from evals.elsuite.template import Template
from evals.tasks import presets


class ToolCall(Template):
    Task = presets.ToolCallTask
