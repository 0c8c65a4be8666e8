"""A prediction's confidence, from two logistic regressions on the same features.

One gives the probability that the text is in the domain, and the other that the program is then
correct. Their weights are fixed, and a run with dev data adjusts them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from grape_cli.features.domain import compute_domain_features, get_domain_profile
from grape_cli.features.value_checks import has_lost_value
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.prediction import Ranking
from grape_cli.inference.search import BeamSearch
from grape_cli.storage.runs import CALIBRATION_FILE, Run
from grape_cli.storage.schema import CalibrationRecord

Features = Mapping[str, float]

# benchmarks/confidence.py fits both.
DOMAIN_WEIGHTS = {
    "bias": -1.25,
    "known_evidence": 1.86,
    "unknown_evidence": -1.25,
    "unknown_function_words": -4.77,
    "copied_words": 1.81,
    "low_surprisal": -2.01,
}
CORRECTNESS_WEIGHTS = {
    "bias": -1.05,
    "surprisal": -0.68,
    "log_prob": 1.37,
    "label_smoothing": 2.88,
    "unknown_words": -2.15,
    "has_links": 0.09,
}
# Label smoothing costs a certain step about this multiple of its rate, in nats.
_SMOOTHING_COST = 0.7
_MIN_LOG_PROB = -10.0
# The precision of the Gaussian prior that keeps a run's weights near the fixed ones.
_PRIOR_PRECISION = 1.0
# With enough dev texts, the domain's bias is raised until at most this fraction is refused.
_MAX_REFUSED_FRACTION, _MIN_THRESHOLD_EXAMPLES = 0.015, 50
_NEWTON_STEP_COUNT = 50


class Calibration(NamedTuple):
    domain_weights: Mapping[str, float]
    correctness_weights: Mapping[str, float]


DEFAULT_CALIBRATION = Calibration(DOMAIN_WEIGHTS, CORRECTNESS_WEIGHTS)


def extract_features(search: BeamSearch, rankings: Sequence[Ranking]) -> list[Features]:
    """Return the features of each best prediction. A ranking without predictions has none."""
    featurizer, vocabulary = search.task.featurizer, search.vocabulary
    profile, smoothing = get_domain_profile(vocabulary), search.network.settings.label_smoothing

    def extract_best(ranking: Ranking) -> Features:
        text, (best, *_), derivation = ranking
        step_count = len(search.actions.fold_derivation(derivation))
        excess = max(0, -best.log_prob - _SMOOTHING_COST * smoothing * step_count)
        log_prob = min(max(best.log_prob, _MIN_LOG_PROB), 0)
        return compute_domain_features(featurizer, profile, text, derivation) | {
            "bias": 1.0,
            "log_prob": log_prob,
            # On a log scale, with offsets that bound the result for a certain prediction.
            "surprisal": math.log(0.01 - log_prob),
            "low_surprisal": min(math.log(0.05 + excess), 0),
            "label_smoothing": min(20 * smoothing, 2),
            "has_links": featurizer.links is not None,
            "has_lost_value": has_lost_value(text, derivation, search.task.target_language),
        }

    return [extract_best(ranking) if ranking.predictions else {} for ranking in rankings]


def estimate_confidence(features: Features, calibration: Calibration) -> tuple[float, str | None]:
    """Return the confidence, and the reason if it is below `DEFAULT_MIN_CONFIDENCE`."""
    if not features:
        return 0.0, "search found no program that parses"
    in_domain, correct = (
        _compute_sigmoid(compute_logit(features, weights)) for weights in calibration
    )
    if in_domain < 0.5:
        return DEFAULT_MIN_CONFIDENCE * in_domain, "the text is unlike the training texts"
    if features["has_lost_value"]:
        reason = "the best program loses or changes a number or string of the text"
        return DEFAULT_MIN_CONFIDENCE * (1 + correct * in_domain) / 2.01, reason
    return DEFAULT_MIN_CONFIDENCE + (1 - DEFAULT_MIN_CONFIDENCE) * correct * in_domain, None


def compute_logit(features: Features, weights: Mapping[str, float]) -> float:
    return sum(weight * features.get(name, 0) for name, weight in weights.items())


def _compute_sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def fit_calibration(
    features: Sequence[Features], correct: Sequence[bool], prior: Calibration = DEFAULT_CALIBRATION
) -> Calibration:
    """Adjust `prior` to a run's predictions on in-domain texts."""
    rows = [(x, is_correct) for x, is_correct in zip(features, correct, strict=True) if x]
    if not rows:
        return prior
    features, correct = zip(*rows, strict=True)
    domain_weights = dict(prior.domain_weights)
    if len(rows) >= _MIN_THRESHOLD_EXAMPLES:
        logits = [compute_logit(x, domain_weights) for x in features]
        domain_weights["bias"] -= min(float(np.quantile(logits, _MAX_REFUSED_FRACTION)), 0)
    return Calibration(
        domain_weights,
        fit_weights(features, correct, np.ones(len(rows)), prior.correctness_weights),
    )


def fit_weights(
    features: Sequence[Features],
    labels: Sequence[bool],
    sample_weights: np.ndarray,
    prior_weights: Mapping[str, float],
) -> dict[str, float]:
    """Return the maximum a posteriori weights of a logistic regression, by Newton's method."""
    inputs = np.array([[x.get(name, 0) for name in prior_weights] for x in features], float)
    prior = np.array([*prior_weights.values()], float)
    weights, precision = prior.copy(), _PRIOR_PRECISION * np.eye(len(prior))
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        errors = sample_weights * (probabilities - np.array(labels))
        curvatures = sample_weights * probabilities * (1 - probabilities)
        step = np.linalg.solve(
            inputs.T * curvatures @ inputs + precision,
            inputs.T @ errors + precision @ (weights - prior),
        )
        # A full step can overshoot where the predictions are saturated.
        weights -= step / max(1, abs(inputs @ step).max())
    return dict(zip(prior_weights, weights.round(3).tolist(), strict=True))


def read_calibration(run: Run) -> Calibration:
    for record in run.read_records(CALIBRATION_FILE, CalibrationRecord):
        return Calibration(record.domain_weights, record.correctness_weights)
    return DEFAULT_CALIBRATION


def write_calibration(run: Run, calibration: Calibration) -> None:
    record = CalibrationRecord(
        domain_weights=dict(calibration.domain_weights),
        correctness_weights=dict(calibration.correctness_weights),
    )
    run.write_records(CALIBRATION_FILE, [record])
