"""Checks on the path that a command is about to write. Every output file goes through them."""

import os
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from grape_cli.core.errors import GrapeError
from grape_cli.storage.runs import RUN_FILES, Run

# The files that a run has, may still write, or would misread if they appeared.
_RESERVED_PATTERNS = (*RUN_FILES, "scores-*.json", "*.jsonl.gz", "*.npz")
_HEAD_BYTES = 2**16


def require_suffix(path: Path, suffixes: Collection[str]) -> str:
    if path.suffix.lower() not in suffixes:
        raise GrapeError(f"cannot write {path}: its name must end in one of {', '.join(suffixes)}")
    return path.suffix.lower()


def check_destination(
    path: Path,
    force: bool,
    is_previous_output: Callable[[bytes], bool],
    input_paths: Iterable[Path] = (),
) -> None:
    """Refuse, before any work, a path that cannot be written or that holds an unrelated file.

    `is_previous_output` gets the first 64 kB of an existing file, and returns whether the same
    command wrote it. `force` replaces any other file, except a run's and `input_paths`.
    """
    for alias in path, path.resolve():
        is_reserved = any(fnmatchcase(alias.name.lower(), name) for name in _RESERVED_PATTERNS)
        if is_reserved and Run(alias.parent).has_manifest:
            raise GrapeError(f"{path} is part of a run and is never replaced. Choose another path.")
    if path.is_dir():
        raise GrapeError(f"{path} is a directory; give a file name")
    if not path.parent.is_dir():
        raise GrapeError(f"cannot write {path}: the directory {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise GrapeError(f"cannot write {path}: the directory {path.parent} is read-only")
    if not path.exists():
        return
    if not path.is_file():
        raise GrapeError(f"cannot write {path}: not a regular file")
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise GrapeError(f"{path} is an input of this command. Choose another path.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not force and not is_previous_output(head):
        raise GrapeError(f"{path} exists and is not previous output. Add --force to replace it.")
