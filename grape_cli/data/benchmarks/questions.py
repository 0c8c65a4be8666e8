"""ATIS, Geo and Jobs: questions to logical forms, as Dong and Lapata (2016) prepared them."""

from collections.abc import Mapping
from functools import partial
from pathlib import PurePath

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks.base import Benchmark, build_github_files, read_lines
from grape_cli.data.benchmarks.download import DatasetFiles, RemoteFile
from grape_cli.data.examples import Example, SplitReaders

GRAPH4NLP = ("graph4ai/graph4nlp", "c5b6513d72443837016b804ff3aad941fd29db92")
GRAPH4NLP_DATA = "graph4nlp/pytorch/test/generation/tree_decoder/data"

ATIS_FILES = build_github_files(
    "thu-spmi/seq2seq-JAE",
    "debbc213194af5b9e9d4c409d07d5326b6bc4ad8",
    "data/atis",
    {
        "train.txt": "e61312648b6ab271a50e1b82005881ef2eacc0891d0e4c65f40f4970fc780ddf",
        "dev.txt": "6c1f718eb09d93b30a516c3e553d6ff8a9fa1c6db3d790e0f5fd75837ae5323c",
        "test.txt": "4bbd7dc0029d7cb75e2df65aca5358fcf8287473da6e843d7a5f1eec5aa5d9d4",
    },
)
GEO_FILES = build_github_files(
    *GRAPH4NLP,
    f"{GRAPH4NLP_DATA}/geo880",
    {
        "train.txt": "6399e3303629b6d484c15dd401a72c505477fa76f7b2f0d892927b74b9d95648",
        "test.txt": "3899322c32bffabea7124ab2a57984122c371c7226f818d14882263799e1bdf0",
    },
)
JOBS_FILES = build_github_files(
    *GRAPH4NLP,
    f"{GRAPH4NLP_DATA}/jobs640",
    {
        "train.txt": "8b20b1671ceae4048828d21f8ad843a8fe5e9d6c3a0c08c4b290b4c8703144ed",
        "test.txt": "dadd9dd1146ec793740ea4ac23ef58d090bf7368b16253e47d2207b0fbd25c1b",
    },
)


def read_file(files: DatasetFiles, name: str) -> list[Example]:
    examples = []
    for line, origin in read_lines(files.fetch_file(name)):
        if not line:
            continue
        if line.count("\t") != 1:
            raise GrapeError(f"{origin}: expected a question, a tab and a logical form")
        text, program = line.split("\t")
        examples.append(Example(text.strip(), program.strip(), origin))
    return examples


def _build_splits(directory_name: str, remote_files: Mapping[str, RemoteFile]) -> SplitReaders:
    files = DatasetFiles(directory_name, remote_files)
    return {PurePath(name).stem: partial(read_file, files, name) for name in remote_files}


ATIS = Benchmark("lambda", ("exeacc", "exact"), _build_splits("atis", ATIS_FILES))
GEO = Benchmark("lambda", ("exeacc", "exact"), _build_splits("geo", GEO_FILES))
JOBS = Benchmark("prolog", ("exeacc", "exact"), _build_splits("jobs", JOBS_FILES))
