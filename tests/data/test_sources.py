from pathlib import Path

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.data.sources import DataSource
from grape_cli.languages import load_language

# Each file or directory has as many examples as the number in its name.
EXAMPLE_COUNTS = (1, 2, 4)


@pytest.fixture(autouse=True)
def data_files(grape):
    for count in EXAMPLE_COUNTS:
        numbers = range(count, 2 * count)
        Path(f"pairs{count}.tsv").write_text("".join(f"set {n}\tx = {n}\n" for n in numbers))
        Path(f"texts{count}.txt").write_text("".join(f"set {n}\n" for n in numbers))
        Path(f"programs{count}.txt").write_text("".join(f"x = {n}\n" for n in numbers))
        Path(f"source{count}").mkdir()
        for number in numbers:
            Path(f"source{count}/m{number}.py").write_text(f"def get(): return {number}\n")


@pytest.fixture
def count_examples(grape):
    def run_check(options):
        report = grape("check", "--grammar", "python", *options.split(), "--json").json
        counts = {name: split["examples"] for name, split in report["splits"].items()}
        assert report["examples"] == sum(counts.values())
        return counts

    return run_check


def test_repeated_pair_options_are_concatenated(count_examples):
    assert count_examples(
        "--train pairs1.tsv --train pairs2.tsv --dev pairs1.tsv --dev pairs4.tsv "
        "--test pairs2.tsv --test pairs4.tsv"
    ) == {"train": 3, "dev": 5, "test": 6}


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_repeated_parallel_file_options_are_concatenated(count_examples, split):
    options = " ".join(
        f"--{split}-text texts{count}.txt --{split}-programs programs{count}.txt"
        for count in EXAMPLE_COUNTS
    )
    if split != "train":
        options += " --train pairs1.tsv"
    assert count_examples(options)[split] == 7


def test_parallel_file_options_require_equal_counts(grape):
    options = "--train-text texts1.txt --train-text texts2.txt --train-programs programs1.txt"
    result = grape("check", "--grammar", "python", *options.split())
    assert result.code == 1 and "--train-text and --train-programs" in result.err


def test_repeated_program_options_are_concatenated(count_examples):
    assert count_examples(
        "--programs programs1.txt --programs source2 --test source1 --test programs4.txt"
    ) == {"train": 3, "test": 5}


def test_repeated_naming_directories_are_concatenated(count_examples):
    assert count_examples(
        "--task naming --train source1 --train source2 --dev source1 --dev source4 "
        "--test source2 --test source4"
    ) == {"train": 3, "dev": 5, "test": 6}


def test_column_options_select_columns(count_examples):
    Path("named.csv").write_text("Query,Question\nx = 1,set x\ny = 1,set y\n")
    options = "--train named.csv --text-column question --program-column query"
    assert count_examples(options) == {"train": 2}


def test_pairs_in_memory_mix_with_files():
    language = load_language("regex")
    options = {"train": iter([("one", "x")]), "dev": [{"question": "two", "program": "y"}]}
    options |= {"grammar": language, "test": "pairs1.tsv", "text_column": "question"}
    dataset = DataSource.from_options(options).load_dataset()
    assert dataset.language is language
    assert {name: [x[:3] for x in read()] for name, read in dataset.splits.items()} == {
        "train": [("one", "x", "train:item 1")],
        "dev": [("two", "y", "dev:item 1")],
        "test": [("set 1", "x = 1", "pairs1.tsv:1")],
    }


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ([], "train: contains no examples"),
        ([("a", "b"), ("a", "b", "c")], "train:item 2: expected an object"),
        ([("a", None)], "'program' must be a string, but is None"),
        ({"a": "b"}, "train takes paths or a list of pairs, not a dict"),
    ],
)
def test_invalid_pairs_in_memory_are_rejected(train, message):
    with pytest.raises(GrapeError, match=message):
        DataSource.from_options({"grammar": "regex", "train": train}).load_dataset().splits[
            "train"
        ]()
