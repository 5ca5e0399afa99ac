from evals.checks.json_validator import ValidJson
from evals.elsuite.template import Template


class JsonValidator(Template):
    """The reply parses as JSON, and meets the schema if there is one."""

    Check = ValidJson
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
    from_files = (*Template.from_files, "schema")
