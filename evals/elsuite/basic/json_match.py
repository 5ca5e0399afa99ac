from __future__ import annotations

from typing import Any, ClassVar

from evals.checks.reading.json_values import parse_json, same_json
from evals.core.errors import InputError, excerpt
from evals.data.samples import required, written
from evals.elsuite.template import Grade, Sample, Template


class JsonMatch(Template):
    """The reply parses to the same JSON value as an ideal."""

    request_defaults: ClassVar[dict[str, Any]] = {"temperature": 0.0, "max_tokens": 512}

    def ideals(self, sample: Sample) -> list[str]:
        ideal = required(sample, "ideal")
        if not isinstance(ideal, list):
            return [written(ideal)]
        if not ideal or not all(isinstance(each, str | dict | list) for each in ideal):
            raise InputError(
                "a list as 'ideal' holds alternatives. If the list is the answer, "
                f"put it inside another: [{excerpt(written(ideal), 60)}]"
            )
        return [written(each) for each in ideal]

    def check(self, sample: Sample) -> None:
        super().check(sample)
        for ideal in self.ideals(sample):
            try:
                parse_json(ideal)
            except ValueError as error:
                raise InputError(f"the ideal {excerpt(ideal, 60)} is not JSON: {error}.") from None

    def grade(self, sample: Sample, answer: str) -> Grade:
        try:
            value = parse_json(answer)
        except ValueError:
            return Grade(False)
        same = [ideal for ideal in self.ideals(sample) if same_json(value, parse_json(ideal))]
        return Grade(bool(same), same[0] if same else None)
