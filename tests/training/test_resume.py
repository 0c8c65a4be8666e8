import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import pytest
import torch

from grape_cli.storage.runs import LOCK_FILE, MODEL_FILE, RESUME_FILE, Run
from grape_cli.training.trainer import Trainer

SETTINGS = {"steps": 18, "validations": 3, "batch_size": 3, "holdout": 0.25}


def read_weights(run_directory):
    return Path(run_directory, MODEL_FILE).read_bytes()


@pytest.fixture
def train_shop_run(grape, shop):
    options = *shop.data_options, *shop.build_set_options(**SETTINGS), "--device", "cpu"
    return lambda run_directory, *extra: grape("train", *options, "--run", run_directory, *extra)


def call_at_step(patch, step_index, callback):
    def run_step(trainer, item_indices, original=Trainer.run_step):
        if trainer.state.step_count == step_index:
            callback(trainer)
        return original(trainer, item_indices)

    patch.setattr(Trainer, "run_step", run_step)


def build_raiser(error):
    def raise_error(_):
        raise error

    return raise_error


@pytest.mark.parametrize(("number", "step_index"), [(signal.SIGINT, 2), (signal.SIGTERM, 13)])
def test_resuming_after_a_signal_is_bit_exact(
    grape, train_shop_run, monkeypatch, number, step_index
):
    assert train_shop_run("complete", "--json").json["resumed_from"] == 0
    with monkeypatch.context() as patch:
        call_at_step(patch, step_index, lambda _: signal.raise_signal(number))
        stopped = train_shop_run("runs/stopped")
    assert stopped.code == 128 + number and "--resume" in stopped.err
    assert grape("runs", "--json").json[-1]["state"] == "stopped"
    resumed = grape("train", "--resume", "--device", "cpu", "--json").json
    assert resumed["resumed_from"] == step_index + 1
    assert read_weights("runs/stopped") == read_weights("complete")
    assert not Path("runs/stopped", RESUME_FILE).exists()


def test_resuming_refuses_changed_data_and_accepts_it_from_a_new_path(grape, shop, monkeypatch):
    shutil.copy(shop.train, "train.tsv")
    options = "--grammar", shop.grammar, *shop.build_set_options(**SETTINGS), "--run", "run"
    with monkeypatch.context() as patch:
        call_at_step(patch, 2, lambda _: signal.raise_signal(signal.SIGINT))
        grape("train", *options, "--train", "train.tsv")
    Path("train.tsv").write_text('get 1 tea\tbuy 1 x "tea"\n')
    refused = grape("train", "--resume")
    assert refused.code == 1 and "train.tsv has changed" in refused.err
    assert (
        grape("train", *options, "--train", shop.train, "--resume", "--json").json["resumed_from"]
        == 3
    )


def test_killed_run_resumes_under_another_hash_seed(grape, shop):
    settings = shop.build_set_options(**SETTINGS | {"steps": 24, "validations": 6})
    options = *shop.data_options, *settings, "--device", "cpu"
    assert grape("train", *options, "--run", "complete").code == 0
    process = subprocess.Popen(
        [sys.executable, "-m", "grape_cli", "train", *options, "--run", "killed"],
        env=os.environ | {"PYTHONHASHSEED": "7", "OMP_NUM_THREADS": "1"},
        stderr=subprocess.PIPE,
    )
    while process.poll() is None and len(Run(Path("killed")).read_history()) < 2:
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert grape("train", *options, "--run", "killed", "--resume", "--json").json["resumed_from"]
    assert read_weights("killed") == read_weights("complete")


def test_full_disk_at_any_write_loses_nothing(train_shop_run, monkeypatch):
    options = "--set", "steps=3", "--set", "linking=false"
    writes, fsync = [], os.fsync
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", writes.append)
        assert train_shop_run("complete", *options).code == 0
    for write_count in range(0, len(writes), 4):
        remaining_writes = iter(range(write_count))

        def fsync_until_full(file, remaining_writes=remaining_writes):
            if next(remaining_writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(file)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync_until_full)
            failed = train_shop_run(f"run{write_count}", *options)
        assert failed.code == 1 and "No space left" in failed.err
        assert train_shop_run(f"run{write_count}", *options, "--resume").code == 0
        assert read_weights(f"run{write_count}") == read_weights("complete")


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda x: next(x.network.parameters()).data.fill_(torch.nan), "no longer finite"),
        (build_raiser(MemoryError()), "out of memory"),
        (build_raiser(RuntimeError("DefaultCPUAllocator: can't allocate memory")), "out of memory"),
    ],
)
def test_failure_keeps_the_last_good_checkpoint(
    grape, train_shop_run, monkeypatch, callback, message
):
    call_at_step(monkeypatch, 12, callback)
    result = train_shop_run("run")
    assert result.code == 1 and message in result.err and "checkpoint is kept" in result.err
    prediction = grape("predict", "get 3 tea", "--run", "run", "--min-confidence", 0)
    assert prediction.out.startswith("buy")


def test_other_error_is_not_reported_as_out_of_memory(train_shop_run, monkeypatch):
    call_at_step(monkeypatch, 1, build_raiser(RuntimeError("tensor was deallocated")))
    with pytest.raises(RuntimeError, match="deallocated"):
        train_shop_run("run")


def test_finishing_keeps_files_that_the_user_added(train_shop_run, monkeypatch):
    names = "train.log", "train.tsv", "train.jsonl.gz", "dev.tsv", ".notes.partial"
    call_at_step(monkeypatch, 3, lambda _: [Path("run", name).write_text(name) for name in names])
    assert train_shop_run("run").code == 0
    assert [Path("run", name).read_text() for name in names] == list(names)


def test_existing_files_are_not_overwritten(grape, shop, train_shop_run):
    assert train_shop_run("run").code == 0
    weights = read_weights("run")
    assert "already holds a run" in train_shop_run("run").err
    assert "cannot change" in train_shop_run("run", "--resume", "--seed", "3").err
    assert "other data" in grape("train", "--grammar", shop.grammar, "--run", "run", "--resume").err
    Path("run/run.json").unlink()
    assert "not empty" in train_shop_run("run").err
    assert read_weights("run") == weights
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("mine")
    assert "not empty" in train_shop_run("mine").err
    assert "not a writable directory" in train_shop_run("mine/config.yaml/run").err
    assert Path("mine/config.yaml").read_text() == "mine"


def test_two_trainers_never_share_a_directory(train_shop_run):
    Path("run").mkdir()
    with filelock.FileLock(Path("run", LOCK_FILE)):
        assert "another process" in train_shop_run("run").err
