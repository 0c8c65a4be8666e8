import torch

from grape_cli import Grape, RelationGraph, load_language
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.embedding_cache import EmbeddingCache


def test_no_gradient_is_lost_between_runs_of_the_network():
    torch.manual_seed(0)
    layer = Grape(RelationGraph(load_language("demo").grammar), 8, heads=2)
    gradients, parameters = torch.randn(7, *layer().shape), list(layer.parameters())
    expected = torch.autograd.grad(layer(), parameters, gradients.sum(0))
    cache, network_calls = EmbeddingCache([layer], 3, ProcessGroup("cpu")), []
    layer.definitions.register_forward_hook(lambda *_: network_calls.append(1))
    for step_index, gradient in enumerate(gradients):
        cache.get_vectors(0, step_index).backward(gradient)
        cache.finish_step(step_index)
    assert len(network_calls) == 3
    torch.testing.assert_close([p.grad for p in parameters], list(expected), atol=1e-3, rtol=1e-3)
