"""Checksums inside JSON documents, for files that are rewritten or that no other file lists."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from grape_cli.core.errors import DESERIALIZATION_ERRORS, GrapeError

_CHECKSUM_KEY = "sha256"


def hash_bytes(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def encode_document(document: dict[str, Any]) -> str:
    """Return `document` as JSON, with the hash of its other fields as the last field."""
    return json.dumps(document | {_CHECKSUM_KEY: hash_bytes(json.dumps(document).encode())})


def verify_document(document: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed document without its checksum. Run formats 1 to 3 wrote none."""
    fields = {key: value for key, value in document.items() if key != _CHECKSUM_KEY}
    if _CHECKSUM_KEY in document and document[_CHECKSUM_KEY] != hash_bytes(
        json.dumps(fields).encode()
    ):
        raise ValueError("its checksum does not match")
    return fields


@contextmanager
def report_corruption(
    path: str | Path, *error_types: type[Exception], alternative: str = ""
) -> Iterator[None]:
    """Turn a deserialization error, or one of `error_types`, into a message that names `path`."""
    error_types += DESERIALIZATION_ERRORS
    try:
        yield
    except error_types as error:
        reason = " ".join(str(error).split())[:200]
        if isinstance(error, ValidationError):
            first_error = error.errors()[0]
            reason = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
        raise GrapeError(f"{path} is corrupt{alternative} ({reason})") from error
