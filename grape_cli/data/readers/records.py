"""Records with named fields: JSON Lines, JSON arrays, Parquet, and objects in memory."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, import_extra
from grape_cli.core.files import read_bytes
from grape_cli.data.readers.tables import Record, format_column_hint, normalize_column_name

# A number keeps its source text.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_JSON_LAYOUTS = "Use one array of objects, or JSON Lines: one complete object on each line."


def read_json_records(path: Path, content: str, fields: Sequence[str]) -> Iterator[Record]:
    """Read `content` as JSON Lines, or as one array if it starts with an array of records."""
    if re.match(r"\s*\[\s*[\[\]{]", content):
        yield from read_records(f"{path}:item ", decode_json(path, content, 1), fields)
        return
    for line_number, line in enumerate(content.split("\n"), 1):
        # Concatenated files have a byte-order mark at the start of a line.
        if (line := line.removeprefix("\ufeff")).strip():
            record = decode_json(path, line, line_number)
            yield _select_fields(f"{path}:{line_number}", record, fields)


def read_parquet(path: Path, fields: Sequence[str]) -> Iterator[Record]:
    arrow, parquet = (import_extra(name, "tables") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file = parquet.ParquetFile(arrow.BufferReader(read_bytes(path)))
        columns = [_find_key(str(path), file.schema_arrow.names, field) for field in fields]
        total_bytes, row_count = 0, 0
        for batch in file.iter_batches(1024, columns=columns):
            if (total_bytes := total_bytes + batch.nbytes) > limits.MAX_DATA_BYTES:
                raise GrapeError(
                    f"{path}: larger than the limit of {limits.MAX_DATA_BYTES // 2**20} MB"
                )
            yield from read_records(f"{path}:row ", batch.to_pylist(), fields, row_count + 1)
            row_count += len(batch)
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise GrapeError(f"{path}: not a readable Parquet file ({error})") from error


def read_records(
    origin_prefix: str, records: Iterable[Any], fields: Sequence[str], start: int = 1
) -> Iterator[Record]:
    """Each of `records` is a mapping, or a sequence of one value for each of `fields`."""
    for number, record in enumerate(records, start):
        yield _select_fields(f"{origin_prefix}{number}", record, fields)


def decode_json(path: Path, source: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(source)
    except json.JSONDecodeError as error:
        raise GrapeError(
            f"{path}:{first_line + error.lineno - 1}: column {error.colno}: "
            f"not JSON ({error.msg}). {_JSON_LAYOUTS}"
        ) from error
    except RecursionError as error:
        raise GrapeError(f"{path}:{first_line}: the JSON is nested too deeply") from error


def _select_fields(origin: str, record: Any, fields: Sequence[str]) -> Record:
    if isinstance(record, list | tuple) and len(record) == len(fields):
        record = dict(zip(fields, record, strict=True))
    if not isinstance(record, Mapping):
        raise GrapeError(
            f"{origin}: expected an object with {' and '.join(map(repr, fields))}, "
            f"or a list of these values, but found {record!r:.60}"
        )
    return origin, [_get_string(origin, record, _find_key(origin, record, x)) for x in fields]


def _find_key(origin: str, keys: Mapping[Any, Any] | Sequence[str], field: str) -> str:
    if field in keys:
        return field
    for key in keys:
        if normalize_column_name(str(key)) == normalize_column_name(field):
            return key
    names = ", ".join(map(str, keys))[:200] or "none"
    raise GrapeError(
        f"{origin}: no field {field!r}. Its fields are: {names}.{format_column_hint([field])}"
    )


def _get_string(origin: str, record: Mapping[str, Any], key: str) -> str:
    if type(value := record[key]) is int:
        return str(value)
    if not isinstance(value, str):
        raise GrapeError(f"{origin}: {key!r} must be a string, but is {value!r:.60}")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise GrapeError(f"{origin}: {key!r} contains an unpaired surrogate, which is not text")
    return value.replace("\r\n", "\n")
