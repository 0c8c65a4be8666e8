"""`grape train`."""

__lazy_modules__ = [
    "grape_cli.cli.progress",
    "grape_cli.data.benchmarks",
    "grape_cli.data.examples",
    "grape_cli.data.sources",
    "grape_cli.metrics",
    "grape_cli.storage.runs",
    "grape_cli.training.distributed",
    "grape_cli.training.pipeline",
    "grape_cli.training.worker",
]

import os
from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.model import MetricOption
from grape_cli.cli.options import (
    Assignments,
    ConfigFiles,
    Device,
    Epochs,
    Json,
    Preset,
    ProcessCount,
    add_data_options,
    collect_overrides,
)
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.cli.progress import show_training_progress
from grape_cli.data.benchmarks import get_benchmark
from grape_cli.data.examples import Dataset
from grape_cli.data.sources import DataSource
from grape_cli.metrics import load_metric
from grape_cli.storage.runs import get_best_dev_score
from grape_cli.training.distributed import DistributedProcessGroup, join_process_group
from grape_cli.training.pipeline import TrainingRequest, train_run
from grape_cli.training.worker import run_worker


@add_data_options
def train_model(
    source: "DataSource",
    run: Annotated[
        Path | None, typer.Option(help="The run's directory. Default: a new one under ./runs.")
    ] = None,
    embedding: Annotated[
        str | None, typer.Option(help="grape (the default), lookup-text, or lookup: a plain table.")
    ] = None,
    preset: Preset = None,
    encoder: Annotated[
        str | None,
        typer.Option(help="A pretrained text encoder: a Hugging Face name, a directory, or none."),
    ] = None,
    config_files: ConfigFiles = None,
    assignments: Assignments = None,
    epochs: Epochs = None,
    minutes: Annotated[float | None, typer.Option(help="Train for this long.")] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed. Default: 0.")] = None,
    metric: MetricOption = None,
    device: Device = "auto",
    process_count: ProcessCount = 1,
    resume: Annotated[bool, typer.Option("--resume", help="Continue a stopped run.")] = False,
    init_from: Annotated[Path | None, typer.Option(help="Start from this run's weights.")] = None,
    as_json: Json = False,
) -> None:
    """Train rule embeddings together with a decoder.

    \b
    Examples:
      grape train --dataset django
      grape train --grammar my.lark --train pairs.tsv --minutes 5
    """
    if run_torchrun_worker(device):
        return
    flags = {"embedding": embedding, "preset": preset, "epochs": epochs, "minutes": minutes}
    overrides = collect_overrides(config_files, assignments, seed=seed, encoder=encoder, **flags)
    dataset = load_dataset(source) if source.given_options or not resume else None
    with join_process_group(device, process_count) as group, show_training_progress() as report:
        result = train_run(
            TrainingRequest(
                dataset,
                overrides,
                run,
                resume,
                init_from,
                group,
                report,
                metric=load_metric(metric),
            )
        )
    history = result.run.read_history()
    last_record, dev_score = history[-1], get_best_dev_score(history)
    if as_json:
        print_json(
            {
                "run": str(result.run.path),
                "steps": last_record.step,
                "dev_score": dev_score,
                "train_seconds": last_record.train_seconds,
                "examples_seen": last_record.examples_seen,
                "resumed_from": result.resumed_from,
            }
        )
    else:
        score = "" if dev_score is None else f", best dev score {dev_score:.1f}"
        duration = f"{last_record.step:,} steps in {last_record.train_seconds:.0f} s"
        print_text(f"Saved {result.run.path}: {duration}{score}")


def run_torchrun_worker(device: str) -> bool:
    """If torchrun started this process as a nonzero rank, run it as a worker and return True."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0":
        return False
    with join_process_group(device) as group:
        assert isinstance(group, DistributedProcessGroup)
        run_worker(group)
    return True


def load_dataset(source: DataSource) -> Dataset:
    """Load the dataset, and print what the user should know about it."""
    dataset = source.load_dataset()
    benchmark_notes = [get_benchmark(dataset.spec.benchmark).note] if dataset.spec.benchmark else []
    for note in filter(None, [*dataset.language.grammar.notes, *benchmark_notes]):
        print_message(f"note: {note}")
    if dataset.spec.kind == "sampled":
        print_message(
            "No programs given: training on derivations sampled from the grammar. "
            "These vectors will reflect its structure rather than its use."
        )
    return dataset
