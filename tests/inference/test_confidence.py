import numpy as np
import pytest

from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.confidence import DEFAULT_CALIBRATION, estimate_confidence, fit_calibration
from grape_cli.metrics.confidence import compute_calibration_error, compute_coverage_curve


def compute_confidences(features, calibration):
    return [estimate_confidence(x, calibration)[0] for x in features]


def test_calibration_error_weights_each_bin_by_its_size():
    error = compute_calibration_error([0.95, 0.95, 1.0, 0.2], [True, False, True, False])
    assert error == pytest.approx((0.9 + 0.2) / 4)


def test_coverage_curve_does_not_split_equal_confidences():
    curve = compute_coverage_curve([0.5, 0.9, 0.5, 0.1], [True, True, False, False])
    assert curve == [(0.9, 25, 100), (0.5, 75, pytest.approx(200 / 3)), (0.1, 100, 50)]


def test_dev_data_corrects_a_miscalibrated_run():
    rng = np.random.default_rng(0)
    surprisals = rng.normal(-1, 1, 2000)
    correct = (rng.random(2000) < 1 / (1 + np.exp(2 * surprisals + 4))).tolist()
    features = [
        {"bias": 1, "known_evidence": 9, "has_lost_value": 0, "surprisal": x} for x in surprisals
    ]
    fitted = fit_calibration(features[:500], correct[:500])
    before, after = (
        compute_calibration_error(compute_confidences(features[500:], x), correct[500:])
        for x in (DEFAULT_CALIBRATION, fitted)
    )
    assert after < 0.05 < before


def test_dev_data_bounds_the_refused_fraction_of_in_domain_texts():
    features = [{"bias": 1, "has_lost_value": 0, "unknown_evidence": x / 20} for x in range(100)]
    confidences = compute_confidences(features, fit_calibration(features, [True] * 100))
    assert sum(x < DEFAULT_MIN_CONFIDENCE for x in confidences) == 2
