"""A safetensors file of one matrix, with a JSON header under the metadata key "grape"."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import write_atomic
from grape_cli.storage.checksums import (
    encode_document,
    hash_bytes,
    report_corruption,
    verify_document,
)
from grape_cli.storage.schema import EXPORT_FORMAT_VERSION, check_version


def write_vector_file(path: Path, name: str, vectors: np.ndarray, header: dict[str, Any]) -> None:
    # safetensors would write a strided array's memory as if it were contiguous.
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    header = header | {"vectors_checksum": hash_bytes(vectors.data)}
    write_atomic(path, safetensors.numpy.save({name: vectors}, {"grape": encode_document(header)}))


@contextmanager
def read_vector_file(path: Path) -> Iterator[tuple[str, np.ndarray, dict[str, Any]]]:
    """Yield the verified name, matrix and header, and report errors in the block as corruption."""
    if not path.is_file():
        raise GrapeError(f"{path}: no such file")
    error_types = safetensors.SafetensorError, OSError
    with report_corruption(path, *error_types, alternative=" or is not a grape export"):
        with safetensors.safe_open(path, "np") as file:
            document = json.loads(file.metadata()["grape"])
            check_version(path, document["format_version"], EXPORT_FORMAT_VERSION)
            (name,) = file.keys()
            vectors = file.get_tensor(name)
        header = verify_document(document)
        if header.get("vectors_checksum") not in (None, hash_bytes(vectors.data)):
            raise ValueError("its checksum does not match")
        if vectors.dtype != np.float32 or vectors.ndim != 2:
            raise ValueError(f"{name!r} is not a float32 matrix of embeddings")
        if not vectors.size or not np.isfinite(vectors).all():
            raise ValueError("its vectors are empty or not finite")
        yield name, vectors, header
