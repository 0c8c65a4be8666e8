import shutil
from pathlib import Path

import pytest


@pytest.fixture
def trained_project(grape, shop):
    """The directory `project`, with data files and a run that has a held-out dev split."""
    Path("project").mkdir()
    shutil.copy(shop.train, "project/train.tsv")
    Path("project/test.tsv").write_text('get 3 tea\tbuy 3 x "tea"\n')
    data_options = "--train", "project/train.tsv", "--test", "project/test.tsv"
    settings = shop.build_set_options(holdout=0.25, validations=1, beam=1)
    command = "train", "--grammar", shop.grammar, *data_options, *settings, "--json"
    return grape(*command, "--run", "project/run").json


def test_splits_are_found_after_the_project_is_moved(grape, trained_project):
    shutil.move("project", "elsewhere")
    assert grape("evaluate", "--run", "elsewhere/run", "--json").json["examples"] == 1
    dev = grape("evaluate", "--run", "elsewhere/run", "--split", "dev", "--json").json
    assert (dev["examples"], dev["score"]) == (2, trained_project["dev_score"])


def test_splits_are_found_after_the_run_alone_is_moved(grape, trained_project):
    Path("a/b").mkdir(parents=True)
    shutil.move("project/run", "a/b/run")
    assert grape("evaluate", "--run", "a/b/run", "--json").json["examples"] == 1


def test_resaved_file_with_the_same_examples_is_accepted(grape, trained_project):
    Path("project/test.tsv").write_bytes(
        b'\xef\xbb\xbftext\tprogram\r\nget 3 tea\tbuy 3 x "tea"\r\n'
    )
    assert grape("evaluate", "--json").json["examples"] == 1


def test_changed_or_missing_file_is_named(grape, trained_project):
    Path("project/test.tsv").write_text('get 4 tea\tbuy 4 x "tea"\n')
    result = grape("evaluate")
    assert result.code == 1 and "project/test.tsv has changed" in result.err
    Path("project/test.tsv").unlink()
    result = grape("evaluate")
    assert result.code == 1 and "project/test.tsv does not exist" in result.err
    assert "--test FILE" in result.err
    assert grape("evaluate", "--split", "dev").code == grape("predict", "get 3 tea").code == 0


def test_built_in_dataset_is_found_by_name(grape, shop):
    settings = shop.build_set_options(steps=1, validations=1, train_share=0.01, beam=1)
    assert grape("train", "--dataset", "demo", *settings).code == 0
    assert grape("evaluate", "--split", "dev", "--json").json["examples"] == 200
