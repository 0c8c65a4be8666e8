import shutil
from pathlib import Path

import pytest

from grape_cli.storage.runs import RUN_FILES


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize("name", RUN_FILES)
def test_force_never_replaces_a_file_of_a_run(grape, shop, shop_run, name):
    shutil.copytree(shop_run, "run")
    Path("link").symlink_to("run")
    original_files = read_files("run")
    for path in f"run/{name}", f"link/{name}":
        options = "--run", shop_run, "--test", shop.train, "--predictions", path, "--force"
        result = grape("evaluate", *options)
        assert result.code == 1 and "part of a run" in result.err
    assert grape("export", f"run/{name}", "--run", "run", "--force").code == 1
    assert grape("build-graph", "demo", "-o", f"run/{name}", "--force").code == 1
    assert read_files("run") == original_files


def test_previous_output_inside_a_run_is_replaced(grape, shop, shop_run):
    shutil.copytree(shop_run, "run")
    options = "--run", "run", "--test", shop.train, "--predictions", "run/predictions.jsonl"
    assert grape("evaluate", *options).code == grape("evaluate", *options).code == 0


def test_force_never_replaces_an_input(grape, shop):
    shutil.copy(shop.train, "test.tsv")
    grape("train", *shop.data_options, "--test", "test.tsv", *shop.build_set_options())
    for data_options in [], ["--test", "test.tsv"]:
        result = grape("evaluate", *data_options, "--predictions", "./test.tsv", "--force")
        assert result.code == 1 and "is an input" in result.err
    assert Path("test.tsv").read_bytes() == shop.train.read_bytes()
