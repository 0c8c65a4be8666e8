"""`grape runs`."""

__lazy_modules__ = ["grape_cli.storage.discovery", "grape_cli.storage.runs"]

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from grape_cli.cli.options import Json
from grape_cli.cli.output import print_json, print_message
from grape_cli.core.formatting import escape_control_characters
from grape_cli.storage.discovery import RUNS_DIRECTORY, list_runs
from grape_cli.storage.runs import Run, get_best_dev_score


def show_runs(
    directory: Annotated[
        Path | None,
        typer.Argument(
            help="A directory of runs. Default: ./runs, and all runs trained from here."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the runs, oldest first, with dataset, dev score, training time and state.

    \b
    Example:
      grape runs
    """
    rows = [_summarize_run(run) for run in list_runs(directory)]
    if as_json:
        print_json(rows)
    elif not rows:
        print_message(f"No runs in {directory or RUNS_DIRECTORY}.")
    else:
        table = [["run", "dataset", "embedding", "dev", "time", "started", "state"]]
        for row in rows:
            row["dev_score"] = "-" if row["dev_score"] is None else f"{row['dev_score']:.1f}"
            row["train_seconds"] = timedelta(seconds=round(row["train_seconds"]))
            table.append([escape_control_characters(str(cell)) for cell in row.values()])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            print("  ".join(map(str.ljust, cells, widths)).rstrip())


def _summarize_run(run: Run) -> dict[str, Any]:
    history = run.read_history()
    return {
        "run": str(run.path),
        "dataset": run.manifest.name,
        "embedding": run.settings.embedding,
        "dev_score": get_best_dev_score(history),
        "train_seconds": history[-1].train_seconds if history else 0,
        "started": datetime.fromtimestamp(run.manifest.created).isoformat(" ", "minutes"),
        "state": run.get_state(),
    }
