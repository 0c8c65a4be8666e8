"""StructuredRegex: an English description to a regular expression (Ye et al., 2020)."""

import csv
import io
from functools import partial

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import read_text
from grape_cli.data.benchmarks.base import Benchmark, build_github_files
from grape_cli.data.benchmarks.download import DatasetFiles
from grape_cli.data.examples import Example

# The published baseline's version, in which quoted constants are const0, const1, ...
VERSION = "const_anonymized"
CHECKSUMS = {
    "train": "9b0078ec151bb886dd5f99b3bc597c0feefe7f953df491c8649d0500bdbc31e2",
    "dev": "6dbb201a602d547ee4ebc2eb5e411e14f416d0e4d0c2baa1ff5ca150899428cb",
    "testi": "213c83e1fb9f62e5c74a8347cbd27c0b96948d6d219882fa1cbd6ec60b996559",
    "teste": "882eb221be87207f2f917a9a775b62ef1f68006c328bb36920c8213ebd41b82c",
}
FILES = DatasetFiles(
    "strreg",
    build_github_files(
        "xiye17/StructuredRegex",
        "7d49aa2a176677fb5a553b05a6ad7d8fc24bc37d",
        "data",
        {f"{VERSION}/{stem}.tsv": sha256 for stem, sha256 in CHECKSUMS.items()},
    ),
)
REQUIRED_COLUMNS = ("description", "regex", "const_values")
# The columns of strings that the regex must accept or reject, by their key in `Example.extra`.
TEST_STRING_COLUMNS = {"accepted": "pos_examples", "rejected": "neg_examples"}


def parse_constants(field: str) -> dict[str, str]:
    """`2 const0,h const1,a,b` is a count and then items, each split at its first comma."""
    return dict(item.partition(",")[::2] for item in field.split()[1:])


def read_files(*stems: str) -> list[Example]:
    examples = []
    for stem in stems:
        path = FILES.fetch_file(f"{VERSION}/{stem}.tsv")
        reader = csv.DictReader(io.StringIO(read_text(path)), delimiter="\t", strict=True)
        try:
            for row in reader:
                origin = f"{path}:{reader.line_num}"
                if missing := [column for column in REQUIRED_COLUMNS if row.get(column) is None]:
                    raise GrapeError(f"{origin}: no value in the column {missing[0]!r}")
                text, program, constants = (row[column].strip() for column in REQUIRED_COLUMNS)
                extra: dict[str, object] = {"constants": parse_constants(constants)}
                # The empty string is a valid item, so consecutive spaces are not merged.
                extra |= {
                    key: row[column].split(" ")
                    for key, column in TEST_STRING_COLUMNS.items()
                    if row.get(column)
                }
                examples.append(Example(text, program, origin, extra))
        except csv.Error as error:
            raise GrapeError(f"{path}:{reader.reader.line_num}: {error}") from error
        if reader.line_num < 2:
            raise GrapeError(f"{path}: the file has no examples")
    return examples


STRREG = Benchmark(
    "regex",
    ("dfaacc", "exact"),
    {
        "train": partial(read_files, "train"),
        "dev": partial(read_files, "dev"),
        "test": partial(read_files, "testi", "teste"),
        "test-i": partial(read_files, "testi"),
        "test-e": partial(read_files, "teste"),
    },
    subset_splits=("test-i", "test-e"),
)
