"""How well confidences predict correctness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BIN_COUNT, _CURVE_POINT_COUNT = 10, 20


class CoveragePoint(NamedTuple):
    min_confidence: float
    # In percent: the examples with at least that confidence, and the accuracy on them.
    coverage: float
    accuracy: float


def compute_calibration_error(confidences: Sequence[float], correct: Sequence[bool]) -> float:
    """Return the expected calibration error over ten bins of equal width, from 0 to 1."""
    values = np.array(confidences)
    bins = (values * _BIN_COUNT).astype(int).clip(max=_BIN_COUNT - 1)
    return float(abs(np.bincount(bins, values - np.array(correct))).sum() / len(values))


def compute_coverage_curve(
    confidences: Sequence[float], correct: Sequence[bool]
) -> list[CoveragePoint]:
    """Return a point at about every 5% of coverage, in ascending order of coverage."""
    values, is_correct = np.array(confidences), np.array(correct)
    counts = np.ceil(np.arange(1, _CURVE_POINT_COUNT + 1) * len(values) / _CURVE_POINT_COUNT)
    thresholds = dict.fromkeys(np.sort(values)[::-1][counts.astype(int) - 1].tolist())
    masks = {threshold: values >= threshold for threshold in thresholds}
    return [
        CoveragePoint(threshold, 100 * float(mask.mean()), 100 * float(is_correct[mask].mean()))
        for threshold, mask in masks.items()
    ]
