"""Whole runs on a GPU. Every other test of the commands also uses one if there is one."""

import signal

import pytest
import torch

from grape_cli import Model
from grape_cli.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_stopped_run_resumes_and_predicts_on_either_device(grape, shop, monkeypatch, first, second):
    def run_step(trainer, indices, original=Trainer.run_step):
        if trainer.state.step_count == 70:
            signal.raise_signal(signal.SIGTERM)
        return original(trainer, indices)

    settings = shop.build_set_options(steps=150, dropout=0, learning_rate=0.01)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_step", run_step)
        grape("train", *shop.data_options, "--test", shop.train, *settings, "--device", first)
    assert grape("train", "--resume", "--device", second, "--json").json["resumed_from"] == 71
    for device in "cpu", "cuda":
        assert grape("evaluate", "--device", device, "--json").json["score"] == 100
    torch.testing.assert_close(
        Model(device="cuda").embedding().cpu(), Model(device="cpu").embedding(), atol=1e-3, rtol=0
    )
