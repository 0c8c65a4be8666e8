"""Evaluating a stored run on one of its splits or on other data."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from grape_cli.core.errors import GrapeError, ParseError, build_unknown_name_error
from grape_cli.data.examples import PAIR_FIELDS, Example, Split
from grape_cli.data.parsing import format_parse_failures, parse_examples
from grape_cli.data.readers.methods import format_skipped_files
from grape_cli.data.sources import DataSource
from grape_cli.data.splits import hash_pair
from grape_cli.embeddings.table import load_run_embeddings
from grape_cli.features.copying import Text
from grape_cli.grammar.derivation import Derivation, get_rule_ids
from grape_cli.grammar.matching import match_grammars
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.answers import Answer, AnswerOptions, ScoredPrediction, find_text_error
from grape_cli.inference.model import Model
from grape_cli.inference.prediction import Validator
from grape_cli.inference.reranking import select_by_examples
from grape_cli.inference.scoring import SplitScores, list_metrics, score_predictions, score_split
from grape_cli.inference.teacher_forcing import count_grammar_errors
from grape_cli.metrics import Metric
from grape_cli.metrics.confidence import compute_calibration_error, compute_coverage_curve
from grape_cli.metrics.intervals import interval
from grape_cli.storage.runs import Run
from grape_cli.storage.splits import MissingSplitError, load_split
from grape_cli.tasks.preparation import preprocess_text

# A rule is rare if training used it at most this many times.
MAX_RARE_COUNT = 3
_BY_EXAMPLES_CANDIDATE_COUNT = 20

_logger = logging.getLogger("grape")


@dataclass(frozen=True)
class EvaluationOptions:
    # None for the run's.
    beam_width: int | None = None
    by_examples: bool = False
    with_grammar_errors: bool = False
    # It replaces the run's headline metric.
    metric: Metric | None = None
    validator: Validator | None = None
    min_confidence: float = DEFAULT_MIN_CONFIDENCE

    def build_answer_options(self, run: Run) -> AnswerOptions:
        beam_width = self.beam_width or run.settings.beam
        top = max(beam_width, _BY_EXAMPLES_CANDIDATE_COUNT) if self.by_examples else 1
        return AnswerOptions(beam_width, top, self.min_confidence, self.validator)


@dataclass(frozen=True)
class EvaluationResult:
    examples: Split
    scores: SplitScores
    # For each example, if the run predicts from text.
    confidences: list[float]
    # What `grape evaluate --json` prints.
    summary: dict[str, Any]


def load_evaluation_split(run: Run, name: str) -> Split:
    available = [split for split, size in run.manifest.splits.items() if size and split != "train"]
    if name == "train":
        raise GrapeError("a run does not keep its training data. Score that file with --test FILE.")
    if name not in available:
        if name in ("dev", "test") or not available:
            alternatives = "".join(f", or use --split {split}" for split in available)
            raise GrapeError(f"{run.path} has no {name} split. Give --test FILE{alternatives}.")
        raise build_unknown_name_error("split", name, available)
    try:
        return load_split(run, name)
    except MissingSplitError as error:
        raise GrapeError(f"{error} Name the data to score with --test FILE.") from None


def read_test_split(run: Run, source: DataSource) -> Split:
    """Without column names, a file may have those of the run's own data or the default ones."""
    columns = run.manifest.data.columns if run.manifest.data else PAIR_FIELDS
    if columns != PAIR_FIELDS and not (source.text_column or source.program_column):
        with suppress(GrapeError):
            named_source = replace(source, text_column=columns[0], program_column=columns[1])
            return named_source.read_test_split(run.dataset_spec)
    return source.read_test_split(run.dataset_spec)


def evaluate_model(
    model: Model,
    examples: Split,
    options: EvaluationOptions,
    fold_answers: list[Answer] | None = None,
) -> EvaluationResult:
    """`fold_answers` are those of cross-validation, and are scored in place of the model's."""
    task, network, run = model.task, model.network, model.run
    _check_options(model, examples, options)
    metrics, answer_options = list_metrics(task, options.metric), options.build_answer_options(run)
    derivations = _parse_references(model, examples)
    is_readable = _check_texts(model, examples)
    answers, confidences = [], []
    if task.input_kind == "text":
        answers = fold_answers or model.answer_examples(examples, answer_options)
        best = [_select_candidate(*x, options) for x in zip(answers, examples, strict=True)]
        confidences = [x.confidence if x else 0.0 for x in best]
        scores = score_predictions(task, [x and x.program for x in best], examples, metrics)
    else:
        scores = score_split(task, network, examples, metrics, answer_options.beam_width)
    error_rates = {}
    if options.with_grammar_errors:
        readable = list(compress(examples, is_readable)) if is_readable else examples
        error_rates = count_grammar_errors(network, task.encode_examples(readable))
    summary = {
        "examples": len(examples),
        "unparsed": derivations.count(None),
        "score": scores.headline_score,
        "metrics": scores.metrics | error_rates,
        "titles": scores.titles,
    }
    if scores.correct:
        summary["accuracy"] = _compute_accuracy(scores.correct)
        summary["interval"] = interval(scores.correct)
        train_hashes = set() if fold_answers else run.read_train_hashes()
        is_unseen = [hash_pair(example) not in train_hashes for example in examples]
        is_rare = _find_rare_programs(model, examples, derivations, is_readable)
        for name, mask in ("unseen", is_unseen), ("rare", is_rare):
            correct = list(compress(scores.correct, mask))
            summary[name] = {"examples": len(correct), "accuracy": _compute_accuracy(correct)}
    if answers:
        correct = list(compress(scores.correct, (x.program is not None for x in answers)))
        curve = compute_coverage_curve(confidences, scores.correct)
        summary["answered"] = {
            "min_confidence": options.min_confidence,
            "examples": len(correct),
            "coverage": 100 * len(correct) / len(examples),
            "accuracy": _compute_accuracy(correct),
        }
        summary["calibration_error"] = compute_calibration_error(confidences, scores.correct)
        summary["coverage_curve"] = [point._asdict() for point in curve]
    return EvaluationResult(examples, scores, confidences, summary)


def _check_options(model: Model, examples: Split, options: EvaluationOptions) -> None:
    if not examples:
        raise GrapeError("there are no examples to score")
    if options.with_grammar_errors and model.run.settings.grammar_mask:
        raise GrapeError(
            "this run can only choose legal rules, so it has no grammar errors to count. "
            "Train one with --set grammar_mask=false."
        )
    if options.validator and model.task.input_kind != "text":
        raise GrapeError("--validator needs a run that was trained on pairs")
    if options.by_examples and not any(
        {"accepted", "rejected"} & set(example.extra or ()) for example in examples
    ):
        raise GrapeError(
            "this data holds no strings to accept and to reject. A new run on strreg has them."
        )


def _check_texts(model: Model, examples: Split) -> list[bool]:
    """Report the texts above the length limit, and return False for each. Only pairs have texts."""
    if model.task.input_kind != "text":
        return []
    errors = [find_text_error(model.task.spec, example) for example in examples]
    for error in filter(None, errors):
        _logger.warning(f"{error}. It counts as wrong.")
    return [error is None for error in errors]


def _select_candidate(
    answer: Answer, example: Example, options: EvaluationOptions
) -> ScoredPrediction | None:
    """Return the candidate to score, whether or not the model abstains."""
    if not (options.by_examples and answer.candidates):
        return next(iter(answer.candidates), None)
    selected = select_by_examples(list(answer.candidates), example.extra or {})
    return next(x for x in answer.candidates if x is selected)


def _compute_accuracy(correct: Sequence[bool]) -> float | None:
    return 100 * sum(correct) / len(correct) if correct else None


def _parse_references(model: Model, examples: Split) -> list[Derivation | None]:
    """Report the programs that do not parse, and return None for each. Names are not parsed."""
    if model.task.input_kind == "method":
        if message := format_skipped_files(examples):
            _logger.warning(message)
        return []
    results = parse_examples(model.language, examples)
    unparsed = list(compress(examples, (isinstance(result, ParseError) for result in results)))
    failures = format_parse_failures(model.language, unparsed)
    if len(unparsed) == len(examples) and model.task.input_kind == "none":
        raise GrapeError(f"none of the {len(examples):,} programs parses:{failures}")
    if unparsed:
        _logger.warning(
            f"{len(unparsed):,} of {len(examples):,} programs do not parse and count as wrong:"
            f"{failures}"
        )
    return [None if isinstance(result, ParseError) else result for result in results]


def _find_rare_programs(
    model: Model, examples: Split, derivations: Sequence[Derivation | None], is_readable: list[bool]
) -> list[bool]:
    """Return whether each program needs a rare rule. A value that can be copied needs none."""
    if not derivations:
        return []
    task, stored_counts = model.task, load_run_embeddings(model.run).counts
    # The grammar differs from the run's if it was edited.
    rule_ids = match_grammars(model.run.grammar, task.grammar).rule_ids
    rule_counts = Counter({new_id: stored_counts[old_id] for old_id, new_id in rule_ids.items()})

    def is_rare(rule_id: int, text: Text) -> bool:
        if rule_counts[rule_id] > MAX_RARE_COUNT:
            return False
        value = task.featurizer.actions.values.get(rule_id)
        return not (value and task.featurizer.find_copies(text, value))

    def has_rare_rule(example: Example, derivation: Derivation) -> bool:
        text = preprocess_text(task.spec, example)
        return any(is_rare(rule_id, text) for rule_id in get_rule_ids(task.grammar, derivation))

    return [
        derivation is not None and can_read and has_rare_rule(example, derivation)
        for example, derivation, can_read in zip(examples, derivations, is_readable, strict=True)
    ]
