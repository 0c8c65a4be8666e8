import hashlib
import io
import socket
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks import download
from grape_cli.data.benchmarks.download import (
    DatasetFiles,
    RemoteFile,
    fetch_single_file,
    unpack_archive,
)

CONTENT = b"a line of data\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves CONTENT according to the server's `mode`."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        mode = self.server.mode
        self.server.request_count += 1
        self.close_connection = True
        if mode == "unresponsive":
            return time.sleep(0.3)
        body = CONTENT.upper() if mode == "corrupt" else CONTENT
        self.send_response(404 if mode == "missing" else 200)
        if "chunked" in mode:
            self.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        elif "unframed" not in mode:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if "truncated" in mode else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAPE_DATA", raising=False)
    monkeypatch.setenv("GRAPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.mode, server.request_count = "complete", 0
        server.url = f"http://127.0.0.1:{server.server_port}/train.txt"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("sha256", [SHA256, None])
@pytest.mark.parametrize("mode", ["complete", "chunked"])
def test_concurrent_fetches_download_once(server, cache_directory, mode, sha256):
    server.mode = mode
    with ThreadPoolExecutor(3) as pool:
        (path,) = set(
            pool.map(lambda _: fetch_single_file("toy", "v1/a.txt", server.url, sha256), range(4))
        )
    assert path.read_bytes() == CONTENT
    assert path.is_relative_to(cache_directory)
    assert server.request_count == 1


def test_user_directory_takes_precedence(server, tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/a.txt").write_text("user content")
    monkeypatch.setenv("GRAPE_DATA", str(tmp_path))
    assert fetch_single_file("toy", "a.txt", server.url, SHA256).read_text() == "user content"
    assert server.request_count == 0
    assert fetch_single_file("toy", "b.txt", server.url, SHA256).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("mode", "sha256", "reason"),
    [
        ("corrupt", SHA256, "wrong checksum"),
        ("truncated", SHA256, "was truncated"),
        ("truncated", None, "was truncated"),
        ("truncated chunked", None, "was truncated"),
        ("truncated unframed", SHA256, "wrong checksum"),
        ("truncated unframed", None, "did not confirm"),
        ("missing", None, "returned HTTP 404"),
    ],
)
def test_failed_download_is_not_cached(server, cache_directory, mode, sha256, reason):
    server.mode = mode
    with pytest.raises(GrapeError, match=reason):
        fetch_single_file("toy", "a.txt", server.url, sha256)
    assert not [
        path for path in cache_directory.rglob("*") if path.is_file() and path.suffix != ".lock"
    ]
    server.mode = "complete"
    assert fetch_single_file("toy", "a.txt", server.url, sha256).read_bytes() == CONTENT


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_corrupt_cached_file_is_replaced(server, sha256):
    fetch_single_file("toy", "a.txt", server.url, sha256).write_bytes(CONTENT[:50])
    assert fetch_single_file("toy", "a.txt", server.url, sha256).read_bytes() == CONTENT


def test_unresponsive_server_times_out(server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", (1, 0.05))
    server.mode = "unresponsive"
    with pytest.raises(GrapeError, match="cannot be reached"):
        fetch_single_file("toy", "a.txt", server.url, SHA256)


def test_connection_error_lists_missing_files_and_destination(tmp_path, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        base_url = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        files = DatasetFiles(
            "toy", {name: RemoteFile(f"{base_url}/{name}", SHA256) for name in ("a", "b")}
        )
        with pytest.raises(GrapeError, match="cannot be reached") as error:
            files.fetch_file("a")
        for fragment in ("$GRAPE_DATA/toy", f"{base_url}/a", f"{base_url}/b", "--dataset demo"):
            assert fragment in str(error.value)

        (tmp_path / "toy").mkdir()
        (tmp_path / "toy/b").write_text("user content")
        monkeypatch.setenv("GRAPE_DATA", str(tmp_path))
        with pytest.raises(GrapeError) as error:
            files.fetch_file("a")
    assert str(tmp_path / "toy") in str(error.value)
    assert f"{base_url}/b" not in str(error.value)


def write_archive(path, members):
    """A member's content is bytes, or the target of a link."""
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = tarfile.SYMTYPE, str(content)
                tar.addfile(info)
    return path


def test_unpack_directory_is_keyed_by_archive_content(tmp_path):
    archive = write_archive(tmp_path / "a.tar.gz", {"top/one.txt": b"1"})
    directory = unpack_archive(archive)
    assert (directory / "top/one.txt").read_bytes() == b"1"
    assert unpack_archive(archive) == directory
    write_archive(archive, {"top/one.txt": b"2"})
    assert (unpack_archive(archive) / "top/one.txt").read_bytes() == b"2"


def test_unpack_never_writes_outside_its_directory(tmp_path):
    for name in ("../../../../out.txt", str(tmp_path / "out.txt")):
        with pytest.raises(GrapeError, match="outside its directory"):
            unpack_archive(write_archive(tmp_path / "a.tar.gz", {"valid.txt": b"1", name: b"2"}))
    assert not list(tmp_path.rglob("*.txt"))
    directory = unpack_archive(
        write_archive(tmp_path / "a.tar.gz", {"link": tmp_path, "link/out.txt": b"2"})
    )
    assert list(tmp_path.rglob("*.txt")) == [directory / "link/out.txt"]


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: data[:-30],
        lambda data: data[:-8] + bytes(8),
        lambda _: b"<html>",
        lambda _: b"",
    ],
    ids=["truncated", "checksum", "not-gzip", "empty"],
)
def test_corrupt_archive_leaves_no_directory(tmp_path, cache_directory, corrupt_bytes):
    archive = write_archive(tmp_path / "a.tar.gz", {"one.txt": CONTENT, "two.txt": CONTENT})
    archive.write_bytes(corrupt_bytes(archive.read_bytes()))
    with pytest.raises(GrapeError, match="corrupt"):
        unpack_archive(archive)
    assert not [path for path in (cache_directory / "unpacked").iterdir() if path.is_dir()]
