import shutil
import signal
from pathlib import Path

import pytest

from grape_cli.storage.discovery import create_numbered_run
from grape_cli.training.trainer import Trainer


@pytest.fixture
def train_shop_run(grape, shop):
    return lambda *options: grape("train", *shop.data_options, *shop.build_set_options(), *options)


def get_default_run(grape):
    result = grape("export", "e.safetensors")
    assert result.code == 0, result.err
    return result.err.splitlines()[-1].removeprefix("Using ")


def test_default_run_is_the_last_trained_wherever_it_is(grape, train_shop_run, shop_run):
    train_shop_run()
    train_shop_run("--run", "mine")
    shutil.copytree(shop_run, "runs/unrelated-001")
    assert get_default_run(grape) == "mine"
    assert "mine" in [row["run"] for row in grape("runs", "--json").json]
    train_shop_run()
    assert get_default_run(grape) == "runs/shop-002"


def test_stopped_run_is_not_the_default_until_it_is_resumed(grape, train_shop_run, monkeypatch):
    def run_step(trainer, indices, original=Trainer.run_step):
        if trainer.state.step_count == 5:
            signal.raise_signal(signal.SIGTERM)
        return original(trainer, indices)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_step", run_step)
        train_shop_run("--run", "first")
        assert "first is stopped" in grape("export", "e.safetensors").err
        assert grape("export", "e.safetensors", "--run", "first").code == 0
        patch.undo()
        train_shop_run("--run", "finished", "--seed", "1")
        patch.setattr(Trainer, "run_step", run_step)
        train_shop_run("--run", "second")
    assert get_default_run(grape) == "finished"
    assert "second is newer but not finished" in grape("export", "e.safetensors").err
    assert grape("train", "--resume", "--json").json["run"] == "second"
    assert get_default_run(grape) == "second"


def test_deleted_newest_run_is_reported(grape, train_shop_run):
    train_shop_run()
    train_shop_run("--run", "mine")
    shutil.rmtree("mine")
    assert "mine, was moved or deleted" in grape("export", "e.safetensors").err


def test_corrupt_newest_run_is_not_skipped(grape, train_shop_run):
    train_shop_run()
    train_shop_run()
    Path("runs/shop-002/run.json").write_text("{")
    result = grape("export", "e.safetensors")
    assert result.code == 1 and "shop-002/run.json is corrupt" in result.err


def test_numbered_runs_get_distinct_directories(grape):
    assert create_numbered_run("x").path != create_numbered_run("x").path
