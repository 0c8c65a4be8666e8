"""Reading text files, writing files atomically, and locating files."""

__lazy_modules__ = ["platformdirs"]

import gzip
import json
import os
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError

BUNDLED_GRAMMARS = next(
    parent / "grammars" for parent in Path(__file__).parents if (parent / "grammars").is_dir()
)
_EXCLUDED_DIRECTORIES = ("__pycache__", "site-packages", "dist-packages", "node_modules")
# One file, or several whose contents are concatenated.
Paths = str | Path | Sequence[str | Path]


def list_paths(paths: Paths) -> list[Path]:
    return [Path(x) for x in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def read_text(path: Path, max_bytes: int = limits.MAX_DATA_BYTES) -> str:
    """Read a text file, and normalize its line endings."""
    return decode_text(read_bytes(path, max_bytes), str(path))


def read_bytes(path: Path, max_bytes: int = limits.MAX_DATA_BYTES) -> bytes:
    """Read a file, decompressing it if its suffix is `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            is_too_large = os.fstat(file.fileno()).st_size > max_bytes
            data = b"" if is_too_large else file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise GrapeError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if is_too_large or len(data) > max_bytes:
        raise GrapeError(f"{path}: larger than the limit of {max_bytes // 2**20} MB")
    return data


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, or the UTF-16 that Excel's "Unicode text" and PowerShell write."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GrapeError(f"{name}:{line}: not UTF-8 text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def delete_partial_files(directory: Path) -> None:
    """Delete the temporary files that a killed `write_atomic` left in `directory`."""
    for path in directory.glob(f".{'[0-9a-f]' * 32}.partial"):
        path.unlink()


def write_atomic(path: Path, content: bytes | str) -> None:
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` by a rename, so that a crash or a full disk leaves the old file intact."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise GrapeError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def get_cache_directory() -> Path:
    """Return the directory for downloads and prepared data: `GRAPE_CACHE`, or the user's cache."""
    if directory := os.environ.get("GRAPE_CACHE"):
        return Path(directory)
    return platformdirs.user_cache_path("grape")


def find_source_files(directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return sorted paths, excluding hidden files and the directories of installed packages."""

    def raise_error(error: OSError) -> None:
        raise GrapeError(f"{error.filename}: {error.strerror}")

    paths: list[Path] = []
    for parent, subdirectories, file_names in os.walk(directory, onerror=raise_error):
        subdirectories[:] = [
            name for name in subdirectories if name[0] != "." and name not in _EXCLUDED_DIRECTORIES
        ]
        matches = (x for x in file_names if x[0] != "." and x.lower().endswith(suffixes or ""))
        paths += filter(Path.is_file, (Path(parent, name) for name in matches))
    return sorted(paths)


def get_relative_path(path: Path, directory: Path) -> str:
    """Return `path` from `directory` in POSIX form; only its name if it is on another drive."""
    try:
        # The last component stays unresolved, because its suffix selects the file's format.
        relative_path = os.path.relpath(path.parent.resolve() / path.name, directory.resolve())
    except ValueError:
        return path.name
    return Path(relative_path).as_posix()


def redact_absolute_path(name: str) -> str:
    """Reduce an absolute path to its last component, for a file that may be shared."""
    return Path(name).name if Path(name).is_absolute() else name
