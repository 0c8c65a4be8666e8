"""Programs without text: a directory of source files, one program on each line, or JSON Lines."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import find_source_files, read_bytes, read_text
from grape_cli.data.examples import Example
from grape_cli.data.readers.pairs import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    get_format_suffix,
    read_pairs,
)
from grape_cli.data.readers.records import decode_json, read_json_records, read_records
from grape_cli.languages.base import Language

# The key in `Example.extra` of the error message for a source file that cannot be read.
READ_ERROR_KEY = "unreadable"


def read_programs(path: Path, language: Language) -> list[Example]:
    return list(iterate_programs(path, language))


def iterate_programs(path: Path, language: Language) -> Iterator[Example]:
    """Read lazily, except for the first program, a table or a JSON array."""
    suffix = get_format_suffix(path)
    examples: Iterator[Example]
    if path.is_dir():
        paths = find_source_files(path, language.suffixes)
        examples = (_read_source_file(file, language) for file in paths)
    elif suffix in language.suffixes:
        examples = iter(
            [Example("", language.decode_source(read_bytes(path), str(path)), str(path))]
        )
    elif suffix in JSON_SUFFIXES:
        examples = _iterate_json_programs(path)
    elif suffix in TABLE_SUFFIXES:
        examples = (example._replace(text="") for example in read_pairs(path))
    else:
        examples = (Example("", line, f"{path}:{number}") for number, line in _iterate_lines(path))
    if (first_example := next(examples, None)) is None:
        suffixes = language.suffixes if path.is_dir() else ()
        expected = f"{suffixes[0]} files" if suffixes else "programs"
        raise GrapeError(f"{path}: contains no {expected}")
    return chain([first_example], examples)


def _read_source_file(path: Path, language: Language) -> Example:
    try:
        data = read_bytes(path, 4 * limits.MAX_PROGRAM_CHARACTERS)
        return Example("", language.decode_source(data, str(path)), str(path))
    except GrapeError as error:
        return Example("", "", str(path), {READ_ERROR_KEY: str(error)})


def _iterate_json_programs(path: Path) -> Iterator[Example]:
    fields = ("program",)
    for index, (number, line) in enumerate(_iterate_lines(path)):
        is_array = not index and re.match(r"\s*\[\s*([\[\]{]|$)", line)
        if is_array:
            records = read_json_records(path, read_text(path), fields)
        else:
            record = decode_json(path, line.removeprefix("\ufeff"), number)
            records = read_records(f"{path}:", [record], fields, number)
        yield from (Example("", program, origin) for origin, (program,) in records)
        if is_array:
            return


def _iterate_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = iter(lambda: file.readline(limits.MAX_DATA_BYTES + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > limits.MAX_DATA_BYTES:
                    megabytes = limits.MAX_DATA_BYTES // 2**20
                    raise GrapeError(f"{path}:{number}: larger than the limit of {megabytes} MB")
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise GrapeError(f"{path}:{number}: not UTF-8 text. Save the file as UTF-8.")
                if line.strip():
                    yield number, line.removesuffix("\n")
    except (OSError, EOFError, zlib.error) as error:
        raise GrapeError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
