"""The output of `grape embed`: program vectors with their origins."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from grape_cli.core.errors import GrapeError
from grape_cli.embeddings.files import read_vector_file, write_vector_file
from grape_cli.storage.schema import EXPORT_FORMAT_VERSION

PROGRAM_TENSOR_NAME = "program_embeddings"


class _Header(BaseModel):
    format_version: int = EXPORT_FORMAT_VERSION
    # Before `labels`, so that a file's first bytes tell it from an export.
    content: str = PROGRAM_TENSOR_NAME
    labels: list[str]
    names: list[str]


@dataclass(frozen=True)
class ProgramEmbeddings:
    vectors: np.ndarray
    # Each row's origin: "file" or "file:line".
    labels: list[str]
    # Each method's name, or empty strings for whole programs.
    names: list[str]

    def save(self, path: Path) -> None:
        header = _Header(labels=self.labels, names=self.names).model_dump()
        write_vector_file(path, PROGRAM_TENSOR_NAME, self.vectors, header)

    @classmethod
    def load(cls, path: Path) -> "ProgramEmbeddings":
        with read_vector_file(path) as (_, vectors, document):
            header = _Header.model_validate(document)
            if not len(vectors) == len(header.labels) == len(header.names):
                raise ValueError("its rows do not match its labels")
        return cls(vectors, header.labels, header.names)

    def describe_row(self, row: int) -> str:
        return f"{self.labels[row]}  {self.names[row]}".rstrip()

    def find_rows(self, query: str) -> list[int]:
        """Return the rows that match an id, a label, a name or part of one, best match first."""
        row_count = len(self.labels)
        if query.isascii() and query.isdigit() and len(query) < 20:
            if int(query) >= row_count:
                raise GrapeError(f"there is no row {query}: ids range from 0 to {row_count - 1}")
            return [int(query)]
        if query.strip():
            pairs = list(enumerate(zip(self.labels, self.names, strict=True)))
            if rows := [row for row, pair in pairs if query in pair]:
                return rows
            if rows := [row for row, pair in pairs if any(query in text for text in pair)]:
                return sorted(rows, key=lambda row: len(self.labels[row]))
        raise GrapeError(
            f"no origin or method name contains {query!r}. The first origin is {self.labels[0]}"
        )


def is_program_file(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, starts the output of `grape embed`."""
    return rf"\"content\": \"{PROGRAM_TENSOR_NAME}\"".encode() in head[:128]
