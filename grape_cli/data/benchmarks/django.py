"""Django: an English description to one line of Python (Oda et al., 2015)."""

from functools import partial

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks.base import Benchmark, build_github_files, read_line_pairs
from grape_cli.data.benchmarks.download import DatasetFiles
from grape_cli.data.examples import Example

FILES = DatasetFiles(
    "django",
    build_github_files(
        "odashi/ase15-django-dataset",
        "c37fa281ced0de16aa7868415522905f8380686e",
        "django",
        {
            "all.anno": "86b38c7bf6ffe2882d4603f799e92f48ddaab8a7d9b2af41bba923e59b41800a",
            "all.code": "d20b345fd3cdcf8d54b9cd123b3de4078f8f9a3c6bfc9fed9cd215bc857f99db",
        },
    ),
)
LINE_COUNT = 18_805
# The split of Yin and Neubig (2017).
SPLIT_SLICES = {
    "train": slice(16_000),
    "dev": slice(16_000, 17_000),
    "test": slice(17_000, LINE_COUNT),
}


def read_split(split: str) -> list[Example]:
    text_path, programs_path = FILES.fetch_file("all.anno"), FILES.fetch_file("all.code")
    examples = read_line_pairs(text_path, programs_path)
    if len(examples) != LINE_COUNT:
        raise GrapeError(
            f"{programs_path} has {len(examples)} lines, but Django's split needs {LINE_COUNT}"
        )
    return examples[SPLIT_SLICES[split]]


DJANGO = Benchmark(
    "python", ("exact",), {split: partial(read_split, split) for split in SPLIT_SLICES}
)
