"""Embeddings in the formats that other tools read, chosen by the file's suffix."""

import re
from collections.abc import Iterator
from pathlib import Path

from grape_cli.core.files import write_atomic
from grape_cli.core.formatting import escape_unprintable
from grape_cli.embeddings.table import Embeddings
from grape_cli.storage.output_paths import check_destination, require_suffix

METADATA_HEADER = "label\tid\tsymbol\tcount\n"
# Replaces a space in a word2vec key.
SPACE_MARKER = "▁"


def export_embeddings(embeddings: Embeddings, path: Path, force: bool = False) -> list[Path]:
    """Write the vectors and return the paths. Without `force`, only an export is overwritten."""
    return WRITERS[require_suffix(path, WRITERS)](embeddings, path, force)


def _write_safetensors(embeddings: Embeddings, path: Path, force: bool) -> list[Path]:
    header_pattern = rb'"grape":"\{\\"format_version\\": \d+, \\"labels\\"'
    check_destination(path, force, lambda head: bool(re.search(header_pattern, head)))
    embeddings.save(path)
    return [path]


def _write_projector_tsv(embeddings: Embeddings, path: Path, force: bool) -> list[Path]:
    metadata_path = path.with_suffix(".metadata.tsv")
    check_destination(metadata_path, force, lambda head: head.startswith(METADATA_HEADER.encode()))
    # The vector file has no signature, so it counts as an export only if its metadata file exists.
    numeric_pattern = rb"[-+.e\d\t\n]+"
    check_destination(
        path,
        force,
        lambda head: metadata_path.exists() and bool(re.fullmatch(numeric_pattern, head)),
    )
    rows = zip(embeddings.labels, embeddings.graph.heads, embeddings.counts, strict=True)
    lines = (
        f"{escape_unprintable(label)}\t{row}\t{escape_unprintable(symbol)}\t{count}\n"
        for row, (label, symbol, count) in enumerate(rows)
    )
    write_atomic(metadata_path, METADATA_HEADER + "".join(lines))
    write_atomic(path, "".join(_format_vector_lines(embeddings, "\t")))
    return [path, metadata_path]


def _write_word2vec(embeddings: Embeddings, path: Path, force: bool) -> list[Path]:
    keys = [
        escape_unprintable(label)
        .replace(SPACE_MARKER, ascii(SPACE_MARKER)[1:-1])
        .replace(" ", SPACE_MARKER)
        for label in embeddings.labels
    ]
    # The format has no signature field. An export starts with a rule's label, or with these keys.
    first_lines = "".join(rf"{re.escape(key)} .*\n" for key in keys[:3])
    export_pattern = rf"\d+ \d+\n(\S+{SPACE_MARKER}->{SPACE_MARKER}|{first_lines})".encode()
    check_destination(path, force, lambda head: bool(re.match(export_pattern, head)))
    lines = map(" ".join, zip(keys, _format_vector_lines(embeddings, " "), strict=True))
    write_atomic(path, "{} {}\n".format(*embeddings.vectors.shape) + "".join(lines))
    return [path]


def _format_vector_lines(embeddings: Embeddings, separator: str) -> Iterator[str]:
    # Nine significant digits round-trip every float32.
    line_format = separator.join(["%.9g"] * embeddings.vectors.shape[1]) + "\n"
    return (line_format % tuple(row.tolist()) for row in embeddings.vectors)


WRITERS = {
    ".safetensors": _write_safetensors,
    ".tsv": _write_projector_tsv,
    ".txt": _write_word2vec,
    ".vec": _write_word2vec,
}
