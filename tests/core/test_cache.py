import os
import shutil
from pathlib import Path

import pytest

import grape_cli
from grape_cli.core import cache


@pytest.fixture(autouse=True)
def namespace_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/test"


def load_or_store(text, value):
    with cache.open_cache("test", [], always_store=True) as test_cache:
        return test_cache.load_or_compute([text], lambda: (value, {}))[0]


def test_any_source_file_change_invalidates_cache(tmp_path, monkeypatch):
    package_directory = shutil.copytree(
        Path(grape_cli.__file__).parent,
        tmp_path / "grape_cli",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    monkeypatch.setattr(cache, "__file__", str(package_directory / "core/cache.py"))
    # The hash is memoized for the lifetime of a process.
    monkeypatch.setattr(cache, "_hash_package", cache._hash_package.__wrapped__)
    assert load_or_store("text", "first") == load_or_store("text", "second") == "first"
    paths = [path for path in package_directory.rglob("*") if path.suffix in (".py", ".lark")]
    assert {path.suffix for path in paths} == {".py", ".lark"}
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
        assert load_or_store("text", str(path)) == str(path)


def test_eviction_deletes_only_cache_entries(namespace_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1)
    namespace_directory.mkdir(parents=True)
    names = ("results.npz", "0123abcd.npz", f"{'0' * 64}.npz.bak", f"my-{'0' * 64}.npz")
    user_files = {namespace_directory / name for name in names}
    for path in user_files:
        path.write_text("user content")
        os.utime(path, (0, 0))
    load_or_store("old", 1)
    (old_entry,) = set(namespace_directory.iterdir()) - user_files
    os.utime(old_entry, (1, 1))
    load_or_store("new", 2)
    assert not old_entry.exists()
    assert load_or_store("new", 3) == 2
    assert [path.read_text() for path in user_files] == ["user content"] * len(names)
