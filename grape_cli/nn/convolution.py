"""TreeGen's convolutions over words and over derivation trees. Both take packed rows, [N, D]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.nn.decoder_cache import DecoderCache
from grape_cli.nn.packing import Packing


class SeparableConvolution(nn.Module):
    """A depthwise separable convolution of kernel size 3, over each row and two neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = nn.Parameter(torch.randn(3, width) * 3**-0.5)
        self.pointwise = nn.Linear(width, width)

    def forward(self, x: Tensor, first: Tensor, second: Tensor) -> Tensor:
        weights = self.depthwise.to(x.dtype).unbind()
        x = (x * weights[0]).addcmul(first, weights[1]).addcmul(second, weights[2])
        return self.pointwise(x)


class WordConvolution(nn.Module):
    """Two convolutions over each word and its neighbours in the same text."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([SeparableConvolution(width), SeparableConvolution(width)])

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        has_predecessor = (packing.positions > 0)[:, None]
        for index, layer in enumerate(self.layers):
            x = F.gelu(x) if index else x
            x = layer(x, x.roll(1, 0) * has_predecessor, (x * has_predecessor).roll(-1, 0))
        return x


class TreeConvolution(nn.Module):
    """Two convolutions over each step, its parent and its grandparent."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([SeparableConvolution(width), SeparableConvolution(width)])

    def forward(
        self, x: Tensor, ancestors: Tensor, packing: Packing, cache: DecoderCache | None
    ) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = F.gelu(x) if index else x
            if cache is None:
                x = layer(x, *(x.index_select(0, rows) for rows in ancestors.unbind(1)))
            else:
                history = cache.extend_history(layer, packing.pad(x))
                x = layer(x, *history[packing.sequence_indices[:, None], ancestors].unbind(1))
        return x
