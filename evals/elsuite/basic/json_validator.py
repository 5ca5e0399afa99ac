from evals.elsuite.template import Template
from evals.tasks import presets


class JsonValidator(Template):
    Task = presets.JsonValidatorTask
