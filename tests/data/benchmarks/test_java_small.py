import io
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.data.benchmarks import java_small
from grape_cli.languages import load_language
from grape_cli.languages.methods.extraction import read_methods

EXPECTED_NAMES = {"train": ["training"], "dev": ["validation"], "test": ["test"]}


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small archive, served on loopback instead of the real one."""
    path = tmp_path / "java-small.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for (split,) in EXPECTED_NAMES.values():
            content = f"class A {{ void {split}() {{ }} }}".encode()
            member = tarfile.TarInfo(f"java-small/{split}/project/A.java")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(java_small, "URL", f"http://127.0.0.1:{server.server_port}/{path.name}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GRAPE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("GRAPE_DATA", str(tmp_path / "data"))
        yield path
        server.shutdown()


def read_method_names():
    java = load_language("java")
    return {
        split: read_methods(path, java, 50).names
        for split, path in java_small.find_split_directories().items()
    }


def test_archive_is_downloaded_once(archive):
    assert read_method_names() == EXPECTED_NAMES
    archive.unlink()
    assert read_method_names() == EXPECTED_NAMES


def test_download_error_names_destination_directory(archive):
    archive.unlink()
    with pytest.raises(GrapeError, match=r"(?s)404.*data/java-small"):
        java_small.find_split_directories()


@pytest.mark.parametrize("destination", ["data", "data/java-small"])
def test_unpacked_user_copy_takes_precedence(archive, tmp_path, destination):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / destination, filter="data")
    archive.unlink()
    assert read_method_names() == EXPECTED_NAMES
    shutil.rmtree(tmp_path / destination / "java-small" / "validation")
    with pytest.raises(GrapeError, match="validation is missing"):
        java_small.find_split_directories()
