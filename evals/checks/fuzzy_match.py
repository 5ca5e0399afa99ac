import re
import string
from collections import Counter

from evals.checks.reading.normal import normal
from evals.checks.reading.whole import contains_whole
from evals.checks.text import LooseCheck
from evals.core import Score, Trajectory
from evals.data.samples import Row

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_PUNCTUATION_OUTSIDE_NUMBERS = re.compile(rf"(?![-./]\d|-\.\d){_PUNCTUATION.pattern}")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


class Fuzzy(LooseCheck):
    """Once normalised, the reply contains an ideal or an ideal contains the reply."""

    minds_white_space = False
    miss = "The reply does not contain an ideal answer, and is not part of one."

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        score = super().__call__(sample, trajectory)
        score.metrics["f1_score"] = max(token_f1(trajectory.text, i) for i in self.ideals(sample))
        return score

    def fits_loosely(self, text: str, ideal: str) -> bool:
        text, ideal = normalise(text), normalise(ideal)
        return (text in ideal or ideal in text) if text and ideal else text == ideal

    def fits_strictly(self, text: str, ideal: str) -> bool:
        text, ideal = normal(text, ignore_case=True), normal(ideal, ignore_case=True)
        if wanted := normalise(ideal, _PUNCTUATION_OUTSIDE_NUMBERS):
            return contains_whole(normalise(text, _PUNCTUATION_OUTSIDE_NUMBERS), wanted)
        # Normalising leaves nothing of an ideal such as "A" or "+", so it must be the whole reply.
        said, wanted = (each.strip(" \n.()*") for each in (text, ideal))
        return bool(text.strip()) and said == wanted


def normalise(text: str, punctuation: re.Pattern[str] = _PUNCTUATION) -> str:
    return " ".join(_ARTICLES.sub(" ", punctuation.sub("", text.lower())).split())


def token_f1(reply: str, ideal: str) -> float:
    said, wanted = Counter(normalise(reply).split()), Counter(normalise(ideal).split())
    shared = (said & wanted).total()
    return 2 * shared / (said.total() + wanted.total()) if shared else 0.0
