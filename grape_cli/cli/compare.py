"""`grape compare`."""

__lazy_modules__ = [
    "grape_cli.cli.progress",
    "grape_cli.data.sources",
    "grape_cli.metrics",
    "grape_cli.training.comparison",
    "grape_cli.training.distributed",
    "grape_cli.training.pipeline",
]

from pathlib import Path
from typing import Annotated, Any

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
from grape_cli.cli.output import print_json, print_text
from grape_cli.cli.progress import show_training_progress
from grape_cli.cli.train import load_dataset, run_torchrun_worker
from grape_cli.data.sources import DataSource
from grape_cli.metrics import load_metric
from grape_cli.training.comparison import DEFAULT_EMBEDDING_NAMES, compare_embeddings
from grape_cli.training.distributed import join_process_group
from grape_cli.training.pipeline import TrainingRequest


@add_data_options
def compare_models(
    source: "DataSource",
    seeds: Annotated[int, typer.Option(min=1, help="The number of runs of each embedding.")] = 3,
    embeddings: Annotated[
        list[str] | None,
        typer.Option(
            "--embedding",
            help="grape, lookup-text or lookup; repeat it. Default: grape and lookup.",
        ),
    ] = None,
    run: Annotated[
        Path | None, typer.Option(help="The directory for the runs. Default: under ./runs.")
    ] = None,
    preset: Preset = None,
    config_files: ConfigFiles = None,
    assignments: Assignments = None,
    epochs: Epochs = None,
    minutes: Annotated[
        float | None, typer.Option(help="Grape's time; lookup gets as many steps.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed. Default: 0.")] = None,
    metric: MetricOption = None,
    device: Device = "auto",
    process_count: ProcessCount = 1,
    as_json: Json = False,
) -> None:
    """Train Grape and a lookup table with the same settings, and report the difference.

    Repeat the command to continue after an interruption.

    \b
    Example:
      grape compare --dataset jobs --seeds 5
    """
    if run_torchrun_worker(device):
        return
    overrides = collect_overrides(
        config_files, assignments, preset=preset, epochs=epochs, minutes=minutes, seed=seed
    )
    dataset = load_dataset(source)
    with join_process_group(device, process_count) as group, show_training_progress() as report:
        request = TrainingRequest(
            dataset, overrides, run, group=group, report_progress=report, metric=load_metric(metric)
        )
        result = compare_embeddings(request, seeds, embeddings or DEFAULT_EMBEDDING_NAMES)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)


def _print_comparison(result: dict[str, Any]) -> None:
    print_text(f"{result['metric']} on {result['split']}, runs in {result['folder']}")
    for name, mean in result["mean"].items():
        spread = "" if result["spread"][name] is None else f" ± {result['spread'][name]:.1f}"
        scores = ", ".join(f"{score:.1f}" for score in result[name])
        print(f"{name:<12}{mean:.1f}{spread}  ({scores})")
    for name, comparison in result["differences"].items():
        interval = "one seed gives no interval"
        if comparison["interval"]:
            interval = "95% paired interval {:+.1f} to {:+.1f}".format(*comparison["interval"])
        print(f"difference  {comparison['difference']:+.1f} over {name}  ({interval})")
    rare_accuracies = {
        name: [x["rare"]["accuracy"] for x in summaries if x.get("rare", {}).get("examples")]
        for name, summaries in result["details"].items()
    }
    if all(rare_accuracies.values()):
        means = ", ".join(f"{name} {sum(x) / len(x):.1f}" for name, x in rare_accuracies.items())
        print(f"on programs with a rare rule: {means}")
