"""Users' pairs of text and program: in a file of any format, in parallel files, or in memory."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import read_text
from grape_cli.data.examples import PAIR_FIELDS, Example, Fields
from grape_cli.data.readers.records import read_json_records, read_parquet, read_records
from grape_cli.data.readers.spreadsheets import read_workbook
from grape_cli.data.readers.tables import Record, read_table

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".tsv", ".csv", *_PARQUET_SUFFIXES, *_WORKBOOK_SUFFIXES)
_JSON_START = re.compile(r'\s*(\[\s*)?{\s*"')


def get_format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_pairs(path: Path, fields: Fields = PAIR_FIELDS) -> list[Example]:
    suffix = get_format_suffix(path)
    records: Iterable[Record]
    if suffix in _WORKBOOK_SUFFIXES:
        records = read_workbook(path, fields)
    elif suffix in _PARQUET_SUFFIXES:
        records = read_parquet(path, fields)
    else:
        content = read_text(path)
        if suffix in JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and _JSON_START.match(content)):
            records = read_json_records(path, content, fields)
        else:
            records = read_table(path, content, suffix == ".csv", fields)
    return _build_examples(str(path), records)


def convert_pairs(name: str, pairs: Iterable[Any], fields: Fields = PAIR_FIELDS) -> list[Example]:
    """Convert (text, program) tuples, or mappings with `fields`. Errors cite them as `name`."""
    pairs = (pair[:2] if isinstance(pair, Example) else pair for pair in pairs)
    return _build_examples(name, read_records(f"{name}:item ", pairs, fields))


def _build_examples(name: str, records: Iterable[Record]) -> list[Example]:
    examples = [Example(text.strip(), program, origin) for origin, (text, program) in records]
    if not examples:
        raise GrapeError(f"{name}: contains no examples")
    return examples


def read_parallel_files(text_path: Path, programs_path: Path) -> list[Example]:
    """Pair the lines of two files by line number, skipping lines that are blank in both."""
    texts, programs = (
        read_text(path).rstrip("\n").split("\n") for path in (text_path, programs_path)
    )
    if len(texts) != len(programs):
        raise GrapeError(
            f"{text_path} has {len(texts):,} lines but {programs_path} has {len(programs):,}. "
            "Parallel files need one line for each example."
        )
    records = (
        (f"{programs_path}:{line}", [text, program])
        for line, (text, program) in enumerate(zip(texts, programs, strict=True), 1)
        if text.strip() or program.strip()
    )
    return _build_examples(str(programs_path), records)
