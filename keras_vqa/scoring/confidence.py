"""How far confidences are from the chance of being right."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from keras_vqa.scoring.scorers import percent

_BINS = 10

Bin = tuple[float, float, int]


def calibration_bins(confidences: Iterable[float], values: Iterable[float]) -> list[Bin]:
    """For each tenth of confidence that has answers: mean confidence, accuracy and their number.

    Args:
        values: Each answer's score, from 0 to 1.
    """
    bins = defaultdict(list)
    for confidence, value in zip(confidences, values, strict=True):
        bins[min(int(confidence * _BINS), _BINS - 1)].append((confidence, value))
    return [
        (percent([c for c, _ in rows]), percent([value for _, value in rows]), len(rows))
        for _, rows in sorted(bins.items())
    ]


def calibration_error(bins: Sequence[Bin]) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in points."""
    confidence, accuracy, counts = np.array(bins).T
    return round(float(np.average(np.abs(confidence - accuracy), weights=counts)), 2)
