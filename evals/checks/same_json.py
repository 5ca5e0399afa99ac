from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.json_values import parse_json, same_json
from evals.core import InputError, Reply, Score, Warn, excerpt
from evals.data.samples import Row, required, written


class SameJson(Check):
    """The reply parses to the same JSON value as an ideal."""

    def __call__(self, sample: Row, reply: Reply) -> Score:
        try:
            value = parse_json(reply.text)
        except ValueError as error:
            return pass_or_fail(False, f"The reply is not JSON: {error}.")
        same = next((i for i in self.ideals(sample) if same_json(value, parse_json(i))), None)
        return pass_or_fail(same is not None, "The reply's value is not an ideal's.", same)

    def ideals(self, sample: Row) -> list[str]:
        ideal = required(sample, "ideal")
        if not isinstance(ideal, list):
            return [written(ideal)]
        if not ideal or not all(isinstance(each, str | dict | list) for each in ideal):
            raise InputError(
                "a list as 'ideal' holds alternatives. If the list is the answer, "
                f"put it inside another: [{excerpt(written(ideal), 60)}]"
            )
        return [written(each) for each in ideal]

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        super().validate_sample(sample, warn)
        for ideal in self.ideals(sample):
            try:
                parse_json(ideal)
            except ValueError as error:
                raise InputError(f"the ideal {excerpt(ideal, 60)} is not JSON: {error}.") from None
