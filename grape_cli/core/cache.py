"""A disk cache for slow results, keyed by their inputs and by the package's source code."""

import hashlib
import io
import json
import os
import re
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np

from grape_cli.core import files
from grape_cli.core.errors import GrapeError

# The size limit of each namespace.
MAX_CACHE_BYTES = 2**31
# By default, a result that is computed faster than this is not stored.
MIN_COMPUTE_SECONDS = 0.4
# A JSON value, and arrays by name.
CacheEntry = tuple[Any, Mapping[str, np.ndarray]]
# `deserialize_entry` raises these for a corrupt archive, which the zip format's CRCs detect.
ARCHIVE_ERRORS = EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.npz")


def serialize_entry(entry: CacheEntry) -> bytes:
    """Return a NumPy archive without pickles."""
    value, arrays = entry
    encoded_value = json.dumps(value, separators=(",", ":")).encode()
    members: dict[str, Any] = {"json": np.frombuffer(encoded_value, np.uint8), **arrays}
    archive = io.BytesIO()
    np.savez(archive, **members)
    return archive.getvalue()


def deserialize_entry(archive: bytes) -> CacheEntry:
    arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False))
    return json.loads(arrays.pop("json").tobytes()), arrays


@dataclass(frozen=True)
class Cache:
    directory: Path
    # The hash of everything but the input texts that determines a result.
    base_key: bytes
    min_compute_seconds: float

    def load_or_compute(
        self, texts: Iterable[str], compute: Callable[[], CacheEntry]
    ) -> CacheEntry:
        """Return the entry stored for `texts`, or else `compute()` with its value read as JSON."""
        key = hashlib.sha256(self.base_key)
        for text in texts:
            key.update(f"{len(text)} {text}".encode(errors="surrogatepass"))
        path = self.directory / f"{key.hexdigest()}.npz"
        with suppress(OSError, *ARCHIVE_ERRORS):
            entry = deserialize_entry(path.read_bytes())
            with suppress(OSError):
                path.touch()
            return entry

        start_time = time.monotonic()
        value, arrays = compute()
        if time.monotonic() - start_time >= self.min_compute_seconds:
            # A full or read-only cache directory only costs time.
            with suppress(OSError, GrapeError):
                self.directory.mkdir(parents=True, exist_ok=True)
                files.write_atomic(path, serialize_entry((value, arrays)))
        return json.loads(json.dumps(value)), arrays


@contextmanager
def open_cache(namespace: str, parameters: Any, always_store: bool = False) -> Iterator[Cache]:
    """Open the cache for results that depend on `parameters`, a JSON value, and evict on exit."""
    directory = files.get_cache_directory() / namespace
    base_key = hashlib.sha256(json.dumps([parameters, sys.version, _hash_package()]).encode())
    yield Cache(directory, base_key.digest(), 0 if always_store else MIN_COMPUTE_SECONDS)
    _evict_entries(directory)


@cache
def _hash_package() -> str:
    """The version number is not a sufficient key, because a checkout's code changes without it."""
    package_directory = Path(__file__).parents[1]
    paths = (path for pattern in ("*.py", "*.lark") for path in package_directory.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def _evict_entries(directory: Path) -> None:
    """Delete the least recently used entries beyond `MAX_CACHE_BYTES`, but never the newest."""
    with suppress(OSError):
        paths = [path for path in directory.iterdir() if _ENTRY_NAME.fullmatch(path.name)]
        paths.sort(key=os.path.getmtime, reverse=True)
        total_sizes = accumulate(path.stat().st_size for path in paths)
        for path, total_size in islice(zip(paths, total_sizes, strict=True), 1, None):
            if total_size > MAX_CACHE_BYTES:
                path.unlink()
