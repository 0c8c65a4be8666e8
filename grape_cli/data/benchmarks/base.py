"""The record of a benchmark, and utilities for its loaders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import read_text
from grape_cli.data.benchmarks.download import RemoteFile
from grape_cli.data.examples import DatasetKind, Example, SplitReaders


@dataclass(frozen=True)
class Benchmark:
    # A built-in name for `languages.load_language`.
    language: str
    # Keys of `metrics.METRICS`. The first is the headline metric.
    metrics: tuple[str, ...]
    # A split's files are located or downloaded when its function is called.
    splits: SplitReaders
    # Applied to a text just before the model reads it, in training and in prediction.
    preprocess_text: Callable[[str], str] = str
    # A caveat that is printed with its scores.
    note: str = ""
    kind: DatasetKind = "pairs"
    # The splits whose examples are all in another split too.
    subset_splits: tuple[str, ...] = ()


def build_github_files(
    repository: str, commit: str, directory: str, checksums: Mapping[str, str | None]
) -> dict[str, RemoteFile]:
    base_url = f"https://raw.githubusercontent.com/{repository}/{commit}/{directory}"
    return {name: RemoteFile(f"{base_url}/{name}", sha256) for name, sha256 in checksums.items()}


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Return each stripped line with its origin, excluding trailing blank lines."""
    text = read_text(path).rstrip()
    if not text:
        raise GrapeError(f"{path}: the file is empty")
    return [(line.strip(), f"{path}:{number}") for number, line in enumerate(text.split("\n"), 1)]


def read_line_pairs(text_path: Path, programs_path: Path) -> list[Example]:
    texts, programs = read_lines(text_path), read_lines(programs_path)
    if len(texts) != len(programs):
        raise GrapeError(
            f"{text_path} has {len(texts)} lines, but {programs_path} has {len(programs)}"
        )
    return [Example(text, *program) for (text, _), program in zip(texts, programs, strict=True)]
