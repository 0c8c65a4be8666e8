"""Answering texts as an application needs it: with a confidence, and with abstention."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import DatasetSpec, Example
from grape_cli.data.splits import select_examples
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.confidence import (
    Calibration,
    estimate_confidence,
    extract_features,
)
from grape_cli.inference.prediction import (
    Ranking,
    Validator,
    build_fallback_prediction,
    rank_programs,
)
from grape_cli.inference.reranking import Prediction
from grape_cli.inference.search import BeamSearch
from grape_cli.inference.sharding import map_shards
from grape_cli.tasks.preparation import preprocess_text


class ScoredPrediction(Prediction):
    """It unpacks as `program, log_prob`. `confidence` is the probability that it is correct."""

    confidence = 0.0

    @classmethod
    def from_prediction(cls, prediction: Prediction, confidence: float) -> "ScoredPrediction":
        scored = cls(*prediction)
        scored.confidence = confidence
        return scored

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, confidence={self.confidence!r})"


class Answer(NamedTuple):
    # None if the model abstains.
    program: str | None
    # That of the best candidate, or 0 if there is none.
    confidence: float
    # Why the model abstains, or would by default. None for an ordinary answer.
    reason: str | None
    # Best first, whether or not the model abstains.
    candidates: list[ScoredPrediction]


class AnswerOptions(NamedTuple):
    beam_width: int
    top: int = 1
    min_confidence: float = DEFAULT_MIN_CONFIDENCE
    validator: Validator | None = None


def find_text_error(spec: DatasetSpec, example: Example) -> str | None:
    """Return why the model cannot read the example's text, if it cannot."""
    try:
        preprocess_text(spec, example)
    except GrapeError as error:
        return str(error)
    return None


def answer_examples(
    search: BeamSearch,
    examples: Sequence[Example],
    options: AnswerOptions,
    calibration: Calibration,
) -> list[Answer]:
    """A text above the length limit gets an abstention without candidates."""
    if not 0 <= options.min_confidence <= 1:
        raise GrapeError(f"min_confidence must be from 0 to 1, not {options.min_confidence}")
    # A validator may have state, such as a database connection, that belongs to this process.
    if options.validator:
        return _answer_shard(search, examples, options, calibration)
    return map_shards(
        lambda indices: _answer_shard(
            search, select_examples(examples, indices), options, calibration
        ),
        [len(example.text) for example in examples],
        search.network.device,
    )


def _answer_shard(
    search: BeamSearch,
    examples: Sequence[Example],
    options: AnswerOptions,
    calibration: Calibration,
) -> list[Answer]:
    errors = [find_text_error(search.task.spec, example) for example in examples]
    inputs = search.task.encode_inputs([x for x, e in zip(examples, errors, strict=True) if not e])
    beam_width = max(options.beam_width, options.top)
    rankings = rank_programs(search, inputs, beam_width, options.top, options.validator)
    answers = (
        _build_answer(search, ranking, *estimate_confidence(features, calibration), options)
        for ranking, features in zip(rankings, extract_features(search, rankings), strict=True)
    )
    return [Answer(None, 0.0, error, []) if error else next(answers) for error in errors]


def _build_answer(
    search: BeamSearch,
    ranking: Ranking,
    confidence: float,
    reason: str | None,
    options: AnswerOptions,
) -> Answer:
    predictions, has_words = ranking.predictions, bool(ranking.text.words)
    if not predictions and options.validator:
        return Answer(None, 0.0, "the validator rejected every candidate", [])
    if not predictions:
        predictions = [build_fallback_prediction(search, ranking.text)]
    if not has_words:
        confidence, reason = 0.0, "the text has no words"
    candidates = _distribute_confidence(predictions, confidence)
    if has_words and confidence >= options.min_confidence:
        return Answer(candidates[0].program, confidence, reason, candidates)
    reason = reason or f"the confidence, {confidence:.2f}, is below {options.min_confidence:g}"
    return Answer(None, confidence, reason, candidates)


def _distribute_confidence(
    predictions: list[Prediction], best_confidence: float
) -> list[ScoredPrediction]:
    """The others keep their probability ratios, and all confidences sum to at most 1."""
    best, *others = predictions
    ratios = [math.exp(x.log_prob - best.log_prob) for x in others]
    scale = min(best_confidence, (1 - best_confidence) / (sum(ratios) or 1))
    confidences = [best_confidence, *(scale * ratio for ratio in ratios)]
    return list(map(ScoredPrediction.from_prediction, predictions, confidences))
