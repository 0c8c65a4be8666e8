"""Concode: a Javadoc and its class's members to a Java method (Iyer et al., 2018)."""

import json
from dataclasses import replace
from functools import partial

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks.base import Benchmark, build_github_files, read_lines
from grape_cli.data.benchmarks.download import DatasetFiles
from grape_cli.data.examples import Example

CODEXGLUE = (
    "microsoft/CodeXGLUE",
    "ac74a62802a0dd159b3258c78a2df8ad36cdf2b9",
    "Text-Code/text-to-code/dataset/concode",
)
DEV_FILE = build_github_files(
    *CODEXGLUE, {"dev.json": "cd4f91cfaa12a886a1d7acaf92eaf8ab066845c37a9221e56634d345958c922a"}
)
# CodeXGLUE's own test file has no reference programs.
TEST_FILE = build_github_files(
    "ZZR0/ISSTA22-CodeStudy",
    "b575bf7eedfaefe5530c5777bbc9a786cf8fd59c",
    "Task/Code-Generation/dataset/concode",
    {"test.json": "209e86e88a0a0a31f8009ae1a1a1d97e04bd8931c2939bfd4f9a73b16fa831d1"},
)
SMALL_FILES = DatasetFiles("concode", DEV_FILE | TEST_FILE)
FILES = DatasetFiles(
    "concode", build_github_files(*CODEXGLUE, {"train.json": None}) | DEV_FILE | TEST_FILE
)


def read_file(files: DatasetFiles, split: str) -> list[Example]:
    examples = []
    for line, origin in read_lines(files.fetch_file(f"{split}.json")):
        if not line:
            continue
        try:
            record = json.loads(line)
            text, program = record["nl"].strip(), record["code"].strip()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise GrapeError(
                f"{origin}: expected a JSON object with the strings 'nl' and 'code'"
            ) from error
        if not program:
            raise GrapeError(
                f"{origin}: 'code' is empty. "
                f"The file with reference programs is {files.remote_files[f'{split}.json'].url}"
            )
        examples.append(Example(text, program, origin))
    return examples


def preprocess_text(text: str) -> str:
    """Return the description, then the distinct fields and methods, grouped by type."""
    description, *sections = text.split("concode_field_sep", 2)
    segments = [description.strip()]
    for title, section in zip(("FIELDS", "METHODS"), sections, strict=False):
        names_by_type: dict[str, list[str]] = {}
        for member in dict.fromkeys(map(str.strip, section.split("concode_elem_sep"))):
            type_name, _, name = member.rpartition(" ")
            # The data gives a class with no fields, or no methods, a placeholder member.
            if name not in ("", "placeHolder"):
                names_by_type.setdefault(type_name, []).append(name)
        groups = (" ".join([type_name, *names]) for type_name, names in names_by_type.items())
        segments += [title, " ; ".join(groups)]
    return " ".join(filter(None, segments))


CONCODE = Benchmark(
    "java",
    ("exact", "corpus-bleu"),
    {split: partial(read_file, FILES, split) for split in ("train", "dev", "test")},
    preprocess_text,
    note="The test references come from a third party's copy and are unverified.",
)
CONCODE_SMALL = replace(
    CONCODE,
    splits={
        "train": partial(read_file, SMALL_FILES, "dev"),
        "test": partial(read_file, SMALL_FILES, "test"),
    },
    note="Trains on Concode's 2,000 dev pairs, so scores are not comparable with published "
    f"figures. {CONCODE.note}",
)
