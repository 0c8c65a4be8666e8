"""Fit the confidence weights on several tasks, and measure each with the other topics' weights.

python -m benchmarks.confidence --task RUN PAIRS TOPIC --task RUN PAIRS TOPIC ... [--cache DIR]

PAIRS are held-out pairs of the run. Its off-topic texts are those of the tasks with another TOPIC,
and the model-written lines of small_talk.txt. The printed weights are those of
grape_cli/inference/confidence.py.
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import grape_cli as grape
from grape_cli.data.examples import Example
from grape_cli.data.readers.pairs import read_pairs
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.confidence import (
    DEFAULT_CALIBRATION,
    Calibration,
    Features,
    estimate_confidence,
    extract_features,
    fit_calibration,
    fit_weights,
)
from grape_cli.inference.prediction import rank_programs
from grape_cli.inference.scoring import score_predictions
from grape_cli.inference.search import BeamSearch
from grape_cli.metrics.confidence import compute_calibration_error

SMALL_TALK = Path(__file__).with_name("small_talk.txt").read_text("utf-8").splitlines()
# Appended to some in-domain texts, so that the fit tolerates a word that training lacks.
FILLERS = ("quickly", "again", "today", "right away", "if possible")
MAX_IN_DOMAIN_COUNT, OTHER_TOPIC_COUNT, FILLED_COUNT = 500, 50, 15
# The in-domain texts of a task are limited to this many hypotheses in all members' beams.
MAX_HYPOTHESES = 12_000
# The total sample weight of each kind of text in one task.
SAMPLE_WEIGHTS = {"in_domain": 250, "filled": 50, "off_topic": 100}
COLUMNS = ("accuracy", "off AUROC", "off refused", "in refused", "right AUROC", "error", "gap")


class TaskSample(NamedTuple):
    # By the keys of `SAMPLE_WEIGHTS`.
    features: dict[str, list[Features]]
    # For each in-domain text.
    correct: list[bool]


def collect_sample(run: str, examples: list[Example], other_texts: list[str]) -> TaskSample:
    model, rng = grape.Model(run), random.Random(0)
    search, beam_width = BeamSearch(model.task, model.network), model.run.settings.beam
    count = MAX_HYPOTHESES // (beam_width * len(model.network.members))
    examples = rng.sample(examples, min(len(examples), count, MAX_IN_DOMAIN_COUNT))
    texts = {
        "in_domain": [example.text for example in examples],
        "filled": [f"{x.text} {rng.choice(FILLERS)}" for x in examples[:FILLED_COUNT]],
        "off_topic": rng.sample(other_texts, OTHER_TOPIC_COUNT) + SMALL_TALK,
    }
    inputs = {
        kind: model.task.encode_inputs([Example(x, "") for x in texts[kind]]) for kind in texts
    }
    rankings = {kind: rank_programs(search, inputs[kind], beam_width, 1) for kind in texts}
    programs = [x.predictions[0].program if x.predictions else None for x in rankings["in_domain"]]
    return TaskSample(
        {kind: extract_features(search, rankings[kind]) for kind in texts},
        score_predictions(model.task, programs, examples, model.task.spec.metrics[:1]).correct,
    )


def fit_fixed_weights(samples: Sequence[TaskSample]) -> Calibration:
    """Every task has the same total weight."""
    rows = [
        (x, kind != "off_topic", SAMPLE_WEIGHTS[kind] / len(features))
        for sample in samples
        for kind, features in sample.features.items()
        for x in features
    ]
    in_domain_rows = [
        (x, is_correct, 100 / len(sample.correct))
        for sample in samples
        for x, is_correct in zip(sample.features["in_domain"], sample.correct, strict=True)
    ]
    weights = []
    for table, names in zip((rows, in_domain_rows), DEFAULT_CALIBRATION, strict=True):
        features, labels, sample_weights = zip(*table, strict=True)
        prior = dict.fromkeys(names, 0.0)
        weights.append(fit_weights(features, labels, np.array(sample_weights), prior))
    return Calibration(*weights)


def compute_confidences(features: Sequence[Features], calibration: Calibration) -> np.ndarray:
    return np.array([estimate_confidence(x, calibration)[0] for x in features])


def measure_task(sample: TaskSample, calibration: Calibration, has_dev: bool) -> list[float]:
    """With `has_dev`, each half of the in-domain texts is the dev data of the other half."""
    features, correct = sample.features["in_domain"], np.array(sample.correct)
    in_domain, off_topic_parts = np.zeros(len(features)), []
    for half in (0, 1):
        dev = slice(1 - half, None, 2)
        fitted = calibration
        if has_dev:
            fitted = fit_calibration(features[dev], sample.correct[dev], calibration)
        in_domain[half::2] = compute_confidences(features[half::2], fitted)
        off_topic_parts.append(compute_confidences(sample.features["off_topic"], fitted))
    off_topic = np.concatenate(off_topic_parts)
    is_in_domain = np.arange(len(in_domain) + len(off_topic)) < len(in_domain)
    return [
        correct.mean(),
        roc_auc_score(is_in_domain, np.concatenate([in_domain, off_topic])),
        (off_topic < DEFAULT_MIN_CONFIDENCE).mean(),
        (in_domain < DEFAULT_MIN_CONFIDENCE).mean(),
        roc_auc_score(correct, in_domain) if 0 < correct.mean() < 1 else np.nan,
        compute_calibration_error(in_domain.tolist(), sample.correct),
        in_domain.mean() - correct.mean(),
    ]


def print_row(title: str, values: Sequence[float]) -> None:
    print(f"{title:<26}" + "".join(f"{value:>13.3f}" for value in values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs=3, action="append", required=True)
    parser.add_argument("--cache", type=Path, help="A directory for each run's features.")
    arguments = parser.parse_args()
    topics = {run: topic for run, _, topic in arguments.task}
    examples = {run: read_pairs(Path(path)) for run, path, _ in arguments.task}
    others = {run: [x for x in topics if topics[x] != topics[run]] for run in topics}
    samples = {}
    for run in topics:
        path = arguments.cache and arguments.cache / f"{Path(run).name}.json"
        if path and path.exists():
            samples[run] = TaskSample(*json.loads(path.read_text()))
            continue
        texts = sorted({x.text for other in others[run] for x in examples[other][:100]})
        samples[run] = collect_sample(run, examples[run], texts)
        if path:
            path.write_text(json.dumps(samples[run]))
    held_out = {run: fit_fixed_weights([samples[x] for x in others[run]]) for run in topics}
    for has_dev in False, True:
        title = "with dev data" if has_dev else "without dev data"
        print(f"{title:<26}" + "".join(f"{column:>13}" for column in COLUMNS))
        rows = {run: measure_task(samples[run], held_out[run], has_dev) for run in topics}
        for run, row in rows.items():
            print_row(f"{Path(run).name} ({len(samples[run].correct)})", row)
        print_row("mean", np.nanmean([*rows.values()], 0))
    print(fit_fixed_weights([*samples.values()]))


if __name__ == "__main__":
    main()
