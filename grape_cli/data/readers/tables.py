"""Pairs in TSV and CSV files, as programs and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import Fields

# The number of the line on which a row starts, and the row's cells.
Row = tuple[int, list[str]]
# An origin, such as "file:line", and the values of the requested fields.
Record = tuple[str, list[str]]
_DELIMITERS = ",;\t|"
# A title may precede the header, which must be among this many non-blank rows.
_HEADER_SEARCH_ROWS = 20
# Column names that identify a first row as a header, although it lacks the requested names.
_COMMON_COLUMN_NAME = re.compile(
    r"(text|program|input|output|source|target|src|tgt|nl|question|sentence|utterance|intent"
    r"|prompt|description|english|code|query|sql|snippet|completion|answer|logical.form|id"
    r"|instruction|response|request|command|expression|formula|label|cypher|sparql|regex|dsl)s?"
)
_COLUMN_NAME = re.compile(r"[^\W\d]\w+(?:[ -][^\W\d]+){0,2}")
# A TSV file in which each cell is either wholly quoted or free of quotes.
_WELL_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)(?:[\t\n]|\Z))*+')


def read_table(path: Path, content: str, is_csv: bool, fields: Fields) -> list[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_DATA_BYTES))
    # Concatenated files have a byte-order mark at the start of a line.
    content = content.replace("\n\ufeff", "\n")
    content = re.sub(r"\Asep=.(?=\n)", "", content)  # Excel's delimiter directive
    delimiter = _detect_delimiter(path, content, is_csv, fields)
    all_rows = _parse_tsv(content) if delimiter == "\t" else _parse_csv(path, content, delimiter)
    rows = [row for row in all_rows if any(map(str.strip, row[1]))]
    return select_pairs(path, rows, fields, delimiter)


def select_pairs(
    path: Path, rows: list[Row], fields: Fields, delimiter: str = "\t"
) -> list[Record]:
    """Return the cells of the columns `fields`, or the first two cells if there is no header."""
    if not rows:
        return []
    if (header_index := find_header_index(rows, fields)) is None:
        _reject_unknown_header(path, rows, fields)
        header, column_indices = None, [0, 1]
    else:
        line, header = rows[header_index]
        column_indices = _find_column_indices(path, rows[header_index], fields)
        if header_index:
            previous_line, previous_cells = rows[header_index - 1]
            if previous_line == line - 1 and sum(map(bool, previous_cells)) == len(header):
                raise GrapeError(f"{path}:{line}: the header must come before the rows above it")
        rows = rows[header_index + 1 :]
    delimiter_name = "a tab" if delimiter == "\t" else repr(delimiter)
    last_index = max(column_indices)
    for line, cells in rows:
        if len(cells) <= last_index:
            hint = "" if header or line > rows[0][0] else ". A title needs a header below it."
            raise GrapeError(
                f"{path}:{line}: expected a text and a {fields[1]}, "
                f"separated by {delimiter_name}{hint}"
            )
    min_cell_count = min((len(cells) for _, cells in rows), default=0)
    if header:
        column_count, expectation = len(header), f"the header has {len(header)}"
    elif delimiter == "\t":
        column_count, expectation = min_cell_count, f"other rows have {min_cell_count}"
    else:
        column_count, expectation = 2, "a CSV file with no header must have 2"
    for line, cells in (row for row in rows if len(row[1]) > column_count):
        # An unquoted delimiter may shift only a blank cell beyond the last column.
        is_shifted = len(cells) > min_cell_count and any(map(str.strip, cells[last_index + 1 :]))
        if is_shifted or any(map(str.strip, cells[column_count:])):
            raise GrapeError(
                f"{path}:{line}: {len(cells)} columns, but {expectation}. Double-quote "
                f"any value that contains {delimiter_name}, or name every column in a header."
            )
    records, file_name, text_name = [], str(path), normalize_column_name(fields[0])
    for line, cells in rows:
        # Concatenated files repeat the header, in any column order. The first test is the faster.
        if text_name in "".join(cells).casefold() and _is_header(cells, fields):
            column_indices = _find_column_indices(path, (line, cells), fields)
        else:
            values = [cells[index] if index < len(cells) else "" for index in column_indices]
            records.append((f"{file_name}:{line}", values))
    return records


def find_header_index(rows: list[Row], fields: Fields) -> int | None:
    first_rows = enumerate(rows[:_HEADER_SEARCH_ROWS])
    return next((index for index, (_, cells) in first_rows if _is_header(cells, fields)), None)


def normalize_column_name(name: str) -> str:
    return name.strip().strip('"').strip().casefold()


def format_column_hint(missing_fields: Sequence[str]) -> str:
    """Return a sentence on the options that rename columns, unless they do not apply."""
    if "value" in missing_fields:
        return ""
    return " Name the columns to read with --text-column and --program-column."


def _is_header(cells: list[str], fields: Fields) -> bool:
    return set(map(normalize_column_name, fields)) <= set(map(normalize_column_name, cells))


def _find_column_indices(path: Path, header: Row, fields: Fields) -> list[int]:
    names = [*map(normalize_column_name, header[1])]
    for field in fields:
        if names.count(normalize_column_name(field)) > 1:
            raise GrapeError(f"{path}:{header[0]}: two columns are named {field!r}")
    return [names.index(normalize_column_name(field)) for field in fields]


def _reject_unknown_header(path: Path, rows: list[Row], fields: Fields) -> None:
    """Raise if `rows`, which have no header with `fields`, start with some other header."""
    # Rows of one cell are titles.
    table_rows = [row for row in rows if sum(map(bool, row[1])) > 1] or rows
    for index, (line, cells) in enumerate(table_rows[:2]):
        names = set(filter(_COMMON_COLUMN_NAME.fullmatch, map(normalize_column_name, cells)))
        if len(names) > 1 or (
            index == 0 and (names & set(fields) or _is_unlike_data(cells, table_rows[1:]))
        ):
            raise GrapeError(
                f"{path}:{line}: this looks like a header, but it lacks the columns {fields[0]!r} "
                f"and {fields[1]!r}. Its columns are: {', '.join(x[:30] for x in cells[:10])}."
                f"{format_column_hint(fields)} If the row is data, add a header above it."
            )


def _is_unlike_data(cells: list[str], other_rows: list[Row]) -> bool:
    """Whether `cells` are all names, and the second is unlike its text and every other program."""
    if len(cells) < 2 or not all(_COLUMN_NAME.fullmatch(x.strip()) for x in cells if x):
        return False
    programs = [row[1].strip() for _, row in other_rows]
    if not programs or any(map(_COLUMN_NAME.fullmatch, programs)):
        return False
    other_words = re.findall(r"\w+", " ".join([cells[0], *programs]).casefold())
    return set(cells[1].casefold().split()).isdisjoint(other_words)


def _detect_delimiter(path: Path, content: str, is_csv: bool, fields: Fields) -> str:
    """Return the header's delimiter or, in headerless CSV, the one that gives equal row lengths."""
    lines = (line for line in io.StringIO(content[: 2**16]) if line.strip())
    for line in islice(lines, _HEADER_SEARCH_ROWS):
        for delimiter in "\t" if "\t" in line.strip() else _DELIMITERS:
            if _is_header(line.split(delimiter), fields):
                return delimiter
    if not is_csv:
        return "\t"
    candidates = []
    for delimiter in _DELIMITERS[:3]:
        with suppress(GrapeError):
            first_rows = islice(_parse_csv(path, content, delimiter), 1000)
            rows = [cells for _, cells in first_rows if any(cells)]
            if len(set(map(len, rows))) == 1 and any(any(cells[1:2]) for cells in rows):
                candidates.append(delimiter)
    if len(candidates) > 1:
        raise GrapeError(
            f"{path}: both {candidates[0]!r} and {candidates[1]!r} could be the delimiter. "
            f"Add a header, such as: {candidates[0].join(fields)}"
        )
    return candidates[0] if candidates else ","


def _parse_csv(path: Path | None, content: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(content), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t"
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise GrapeError(
            f"{path}:{line}: a quoted value is not closed properly ({error}). "
            'In CSV, a quote inside a quoted value is written twice: "say ""hi"""'
        ) from error


def _parse_tsv(content: str) -> list[Row]:
    """Quotes are part of a value, unless the whole file is quoted in the way spreadsheets do."""
    raw_rows = [(number, line.split("\t")) for number, line in enumerate(content.split("\n"), 1)]
    if '"' not in content or not _WELL_QUOTED_TSV.fullmatch(content):
        return raw_rows
    unquoted_rows = list(_parse_csv(None, content, "\t"))
    for line, cells in unquoted_rows:
        last_line = line + sum(cell.count("\n") for cell in cells)
        spanned_rows = [row for _, row in raw_rows[line - 1 : last_line] if any(row)]
        min_length = max(2, len(cells))
        if len(spanned_rows) > 1 and all(len(row) >= min_length and row[0] for row in spanned_rows):
            return raw_rows  # two unbalanced quotes in separate rows, not one multiline cell
    needs_quoting = any(re.search('["\t\n]', cell) for _, cells in unquoted_rows for cell in cells)
    is_always_quoted = all(
        cells[0][:1] == '"' for _, cells in raw_rows if len(cells) > 1 and cells[0]
    )
    return unquoted_rows if needs_quoting or is_always_quoted else raw_rows
