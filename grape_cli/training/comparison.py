"""Grape against tables, with the same data, steps and seeds."""

import hashlib
import json
import shlex
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from grape_cli.configs.settings import BUDGET_KEYS, Settings, merge_settings, validate_settings
from grape_cli.core.errors import GrapeError
from grape_cli.inference.evaluation import EvaluationOptions, evaluate_model
from grape_cli.inference.model import Model
from grape_cli.metrics import Metric
from grape_cli.metrics.intervals import compute_difference_interval
from grape_cli.storage.discovery import RUNS_DIRECTORY, list_runs
from grape_cli.storage.runs import Run
from grape_cli.storage.schema import RUN_FORMAT_VERSION, ScoresRecord
from grape_cli.storage.splits import load_split
from grape_cli.training import pipeline
from grape_cli.training.pipeline import Splits, TrainingRequest
from grape_cli.training.preflight import require_same_metric

DEFAULT_EMBEDDING_NAMES = ("grape", "lookup")


def compare_embeddings(
    request: TrainingRequest,
    seed_count: int,
    embedding_names: Sequence[str] = DEFAULT_EMBEDDING_NAMES,
) -> dict[str, Any]:
    """Return what `grape compare --json` prints. Existing runs are reused or resumed."""
    overrides = dict(request.overrides)
    if "embedding" in overrides:
        raise GrapeError("compare trains several embeddings: name each with --embedding")
    embedding_names = list(dict.fromkeys(embedding_names))
    for name in embedding_names:
        validate_settings({"embedding": name}, "--embedding")
    if len(embedding_names) < 2:
        raise GrapeError("compare needs at least two embeddings: repeat --embedding")
    assert request.dataset is not None
    dataset, splits, fingerprint, _ = pipeline.read_source_data(request.dataset)
    split_name = "test" if "test" in splits else "dev"
    needs_dev = request.metric or (split_name == "dev" and not dataset.spec.benchmark)
    if needs_dev and "dev" not in splits:
        overrides.setdefault("holdout", validate_settings({}).holdout)
    # The directory is named by content, so that the same command finds it again.
    metric_keys = [request.metric.key] if request.metric else []
    key = json.dumps([RUN_FORMAT_VERSION, fingerprint, overrides, *metric_keys], sort_keys=True)
    name = f"compare-{dataset.spec.name}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    directory = request.run_directory or RUNS_DIRECTORY / name
    first_seed = overrides.get("seed", 0)
    plan: dict[Path, dict[str, Any]] = {
        directory / f"{embedding}-{seed}": {"seed": seed, "embedding": embedding}
        for seed in range(first_seed, first_seed + seed_count)
        for embedding in embedding_names
    }
    for run in map(Run, plan):
        if run.has_manifest:
            require_same_metric(run, request.metric)
    if not all(Run(path).has_manifest for path in plan):
        new_settings = pipeline.resolve_run_settings(
            dataset, splits["train"], overrides, request.group.device
        )
        for run in list_runs(directory):
            _require_same_settings(run, new_settings)

    records: dict[str, list[ScoresRecord]] = {embedding: [] for embedding in embedding_names}
    for path, run_overrides in plan.items():
        run_request = replace(
            request,
            overrides=overrides | run_overrides,
            run_directory=path,
            resume=True,
            is_logged=False,
        )
        run = pipeline.train_run(run_request).run
        if overrides.get("minutes"):
            step_count = run.read_history()[-1].step
            overrides = merge_settings(overrides, {"steps": step_count, "stretch": 1.0})
        record = score_run(run, split_name, splits, str(request.group.device), request.metric)
        records[run_overrides["embedding"]].append(record)
    return _summarize_scores(records) | {"split": split_name, "folder": str(directory)}


def _summarize_scores(records: dict[str, list[ScoresRecord]]) -> dict[str, Any]:
    scores = {name: [float(x.summary["score"]) for x in records[name]] for name in records}
    means = {name: statistics.fmean(values) for name, values in scores.items()}
    example_scores = {name: [x.example_scores for x in records[name]] for name in records}
    first, *others = records
    has_several_seeds = len(scores[first]) > 1
    differences = {
        name: {
            "difference": means[first] - means[name],
            "interval": compute_difference_interval(
                scores[first], scores[name], example_scores[first], example_scores[name]
            )
            if has_several_seeds
            else None,
        }
        for name in others
    }
    return scores | {
        "metric": next(iter(records[first][0].summary["metrics"])),
        "mean": means,
        "spread": {
            name: statistics.stdev(x) if has_several_seeds else None for name, x in scores.items()
        },
        **differences[others[-1]],
        "differences": differences,
        "details": {name: [record.summary for record in records[name]] for name in records},
    }


def _require_same_settings(run: Run, new_settings: Settings) -> None:
    """Defaults differ between releases and devices, and a comparison must not mix them."""
    # With a budget in minutes, the first run's steps are the budget of the others.
    ignored_keys = {
        "seed",
        "embedding",
        *(["linking"] if run.settings.embedding == "lookup" else []),
        *((*BUDGET_KEYS, "stretch") if new_settings.minutes else ()),
    }
    stored = run.settings.model_dump()
    # None means fitted to the data, which is the same for every run, except for this key.
    expected = new_settings.model_dump(exclude_none=True) | {
        "grape_weight_decay": new_settings.grape_weight_decay
    }
    if keys := [
        key for key in expected if key not in ignored_keys and stored[key] != expected[key]
    ]:
        options = " ".join(f"--set {key}={_format_value(stored[key])}" for key in keys)
        raise GrapeError(
            f"{run.path} has other settings than new runs would get. "
            f"Name a new directory, or add {options}"
        )


def _format_value(value: object) -> str:
    return shlex.quote(value) if isinstance(value, str) else json.dumps(value)


def score_run(
    run: Run, split_name: str, source_splits: Splits, device: str, metric: Metric | None = None
) -> ScoresRecord:
    """Evaluate a finished run. The result is cached in its directory, except with `metric`."""
    file_name = f"scores-{split_name}.json"
    with suppress(GrapeError):
        for record in [] if metric else run.read_records(file_name, ScoresRecord):
            return record
    examples = load_split(run, split_name, source_splits)
    options = EvaluationOptions(with_grammar_errors=not run.settings.grammar_mask, metric=metric)
    result = evaluate_model(Model(run, device), examples, options)
    record = ScoresRecord(summary=result.summary, example_scores=result.scores.example_scores)
    if not metric:
        run.write_records(file_name, [record])
    return record
