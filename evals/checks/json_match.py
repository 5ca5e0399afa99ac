import contextlib

from evals.checks.base import WRAPPED, Check, pass_or_fail, unread
from evals.checks.reading.json_values import is_json, parse_json, same_json
from evals.checks.reading.markdown import unwrapped_json
from evals.core import InputError, LenientIdeal, Score, Trajectory, Warn, excerpt
from evals.data.samples import Row, required, written


class SameJson(Check):
    """The reply parses to the same JSON value as an ideal."""

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        try:
            same = self._equal_ideal(sample, trajectory.text)
        except ValueError as error:
            reason = f"The reply is not JSON: {error}."
        else:
            return pass_or_fail(
                same is not None, "The reply's JSON value does not equal any ideal answer.", same
            )
        with contextlib.suppress(ValueError):
            is_near = self._equal_ideal(sample, unwrapped_json(trajectory.text)) is not None
            score = unread(reason, "Add eval.args.unwrap=true, with rescore=.")
            score.doubts += (WRAPPED,) if is_near else ()
            return score
        return unread(reason, "Ask in the prompt for JSON and nothing else.")

    def _equal_ideal(self, sample: Row, text: str) -> str | None:
        value = parse_json(text)
        return next((i for i in self.ideals(sample) if same_json(value, parse_json(i))), None)

    def unwrapped(self, sample: Row, text: str) -> str:
        return unwrapped_json(text)

    def ideals(self, sample: Row) -> list[str]:
        """A list holds alternatives if each item could be one, and is the answer if not."""
        ideal = required(sample, "ideal")
        if not isinstance(ideal, list) or not ideal or not all(map(_may_be_an_ideal, ideal)):
            return [written(ideal)]
        return [*map(written, ideal), *([written(ideal)] if _reads_both_ways(ideal) else [])]

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        super().validate_sample(sample, warn)
        for ideal in self.ideals(sample):
            try:
                parse_json(ideal)
            except ValueError as error:
                raise InputError(f"the ideal {excerpt(ideal, 60)} is not JSON: {error}.") from None
        if isinstance(ideal := sample["ideal"], list) and _reads_both_ways(ideal):
            raise LenientIdeal(
                "the ideal is a list of objects or lists, which may be the one answer or several "
                "alternatives. If it is the answer, put it inside another list: [[...]]. If they "
                "are alternatives, give each as a JSON string."
            )


def _may_be_an_ideal(item: object) -> bool:
    if isinstance(item, str):
        return item.lstrip().startswith(("{", "[")) or is_json(item)
    return isinstance(item, dict | list)


def _reads_both_ways(ideal: list[object]) -> bool:
    is_wrapped_list = len(ideal) == 1 and isinstance(ideal[0], list)
    return bool(ideal) and not is_wrapped_list and all(isinstance(i, dict | list) for i in ideal)
