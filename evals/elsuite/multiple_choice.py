from evals.elsuite.template import Template
from evals.tasks import multiple_choice


class MultipleChoice(Template):
    Task = multiple_choice.MultipleChoiceTask
