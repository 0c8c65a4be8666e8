"""Reading standard input line by line, without waiting for more than the next line."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from typing import NamedTuple

_MAX_LINE_BYTES = 2**20
_SHOWN_BYTE_COUNT = 100


class InputLine(NamedTuple):
    text: str
    # Why the line cannot be used. `text` is then an approximation of it.
    error: str | None = None


def read_line_batches(stream: BufferedIOBase) -> Iterator[list[InputLine]]:
    """Block until a line is complete, and yield it with all other lines that are waiting."""
    pending, prefix = b"", codecs.BOM_UTF8
    while chunk := stream.read1(_MAX_LINE_BYTES):
        *lines, pending = (pending + chunk).split(b"\n")
        pending = pending[: _MAX_LINE_BYTES + 1]
        if lines:
            lines[0], prefix = lines[0].removeprefix(prefix), b""
            yield list(map(_decode_line, lines))
    if pending:
        yield [_decode_line(pending.removeprefix(prefix))]


def _decode_line(line: bytes) -> InputLine:
    if len(line) > _MAX_LINE_BYTES:
        head = line[:_SHOWN_BYTE_COUNT].decode(errors="replace")
        return InputLine(f"{head}...", f"longer than the limit of {_MAX_LINE_BYTES // 2**20} MB")
    line = line.removesuffix(b"\r")
    try:
        return InputLine(line.decode())
    except UnicodeDecodeError:
        return InputLine(line.decode(errors="replace"), "not UTF-8 text")
