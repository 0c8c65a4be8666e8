"""Training and scoring one seed of a condition, as `grape compare` does."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.study.added_rules import hold_out_rules, score_added_rules
from benchmarks.study.plan import GRAPE_WEIGHT_DECAY, SCORE_DECIMALS, Condition
from grape_cli import Model
from grape_cli.data.benchmarks import load_benchmark
from grape_cli.data.examples import Dataset, DatasetSpec
from grape_cli.storage.runs import Run
from grape_cli.training.comparison import score_run
from grape_cli.training.pipeline import TrainingRequest, read_source_data, train_run


def measure_condition(
    condition: Condition, seed: int, runs_directory: Path
) -> Iterator[dict[str, Any]]:
    """Yield a row of scores.jsonl for each embedding. Existing runs are reused or resumed."""
    dataset = load_benchmark(condition.dataset)
    dataset, added_rules = hold_out_rules(dataset) if condition.has_added_rules else (dataset, [])
    splits = read_source_data(dataset).splits
    for embedding in condition.embeddings:
        # The only validation is after the last step, so every run is scored by its final weights.
        common_settings = {"seed": seed, "embedding": embedding, "validations": 1}
        settings = condition.settings | common_settings
        run_key = json.dumps([settings, added_rules, condition.pretraining_epochs], sort_keys=True)
        digest = hashlib.sha256(run_key.encode()).hexdigest()
        run_directory = runs_directory / f"{condition.dataset}-{embedding}-{seed}-{digest[:8]}"
        base_directory = None
        if condition.pretraining_epochs:
            base_directory = run_directory.with_name(f"{run_directory.name}-programs")
            # The dataset's config does not apply to programs without texts.
            pretraining_settings = common_settings | {
                "epochs": condition.pretraining_epochs,
                "grape_weight_decay": GRAPE_WEIGHT_DECAY,
            }
            _train_or_resume(_build_program_dataset(dataset), pretraining_settings, base_directory)
        run = _train_or_resume(dataset, settings, run_directory, base_directory)
        if added_rules:
            scores = score_added_rules(Model(run, "cpu"), added_rules, splits[condition.split])
        else:
            summary = score_run(run, condition.split, splits, "cpu").summary
            scores = {
                "score": summary["score"],
                **summary["metrics"],
                "rare": summary["rare"]["accuracy"],
                "rare_examples": summary["rare"]["examples"],
            }
        measurements = {
            "pairs": run.manifest.splits["train"],
            "seconds": run.read_history()[-1].train_seconds,
            **scores,
        }
        rounded = {key: x and round(x, SCORE_DECIMALS) for key, x in measurements.items()}
        yield {"seed": seed, "embedding": embedding, **rounded}


def _train_or_resume(
    dataset: Dataset, settings: dict[str, Any], run_directory: Path, init_from: Path | None = None
) -> Run:
    request = TrainingRequest(
        dataset, settings, run_directory, resume=True, init_from=init_from, is_logged=False
    )
    return train_run(request).run


def _build_program_dataset(dataset: Dataset) -> Dataset:
    programs = [example._replace(text="") for example in dataset.splits["train"]()]
    spec = DatasetSpec(dataset.spec.name, dataset.language, "programs")
    return Dataset(spec, {"train": lambda: programs})
