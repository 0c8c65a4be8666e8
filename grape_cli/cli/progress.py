"""Training progress: a bar on a terminal, and a line for each validation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from grape_cli.cli.output import print_message
from grape_cli.training.trainer import TrainerState


@contextmanager
def show_training_progress() -> Iterator[Callable[[TrainerState], None]]:
    columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
    task_id = bar.add_task("", total=1)

    def report_progress(state: TrainerState) -> None:
        record = state.history[-1] if state.history else None
        score = f"  dev {record.dev_score:.1f}" if record and record.dev_score is not None else ""
        remaining = timedelta(seconds=round(state.elapsed_seconds * (1 / state.progress - 1)))
        status = f"step {state.step_count:,}  loss {state.loss:.3f}{score}  {remaining} left"
        if sys.stderr.isatty():
            bar.update(task_id, completed=state.progress, description=status)
            bar.start()
        if record and record.step == state.step_count:
            print_message(f"{state.progress:4.0%}  {status}")

    try:
        yield report_progress
    finally:
        if bar.live.is_started:
            bar.stop()
