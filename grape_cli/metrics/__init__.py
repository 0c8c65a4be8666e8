"""Metrics that compare predictions with references. docs/benchmarks.md defines each."""

__lazy_modules__ = ["numpy"]

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from grape_cli.core.errors import GrapeError, ParseError, build_unknown_name_error
from grape_cli.core.tokenization import split_name
from grape_cli.data.examples import Example
from grape_cli.languages.base import Language
from grape_cli.metrics import bleu, dfa, logic
from grape_cli.metrics.alpha_equivalence import canonicalize_program
from grape_cli.metrics.intervals import interval, paired_interval
from grape_cli.metrics.subtokens import compute_subtoken_score
from grape_cli.metrics.user_functions import FunctionReference, load_function

__all__ = ["METRICS", "Metric", "Scores", "interval", "load_metric", "paired_interval", "score"]


@dataclass(frozen=True)
class Metric:
    # The key under which the value is reported.
    key: str
    title: str
    # A prediction's credit, from 0 to 1. Raises `ParseError` if either program does not parse.
    score_example: Callable[[str, Example, Language], float]
    # Maps all predictions and references to a score in [0, 1]. If None, it is the mean credit.
    score_corpus: Callable[[Sequence[str], Sequence[str]], float] | None = None


class Scores(NamedTuple):
    # Percentages by key, the primary metric first.
    metrics: dict[str, float]
    # Whether each prediction is correct under the primary metric.
    correct: list[bool]
    # The display title of each key.
    titles: dict[str, str]
    # Each prediction's credit under the primary metric. Only a user's metric gives partial credit.
    credits: list[float]


def _has_equal_tokens(prediction: str, example: Example, language: Language) -> bool:
    return language.tokenize(prediction) == language.tokenize(example.program)


def _is_alpha_equivalent(prediction: str, example: Example, language: Language) -> bool:
    if _has_equal_tokens(prediction, example, language):
        return True
    return canonicalize_program(prediction) == canonicalize_program(example.program)


def _is_equal_up_to_operand_order(prediction: str, example: Example, language: Language) -> bool:
    predicted, reference = language.tokenize(prediction), language.tokenize(example.program)
    return predicted == reference or logic.are_equivalent(predicted, reference)


def _is_equivalent_regex(prediction: str, example: Example, _: Language) -> bool:
    constants = (example.extra or {}).get("constants")
    return dfa.are_equivalent(
        prediction, example.program, constants if isinstance(constants, dict) else {}
    )


def _has_equal_subtokens(prediction: str, example: Example, _: Language) -> bool:
    return split_name(prediction) == split_name(example.program)


METRICS = {
    "exact": Metric("exact", "Exact match (StrAcc)", _has_equal_tokens),
    "acc+": Metric("acc+", "Acc+ (automatic)", _is_alpha_equivalent),
    "exeacc": Metric("exeacc", "ExeAcc", _is_equal_up_to_operand_order),
    "dfaacc": Metric("dfaacc", "DFAAcc", _is_equivalent_regex),
    "sentence-bleu": Metric(
        "bleu", "BLEU (sentence mean)", _has_equal_tokens, bleu.compute_mean_sentence_bleu
    ),
    "corpus-bleu": Metric(
        "bleu", "BLEU (corpus, add-one)", _has_equal_tokens, bleu.compute_corpus_bleu
    ),
} | {
    key: Metric(
        key, f"Sub-token {title}", _has_equal_subtokens, partial(compute_subtoken_score, key)
    )
    for key, title in (("f1", "F1"), ("precision", "precision"), ("recall", "recall"))
}


def load_metric(reference: FunctionReference | None) -> Metric | None:
    """`reference` is a key of `METRICS`, or a function of (prediction, reference program)."""
    if reference is None:
        return None
    if isinstance(reference, str) and ":" not in reference:
        return get_metric(reference)
    function = load_function(reference, "--metric", ["prediction", "reference"])

    def score_example(prediction: str, example: Example, _: Language) -> float:
        result = function(prediction, example.program)
        if not (isinstance(result, Real | np.bool_) and 0 <= float(result) <= 1):
            raise GrapeError(
                f"--metric {function.name} returned {result!r:.60} for {example.origin}; "
                "expected True, False or a number from 0 to 1"
            )
        return float(result)

    return Metric(function.name, function.name, score_example)


def get_metric(name: str) -> Metric:
    if name not in METRICS:
        raise build_unknown_name_error("metric", name, METRICS)
    return METRICS[name]


def score(
    names: Sequence[str | Metric],
    predictions: Sequence[str | None],
    examples: Sequence[Example],
    language: Language,
) -> Scores:
    """A missing prediction is incorrect, and so is a pair in which a program does not parse."""
    metrics = [get_metric(name) if isinstance(name, str) else name for name in names]
    if len(predictions) != len(examples):
        raise GrapeError(f"got {len(predictions)} predictions for {len(examples)} examples")

    def compute_credit(metric: Metric, prediction: str | None, example: Example) -> float:
        try:
            return 0 if prediction is None else metric.score_example(prediction, example, language)
        except ParseError:
            return 0

    def list_credits(metric: Metric) -> list[float]:
        return [float(compute_credit(metric, *x)) for x in zip(predictions, examples, strict=True)]

    credits = list_credits(metrics[0])
    percentages = {}
    for metric in metrics:
        if not examples:
            fraction = 0.0
        elif metric.score_corpus:
            references = [example.program for example in examples]
            fraction = metric.score_corpus([x or "" for x in predictions], references)
        else:
            total = sum(credits if metric is metrics[0] else list_credits(metric))
            fraction = total / len(examples)
        # With rounding error, a perfect BLEU score can exceed 1.
        percentages[metric.key] = 100 * min(fraction, 1.0)
    titles = {metric.key: metric.title for metric in metrics}
    return Scores(percentages, [credit == 1 for credit in credits], titles, credits)
