import copy

import numpy as np
import pytest
import torch

from grape_cli.data.examples import Example
from grape_cli.inference.prediction import predict_programs
from tests.nn.helpers import fit_network, parametrize_architectures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@parametrize_architectures
def test_cuda_loss_and_scores_match_the_cpu(shop, overrides):
    task, corpus, cpu_network = shop.build_untrained(**overrides)
    fit_network(cpu_network, corpus.items, 25, 0.005)
    examples, results = [Example(*pair) for pair in shop.pairs], []
    for network in cpu_network, copy.deepcopy(cpu_network).cuda():
        log_probs = [x[0].log_prob for x in predict_programs(task, network, examples, 5)]
        loss = network.primary.compute_loss(network.primary.collate_examples(corpus.items))
        results.append([loss.item(), *log_probs])
    np.testing.assert_allclose(*results, atol=0.02)


@parametrize_architectures
def test_cuda_training_step_does_not_synchronize(shop, overrides):
    trainer = shop.build_trainer("cuda", **overrides)
    losses = [trainer.run_step([0, 1, 2])]
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses += [trainer.run_step([3, 4, 5]) for _ in range(4)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(losses).isfinite().all()


def test_run_trained_on_cuda_predicts_on_the_cpu(grape, shop):
    result = grape("train", *shop.data_options, *shop.build_set_options(), "--device", "cuda")
    assert result.code == 0
    assert grape("predict", "get 3 tea", "--device", "cpu", "--min-confidence", 0).out[:3] == "buy"
