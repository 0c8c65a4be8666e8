import pytest
import torch

from grape_cli.training.optimizer import Optimizer


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
@pytest.mark.parametrize(
    ("overrides", "grape_factor"), [({}, 0.98), ({"grape_weight_decay": 0}, 1)]
)
def test_weight_decay_scales_with_each_matrixs_learning_rate(
    shop, optimizer, overrides, grape_factor
):
    settings = {"optimizer": optimizer, "weight_decay": 0.8, "grape_rate": 0.25, **overrides}
    _, _, network = shop.build_untrained(**settings)
    member = network.primary
    weights = [member.context.weight, member.embedding.linear.weight, member.embedding.ids.weight]
    initial_weights = [weight.detach().clone() for weight in weights]
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    Optimizer(network, network.settings).apply_gradients(0, 0.1)
    for weight, initial, factor in zip(
        weights, initial_weights, [0.92, grape_factor, 1], strict=True
    ):
        torch.testing.assert_close(weight.detach(), factor * initial)
