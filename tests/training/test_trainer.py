import pytest
import torch
from torch.nn.utils import parameters_to_vector

from grape_cli.nn.treegen import TreeGen

DETERMINISTIC = dict.fromkeys(["dropout", "word_dropout", "swap_values", "grafts", "reverse"], 0)


@pytest.mark.parametrize("accumulation_steps", [3, 100])
def test_gradient_accumulation_gives_the_same_update_from_smaller_batches(
    shop, monkeypatch, accumulation_steps
):
    batch_sizes = []

    def collate_examples(member, items, original=TreeGen.collate_examples):
        batch_sizes.append(len(items))
        return original(member, items)

    monkeypatch.setattr(TreeGen, "collate_examples", collate_examples)
    updates, losses = [], []
    for steps in 1, accumulation_steps:
        trainer = shop.build_trainer(
            **DETERMINISTIC, gradient_accumulation_steps=steps, precision="float32"
        )
        initial_weights = parameters_to_vector(trainer.network.parameters())
        batch_sizes.clear()
        losses.append(torch.stack([trainer.run_step(list(range(8))) for _ in range(7)]))
        updates.append(parameters_to_vector(trainer.network.parameters()) - initial_weights)
    assert max(batch_sizes) == -(-8 // accumulation_steps) and sum(batch_sizes) == 8 * 7
    torch.testing.assert_close(*losses, rtol=1e-4, atol=0)
    assert (updates[1] - updates[0]).norm() < 0.01 * updates[0].norm()
