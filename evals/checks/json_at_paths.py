from evals.checks.base import pass_or_fail
from evals.checks.reading.json_values import is_as_written, parse_json
from evals.checks.valid_json import ValidJson
from evals.core import JsonObject, Score, excerpt
from evals.data.samples import written
from evals.util import jsonio
from evals.util.dotted import value_at


class JsonAtPaths(ValidJson):
    """The reply is JSON that meets the schema, if there is one, and has these values."""

    paths: JsonObject = {}

    def _graded(self, text: str) -> Score:
        if not (score := super()._graded(text)).correct:
            return score
        whole, faults = parse_json(text), []
        for path, wanted in self.paths.items():
            try:
                found = value_at(whole, path)
            except LookupError:
                faults.append(f"There is nothing at {path}.")
                continue
            if not is_as_written(found, wanted):
                faults.append(f"{path} is {_shown(found)}, not {_shown(wanted)}.")
        return pass_or_fail(not faults, " ".join(faults))


def _shown(value: object) -> str:
    """A text has its quotes, so that it can be told from a number."""
    return excerpt(jsonio.dumps(value) if isinstance(value, str) else written(value), 60)
