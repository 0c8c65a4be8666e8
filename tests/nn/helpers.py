"""Shared by the tests of the network, of search and of CUDA."""

import pytest

from grape_cli.training.optimizer import Optimizer

parametrize_architectures = pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"embedding": "lookup", "recurrent": False},
        {"linking": True},
        {"preset": "paper", "reader_blocks": 2, "ast_blocks": 2, "decoder_blocks": 2},
    ],
    ids=["default", "lookup", "linking", "paper"],
)


def fit_network(network, examples, step_count, learning_rate):
    """Train on one batch, and leave the ensemble in evaluation mode."""
    optimizer = Optimizer(network.train(), network.settings)
    batch = network.primary.collate_examples(examples)
    for step_index in range(step_count):
        sum(member.compute_loss(batch) for member in network.members).backward()
        optimizer.apply_gradients(step_index, learning_rate * min(1, (step_index + 1) / 20))
    network.eval()


def decode_examples(model, examples):
    """Return one member's output under teacher forcing."""
    return model(model.collate_examples(examples))
