"""The evidence in fresh draws of rows that flipped. docs/statistics.md gives the method.

Each figure is an e-value. If A and B have the same chance on each row, it reaches k with a chance
of 1/k at most, whichever rows are asked again and whenever the asking stops.
"""

import math
from collections.abc import Sequence

#: Ways in which a row may have changed: a weight, and the better and the worse side's chance.
_CHANGES = ((0.5, 1.0, 0.0), (0.3, 0.9, 0.1), (0.1, 1.0, 0.5), (0.1, 0.5, 0.0))
#: The shares of the rows that may have changed, each as likely as the others.
_SHARES = [0.0003, 0.001, 0.003, 0.01, *((number + 0.5) / 20 for number in range(20))]
#: How often the worse side may lose a pair of draws that is no tie.
_LOSING = (0.6, 0.7, 0.8, 0.9)
#: More evidence than e to this power changes nothing, and a float could not hold it.
_PLENTY = 200


class Pool:
    """The rows that flipped the same way, from the evidence that each has changed."""

    def __init__(self, rows: Sequence[float]) -> None:
        logs = [sum(math.log(1 - share + share * each) for each in rows) for share in _SHARES]
        weights = [math.exp(each - max(logs)) for each in logs]
        #: That any of them has.
        self.evidence = _exp(max(logs)) * sum(weights) / len(_SHARES)
        self._shares = {s: w / sum(weights) for s, w in zip(_SHARES, weights, strict=True)}

    def chance(self, evidence: float) -> float:
        """That one of them has changed. Where most have, less is asked of each."""
        return sum(w * s * evidence / (1 - s + s * evidence) for s, w in self._shares.items())


def evidence_of_change(better: int, worse: int, pairs: int) -> float:
    """For one row, from the passes of the side that first did better, and of the other."""

    def ratio(high: float, low: float) -> float:
        # Of all equal chances, their mean comes closest to giving such draws.
        equal = _log_chance((high + low) / 2, better + worse, 2 * pairs)
        return _exp(_log_chance(high, better, pairs) + _log_chance(low, worse, pairs) - equal)

    return sum(weight * ratio(high, low) for weight, high, low in _CHANGES)


def evidence_of_loss(lost: int, won: int) -> float:
    """A sign test on the pairs of draws of many rows, for a loss that is spread over them."""
    logs = (_log_chance(q, lost, lost + won) + (lost + won) * math.log(2) for q in _LOSING)
    return sum(map(_exp, logs)) / len(_LOSING)


def _log_chance(chance: float, passed: int, asked: int) -> float:
    parts = (chance, passed), (1 - chance, asked - passed)
    return sum(count * math.log(p) if p else -math.inf for p, count in parts if count)


def _exp(power: float) -> float:
    return math.exp(min(power, _PLENTY))
