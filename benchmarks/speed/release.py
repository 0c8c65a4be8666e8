"""This checkout against the one in GRAPE_BASELINE, each with its own default settings."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from benchmarks.speed import inputs
from benchmarks.speed.timing import measure_grape, measure_python, print_measurement

_TEXT_COUNT, _CACHED_PAIR_COUNT = 2000, 100_000
_SEARCH_SOURCE = """
import sys, time, grape_cli
model, texts = grape_cli.Model(sys.argv[1], sys.argv[2]), sys.stdin.read().splitlines()
start_time = time.perf_counter()
model.search(texts)
print(time.perf_counter() - start_time)
"""


def _compare_checkouts(measure_seconds: Callable[[str], dict[str, float]]) -> None:
    """`measure_seconds` takes a name for its files, and returns times by label."""
    if not (baseline_directory := os.environ.get("GRAPE_BASELINE")):
        print("  Skipped: GRAPE_BASELINE is not set.")
        return
    with patch.dict(os.environ, PYTHONPATH=baseline_directory):
        baseline_times = measure_seconds("baseline")
    for label, seconds in measure_seconds("current").items():
        details = f"baseline {baseline_times[label]:.3g} s: {baseline_times[label] / seconds:.1f}x"
        print_measurement(label, seconds, "s", details)


def _list_training_options(pair_count: int, device: str) -> list[str | Path]:
    data = "--train", inputs.write_pairs(pair_count), "--grammar", inputs.AUTOMATION_GRAMMAR_PATH
    return [*data, "--device", device, "--set=precision=float32", "--set=validations=1"]


def compare_prediction(device: str) -> None:
    """Training for 200 steps on 2,000 pairs, and predicting 2,000 other texts with that run."""
    options = _list_training_options(2000, device)
    texts = "\n".join(text for text, _ in inputs.generate_pairs(_TEXT_COUNT, seed=1))

    def measure_seconds(run: str) -> dict[str, float]:
        training = measure_grape("train", *options, "--set=steps=200", "--run", run, "--json")
        command = measure_grape("predict", "--run", run, "--device", device, stdin=texts)
        api_call = measure_python("-c", _SEARCH_SOURCE, run, device, stdin=texts)
        print_measurement(f"{run}, dev score", json.loads(training.stdout)["dev_score"], "")
        return {
            "train": training.seconds,
            "predict": command.seconds,
            "Model.search": float(api_call.stdout),
        }

    _compare_checkouts(measure_seconds)


def compare_preprocessing(device: str) -> None:
    """One training step on 100,000 pairs with a cold cache, and then with a warm cache."""
    options = (
        *_list_training_options(_CACHED_PAIR_COUNT, device),
        "--set=steps=1",
        "--set=holdout=0",
    )
    _compare_checkouts(
        lambda name: {
            state: measure_grape("train", *options, cache_directory=f"cache-{name}").seconds
            for state in ("cold cache", "warm cache")
        }
    )
