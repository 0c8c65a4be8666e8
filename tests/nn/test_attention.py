import torch

from grape_cli.nn.attention import Attention
from grape_cli.nn.packing import Packing


def test_few_queries_of_many_texts_get_the_same_result_with_and_without_gradients():
    torch.manual_seed(0)
    packing = Packing.from_lengths(torch.randint(1, 4, (9,)).numpy(), torch.device("cpu"))
    layer, queries = Attention(12, 3), torch.randn(len(packing.positions), 12)
    key_values, mask = torch.randn(9, 7, 24), torch.rand(9, 3, packing.mask.shape[1], 7) < 0.6
    mask[..., 0] = True
    expected = layer.attend(queries, packing, key_values, mask)
    with torch.no_grad():
        torch.testing.assert_close(layer.attend(queries, packing, key_values, mask), expected)
