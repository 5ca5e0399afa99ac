"""Metrics over `match` events."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from evals.record import Event
from evals.store.tally import half_sample_std

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Matrix = NDArray[Any]

__all__ = [
    "compute_averaged_f_score",
    "compute_f_score",
    "compute_matthew_corr",
    "compute_precision",
    "compute_recall",
    "get_accuracy",
    "get_bootstrap_accuracy_std",
    "get_confusion_matrix",
]


def get_accuracy(events: Sequence[Event]) -> float:
    return _ratio(sum(bool(event.data["correct"]) for event in events), len(events))


def get_bootstrap_accuracy_std(events: Sequence[Event], num_samples: int = 1000) -> float:
    return half_sample_std([float(bool(event.data["correct"])) for event in events], num_samples)


def get_confusion_matrix(
    matches: Sequence[Event], class_labels: Collection[Any] | None = None
) -> Matrix:
    """A row for each expected label. The columns are the picks, and a last one for no label."""
    import numpy as np

    expected = {match.data["expected"] for match in matches}
    labels = sorted(expected) if class_labels is None else list(class_labels)
    if unknown := expected - set(labels):
        raise ValueError(f"class_labels lacks {sorted(unknown)}")
    place = {label: index for index, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels) + 1), dtype=int)
    for match in matches:
        matrix[place[match.data["expected"]], place.get(match.data["picked"], len(labels))] += 1
    return matrix


def compute_precision(confusion_matrix: Matrix, idx: int = 0) -> float:
    return _ratio(confusion_matrix[idx, idx], confusion_matrix[:, idx].sum())


def compute_recall(confusion_matrix: Matrix, idx: int = 0) -> float:
    return _ratio(confusion_matrix[idx, idx], confusion_matrix[idx, :].sum())


def compute_f_score(confusion_matrix: Matrix, idx: int = 0, beta: float = 1.0) -> float:
    weighed = beta**2 * confusion_matrix[idx, :].sum() + confusion_matrix[:, idx].sum()
    return _ratio((1 + beta**2) * confusion_matrix[idx, idx], weighed)


def compute_averaged_f_score(
    confusion_matrix: Matrix, beta: float = 1.0, average: str = "macro"
) -> float:
    if average != "macro":
        raise ValueError(f"average={average!r} is not supported; only 'macro' is")
    labels = range(len(confusion_matrix))
    return _ratio(sum(compute_f_score(confusion_matrix, i, beta) for i in labels), len(labels))


def compute_matthew_corr(confusion_matrix: Matrix) -> float:
    """For two labels. A reply that picks neither counts as the second."""
    if confusion_matrix.shape != (2, 3):
        raise ValueError(f"two labels are needed; the matrix is {confusion_matrix.shape}")
    (tp, fn), (fp, tn) = ((int(row[0]), int(row[1] + row[2])) for row in confusion_matrix)
    return _ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
