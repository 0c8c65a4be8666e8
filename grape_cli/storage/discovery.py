"""Creating run directories, and finding the run that a command uses by default."""

import itertools
import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import get_relative_path
from grape_cli.storage.runs import CONFIG_FILE, LOCK_FILE, MANIFEST_FILE, MODEL_FILE, Run

RUNS_DIRECTORY = Path("runs")
# The runs that were trained from the working directory, wherever `--run` put them: one JSON
# string on each line, appended when a run starts and when it finishes.
RUN_LOG = Path(".grape-runs")

_logger = logging.getLogger("grape")


def create_numbered_run(name: str) -> Run:
    """Create the next free directory; `mkdir` resolves a race between two trainings."""
    RUNS_DIRECTORY.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := RUNS_DIRECTORY / f"{name}-{number:03}").mkdir()
            return Run(path)
    raise AssertionError


def check_new_run_directory(directory: Path) -> None:
    if Run(directory).has_manifest:
        raise GrapeError(
            f"{directory} already holds a run. Add --resume, or name another directory."
        )
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise GrapeError(
            f"cannot create a run in {directory}: {ancestor} is not a writable directory"
        )
    # A start that was killed leaves the lock file beside its first files, but no checkpoint.
    is_aborted_start = (directory / LOCK_FILE).exists() and not Run(directory).has_checkpoint
    if ancestor == directory and any(directory.iterdir()) and not is_aborted_start:
        raise GrapeError(f"{directory} is not empty. Name a new or empty directory.")


def log_run(run: Run) -> None:
    """Make `run` the newest run of the working directory."""
    try:
        with RUN_LOG.open("a", encoding="ascii") as file:
            file.write(json.dumps(get_relative_path(run.path, Path.cwd())) + "\n")
    except OSError as error:
        _logger.warning(f"cannot write {RUN_LOG} ({error.strerror}), so use --run {run.path}")


def _read_run_log() -> list[Run]:
    """Return each logged run once, newest first."""
    paths = []
    for line in RUN_LOG.read_bytes().splitlines() if RUN_LOG.is_file() else ():
        with suppress(ValueError, TypeError):
            paths.append(Path(json.loads(line)))
    return [Run(path) for path in dict.fromkeys(reversed(paths))]


def list_runs(directory: Path | None = None) -> list[Run]:
    """List the readable runs in `directory`, oldest first; by default ./runs and logged runs."""
    runs = [Run(path.parent) for path in (directory or RUNS_DIRECTORY).glob(f"*/{MANIFEST_FILE}")]
    if directory is None:
        runs += _read_run_log()
    creation_times: dict[Path, tuple[float, Run]] = {}
    for run in runs:
        with suppress(GrapeError):
            creation_times.setdefault(run.path.resolve(), (run.manifest.created, run))
    entries = sorted(creation_times.values(), key=lambda entry: (entry[0], entry[1].path))
    return [run for _, run in entries]


def iterate_recent_runs() -> Iterator[Run]:
    """Yield the logged runs, newest first, and then any that were copied into ./runs."""
    logged_runs = _read_run_log()
    if logged_runs and not logged_runs[0].has_manifest:
        _logger.warning(f"the newest run, {logged_runs[0].path}, was moved or deleted")
    yield from (run for run in logged_runs if run.has_manifest)
    yield from (run for run in reversed(list_runs(RUNS_DIRECTORY)) if run not in logged_runs)


def find_run(path: str | Path | None = None) -> Run:
    """Return the run at `path`, which needs a checkpoint, or else the newest finished run."""
    run = _find_newest_finished_run() if path is None else Run(Path(path))
    if run.has_modified_config():
        _logger.warning(
            f"{run.path / CONFIG_FILE} was modified. Only the settings in {MANIFEST_FILE} apply."
        )
    if not run.has_checkpoint:
        raise GrapeError(f"{run.path} has no {MODEL_FILE}: training has not saved a checkpoint")
    return run


def _find_newest_finished_run() -> Run:
    unfinished_run = None
    for run in iterate_recent_runs():
        if run.get_state() != "finished":
            unfinished_run = unfinished_run or run
            continue
        if unfinished_run:
            _logger.warning(f"{unfinished_run.path} is newer but not finished; --run selects it")
        return run
    if unfinished_run:
        raise GrapeError(
            f"no finished run: {unfinished_run.path} is {unfinished_run.get_state()}. "
            f"To use its last checkpoint, add --run {unfinished_run.path}"
        )
    raise GrapeError(
        "no trained run under ./runs. Name one with --run, or try: grape train --dataset demo"
    )
