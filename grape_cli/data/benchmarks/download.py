"""A dataset's files: from `$GRAPE_DATA`, or else downloaded once into the cache."""

__lazy_modules__ = ["filelock", "pooch", "requests"]

import gzip
import hashlib
import logging
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pooch
from filelock import FileLock
from requests import exceptions

from grape_cli.core import files
from grape_cli.core.errors import GrapeError

# The connect timeout and the read timeout.
TIMEOUT_SECONDS = (3.05, 30)


class RemoteFile(NamedTuple):
    url: str
    sha256: str | None


@dataclass(frozen=True)
class DatasetFiles:
    """The files of one dataset directory, by their paths relative to it."""

    directory_name: str
    remote_files: Mapping[str, RemoteFile]

    def fetch_file(self, name: str) -> Path:
        """Return a local path. A file in `$GRAPE_DATA` takes precedence and is not verified."""
        user_directory = get_user_directory(self.directory_name)
        if user_directory and (user_directory / name).is_file():
            return user_directory / name
        path = files.get_cache_directory() / "downloads" / self.directory_name / name
        try:
            _ensure_downloaded(path, self.remote_files[name])
        except (OSError, ValueError) as error:
            destination = (
                user_directory
                or f"$GRAPE_DATA/{self.directory_name} (set GRAPE_DATA to any directory)"
            )
            missing_files = "".join(
                f"  {file_name}  from {remote_file.url}\n"
                for file_name, remote_file in self.remote_files.items()
                if not (user_directory and (user_directory / file_name).is_file())
            )
            raise GrapeError(
                f"cannot download {self.directory_name}/{name}: {_describe_error(error)}.\n"
                f"Try again, or put these files in {destination}:\n{missing_files}"
                "--dataset demo needs no files."
            ) from error
        return path


def get_user_directory(directory_name: str) -> Path | None:
    """Return `$GRAPE_DATA/directory_name`, or None if the variable is not set."""
    data_directory = os.environ.get("GRAPE_DATA")
    return Path(data_directory).expanduser() / directory_name if data_directory else None


def fetch_single_file(directory_name: str, name: str, url: str, sha256: str | None) -> Path:
    return DatasetFiles(directory_name, {name: RemoteFile(url, sha256)}).fetch_file(name)


def unpack_archive(archive: Path) -> Path:
    """Extract the regular files of a `.tar.gz` atomically, and return their cache directory."""
    parent = files.get_cache_directory() / "unpacked"
    directory = parent / f"{archive.name}-{_hash_file(archive)[:16]}"
    if directory.is_dir():
        return directory
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"), tempfile.TemporaryDirectory(dir=parent) as staging:
            if not directory.is_dir():
                _extract_files(archive, Path(staging, "files"))
                Path(staging, "files").rename(directory)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise GrapeError(
            f"{archive}: corrupt, or not a .tar.gz ({error}). Delete it and try again."
        ) from error
    except OSError as error:
        raise GrapeError(f"cannot unpack {archive} to {directory}: {error.strerror}") from error
    return directory


def _extract_files(archive: Path, directory: Path) -> None:
    directory.mkdir()
    with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for member in tar:
            name = Path(member.name)
            if name.anchor or ".." in name.parts:
                raise GrapeError(f"{archive}: {member.name!r} would unpack outside its directory")
            # Links are skipped, so nothing can be written through one.
            if member.isfile() and (content := tar.extractfile(member)):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                with (directory / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
        # gzip verifies its checksum at the end of the stream, which tarfile does not reach.
        while stream.read(2**20):
            pass


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _ensure_downloaded(path: Path, remote_file: RemoteFile) -> None:
    """Download the file unless `path` exists with the expected checksum."""
    # Without a checksum pooch accepts any existing file, so the first complete download's
    # checksum is recorded.
    checksum_path = path.with_name(f"{path.name}.sha256")

    def has_expected_checksum() -> bool:
        expected = remote_file.sha256 or (
            checksum_path.is_file() and checksum_path.read_text("latin-1")
        )
        return path.is_file() and _hash_file(path) == expected

    if has_expected_checksum():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not has_expected_checksum():
            path.unlink(missing_ok=True)
            _download_file(path, remote_file)
            if not remote_file.sha256:
                files.write_atomic(checksum_path, _hash_file(path))


def _download_file(path: Path, remote_file: RemoteFile) -> None:
    url, sha256 = remote_file
    response_headers: list[Mapping[str, str]] = []
    http_downloader = pooch.HTTPDownloader(
        chunk_size=2**20,
        timeout=TIMEOUT_SECONDS,
        headers={"Accept-Encoding": "identity"},
        hooks={"response": lambda response, **_: response_headers.append(response.headers)},
    )

    def download_and_check_length(url: str, temporary_path: str, _: Any) -> None:
        """Without a checksum, only the response's framing can reveal truncation."""
        http_downloader(url, temporary_path, None)
        headers = response_headers[-1]
        if sha256 or "chunked" in headers.get("Transfer-Encoding", "").lower():
            return
        if headers.get("Content-Length") != str(os.path.getsize(temporary_path)):
            raise OSError("the server did not confirm that the file is complete")

    pooch.get_logger().addFilter(_is_user_facing)
    pooch.retrieve(url, sha256, path.name, path.parent, downloader=download_and_check_length)


def _is_user_facing(record: logging.LogRecord) -> bool:
    """Keep pooch's download notice, and drop its advice about the `known_hash` parameter."""
    return "known_hash" not in record.msg


def _describe_error(error: Exception) -> str:
    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return f"the server returned HTTP {error.response.status_code}"
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "the response was truncated"
    if isinstance(error, exceptions.SSLError):
        return "the TLS connection failed"
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return "the server cannot be reached"
    if type(error) is ValueError:
        return "the downloaded file has the wrong checksum"
    return str(error)
