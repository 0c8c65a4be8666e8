"""Java-small (Allamanis, Peng and Sutton 2016), as split by project by Alon et al. (2019)."""

from functools import partial
from pathlib import Path

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks.base import Benchmark
from grape_cli.data.benchmarks.download import fetch_single_file, get_user_directory, unpack_archive
from grape_cli.data.readers.methods import NAMING_METRICS, MethodExamples, read_method_examples
from grape_cli.languages import load_language

NAME = "java-small"
URL = "https://s3.amazonaws.com/code2seq/datasets/java-small.tar.gz"
SPLIT_DIRECTORY_NAMES = {"train": "training", "dev": "validation", "test": "test"}


def find_split_directories() -> dict[str, Path]:
    """Use the unpacked copy in `$GRAPE_DATA/java-small`, or else unpack the archive."""
    root = _find_user_copy()
    if root is None:
        # Its publishers give no checksum.
        root = unpack_archive(fetch_single_file(NAME, f"{NAME}.tar.gz", URL, None)) / NAME
    for name in SPLIT_DIRECTORY_NAMES.values():
        if not (root / name).is_dir():
            raise GrapeError(
                f"{root / name} is missing. Java-small has the directories "
                f"{', '.join(SPLIT_DIRECTORY_NAMES.values())}."
            )
    return {split: root / name for split, name in SPLIT_DIRECTORY_NAMES.items()}


def _find_user_copy() -> Path | None:
    if not (user_directory := get_user_directory(NAME)):
        return None
    # Unpacking the archive inside `user_directory` adds a directory level.
    for root in (user_directory, user_directory / NAME):
        if any((root / name).is_dir() for name in SPLIT_DIRECTORY_NAMES.values()):
            return root
    return None


def read_split(split: str) -> MethodExamples:
    return read_method_examples([find_split_directories()[split]], load_language("java"))


JAVA_SMALL = Benchmark(
    "java",
    NAMING_METRICS,
    {split: partial(read_split, split) for split in SPLIT_DIRECTORY_NAMES},
    kind="naming",
)
