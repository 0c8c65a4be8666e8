"""95% confidence intervals."""

import math
import statistics
from collections.abc import Sequence

CONFIDENCE_LEVEL = 0.95
_CRITICAL_Z = statistics.NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)


def interval(correct: Sequence[bool]) -> tuple[float, float]:
    """Return Wilson's interval for an accuracy, in percent."""
    total, correct_count, z = len(correct), sum(correct), _CRITICAL_Z
    if not total:
        return 0.0, 100.0
    centre = correct_count + z * z / 2
    radius = z * math.sqrt(correct_count * (total - correct_count) / total + z * z / 4)
    scale = 100 / (total + z * z)
    return (
        0.0 if correct_count == 0 else scale * (centre - radius),
        100.0 if correct_count == total else scale * (centre + radius),
    )


def paired_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """Return Student's interval for the mean of `a - b`: infinite for fewer than two pairs."""
    differences = [x - y for x, y in zip(a, b, strict=True)]
    count = len(differences)
    if count < 2:
        return -math.inf, math.inf
    mean = statistics.fmean(differences)
    radius = _compute_critical_t(count - 1) * statistics.stdev(differences) / math.sqrt(count)
    return mean - radius, mean + radius


def compute_difference_interval(
    a_scores: Sequence[float],
    b_scores: Sequence[float],
    a_example_scores: Sequence[Sequence[float]],
    b_example_scores: Sequence[Sequence[float]],
) -> tuple[float, float]:
    """Return an interval for the mean of `a - b`, in percent, over both seeds and examples.

    Scores are by seed, and example scores, from 0 to 1, by seed and then by example. The radius of
    `paired_interval` and that of the examples' mean difference add in quadrature. The latter gets
    one extra win for each side, so it is never 0, even if the two agree on every example.
    """
    low, high = paired_interval(a_scores, b_scores)
    a_means, b_means = (
        map(statistics.fmean, zip(*scores, strict=True))
        for scores in (a_example_scores, b_example_scores)
    )
    differences = [1.0, -1.0, *(a - b for a, b in zip(a_means, b_means, strict=True))]
    standard_error = 100 * statistics.pstdev(differences) / math.sqrt(len(differences))
    centre, radius = (low + high) / 2, math.hypot((high - low) / 2, _CRITICAL_Z * standard_error)
    return max(centre - radius, -100.0), min(centre + radius, 100.0)


def _compute_critical_t(degrees: int) -> float:
    # With t = sqrt(degrees) tan(angle), the angle's density is proportional to
    # cos(angle) ** (degrees - 1), whose integral has a closed form.
    def integrate_density(angle: float) -> float:
        total = angle if degrees % 2 else math.sin(angle)
        for power in range(3 - degrees % 2, degrees, 2):
            total = (math.cos(angle) ** (power - 1) * math.sin(angle) + (power - 1) * total) / power
        return total

    low, high = 0.0, math.pi / 2
    target_area = CONFIDENCE_LEVEL * integrate_density(high)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if integrate_density(middle) < target_area else (low, middle)
    return math.sqrt(degrees) * math.tan(low)
