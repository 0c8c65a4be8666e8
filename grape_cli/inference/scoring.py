"""A network's scores on a split, for validation and for evaluation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import Split
from grape_cli.inference.prediction import predict_programs
from grape_cli.inference.teacher_forcing import run_teacher_forcing
from grape_cli.metrics import Metric, get_metric, score
from grape_cli.nn.ensemble import Ensemble
from grape_cli.tasks.base import Task


class SplitScores(NamedTuple):
    # By key, the headline metric first.
    metrics: dict[str, float]
    titles: dict[str, str]
    # For each example. Both are empty if the task has no input to predict from.
    predictions: Sequence[str | None]
    correct: list[bool]
    # Each example's credit, from 0 to 1, for confidence intervals.
    example_scores: list[float]

    @property
    def headline_score(self) -> float:
        return next(iter(self.metrics.values()))


def list_metrics(task: Task, user_metric: Metric | None) -> list[str | Metric]:
    """The first is the headline metric."""
    if user_metric is None:
        return list(task.spec.metrics)
    if task.input_kind == "none":
        raise GrapeError("--metric needs predictions, which a run without text does not make")
    return [user_metric, *(x for x in task.spec.metrics if get_metric(x).key != user_metric.key)]


def score_split(
    task: Task, network: Ensemble, examples: Split, metrics: Sequence[str | Metric], beam_width: int
) -> SplitScores:
    if task.input_kind == "none":
        return _score_steps(task, network, examples)
    rankings = predict_programs(task, network, examples, beam_width)
    return score_predictions(task, [x[0].program for x in rankings], examples, metrics)


def score_predictions(
    task: Task, predictions: Sequence[str | None], examples: Split, metrics: Sequence[str | Metric]
) -> SplitScores:
    scores = score(metrics, predictions, examples, task.target_language)
    return SplitScores(scores.metrics, scores.titles, predictions, scores.correct, scores.credits)


def _score_steps(task: Task, network: Ensemble, examples: Split) -> SplitScores:
    """A program that does not parse counts as one of average length with every step wrong.

    Its probability is 0, so perplexity is over the programs that parse.
    """
    corpus, loss = task.encode_examples(examples), 0.0
    # For each example: its correctly predicted steps, and all its steps.
    counts = np.zeros((len(examples), 2))
    for item_indices, batch, output in run_teacher_forcing(network, corpus):
        is_correct = output.choice_log_probs.argmax(1) == batch.targets
        row_examples = corpus.example_indices[item_indices][
            batch.steps.packing.sequence_indices.cpu().numpy()
        ]
        for column, mask in enumerate((is_correct, batch.loss_mask)):
            np.add.at(counts[:, column], row_examples, mask.cpu().numpy())
        loss -= output.log_probs.sum().item()
    correct_count, step_count = counts.sum(0).tolist()
    step_count = max(step_count, 1)
    parsed_fraction = len(np.unique(corpus.example_indices)) / len(examples)
    return SplitScores(
        metrics={
            "step_accuracy": 100 * correct_count / step_count * parsed_fraction,
            "perplexity": math.exp(loss / step_count),
        },
        titles={"step_accuracy": "Step accuracy", "perplexity": "Perplexity"},
        predictions=[],
        correct=[],
        example_scores=(counts[:, 0] / counts[:, 1].clip(min=1)).tolist(),
    )
