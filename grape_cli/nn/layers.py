"""Embedding, position-wise and recurrent sublayers. All take packed rows, [N, D]."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache

import torch
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.nn.decoder_cache import DecoderCache
from grape_cli.nn.packing import Packing

_MASK_POOL_SIZE = 2**21


def build_embedding_table(row_count: int, width: int, std: float = 1.0) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(row_count, width) * std, freeze=False)


def encode_positions(positions: Tensor, width: int) -> Tensor:
    """Return the sinusoidal position encodings [N, D]."""
    exponents = torch.arange(0, width, 2, device=positions.device) * (-math.log(10_000) / width)
    angles = positions[:, None] * exponents.exp()
    return torch.cat([angles.sin(), angles.cos()], -1)


class Dropout(nn.Dropout):
    """On a CPU, sampling a mask costs as much as a layer, so masks are slices of a fixed pool."""

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual`, if given, is added to the result in the same operation."""
        if not (self.training and self.p and x.is_cpu) or x.numel() > _MASK_POOL_SIZE // 2:
            return super().forward(x) if residual is None else residual + super().forward(x)
        start = int(torch.randint(_MASK_POOL_SIZE // 2, ()))
        mask = _get_mask_pool(self.p, x.dtype)[start : start + x.numel()].view_as(x)
        return x * mask if residual is None else residual.addcmul(x, mask)


@cache
def _get_mask_pool(rate: float, dtype: torch.dtype) -> Tensor:
    is_kept = torch.rand(_MASK_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= rate
    return (is_kept / (1 - rate)).to(dtype)


class Residual(nn.Module):
    """Dropout, a residual connection and normalization around a sublayer."""

    def __init__(self, layer: Callable[..., Tensor], settings: Settings) -> None:
        super().__init__()
        self.layer = layer
        self.norm = nn.LayerNorm(settings.width)
        self.dropout = Dropout(settings.dropout)
        self.norm_first = settings.norm_first

    def forward(self, x: Tensor, *context: object) -> Tensor:
        output = self.layer(self.norm(x) if self.norm_first else x, *context)
        x = self.dropout(output, x) if self.training else x + output
        return x if self.norm_first else self.norm(x)


class Gating(nn.Module):
    """TreeGen's Gating(x, x, context): each head interpolates between the values of the two."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        # The query, key and value of `x`, and the key and value of `context`. Users' checkpoints of
        # `Grape` contain these two names.
        self.own = nn.Linear(width, 3 * width, bias=False)
        self.other = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.gate_projected(x, self.other(context))

    def gate_projected(self, x: Tensor, projected_context: Tensor) -> Tensor:
        """For a caller that reuses one output of `other`."""
        query, key, value = self._split_heads(self.own(x), 3)
        context_key, context_value = self._split_heads(projected_context, 2)
        # A softmax over two scores is the sigmoid of their difference.
        logit = (query * (key - context_key)).sum(-1, keepdim=True) * query.shape[-1] ** -0.5
        weight = logit.sigmoid().to(value.dtype)
        return self.output(torch.lerp(context_value, value, weight).flatten(-2))

    def _split_heads(self, x: Tensor, projection_count: int) -> tuple[Tensor, ...]:
        return x.unflatten(-1, (projection_count, self.head_count, -1)).unbind(-3)


class FeedForward(nn.Sequential):
    def __init__(self, width: int, expansion_factor: int) -> None:
        hidden_size = width * expansion_factor
        super().__init__(nn.Linear(width, hidden_size), nn.GELU(), nn.Linear(hidden_size, width))


class Recurrence(nn.Module):
    """A left-to-right LSTM."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden_size, batch_first=True)

    def forward(self, x: Tensor, packing: Packing, cache: DecoderCache | None = None) -> Tensor:
        x, lstm = packing.pad(x), self.lstm
        if cache is None:
            # cuDNN's mixed precision may be float16, whose gradients underflow without a scaler.
            with torch.autocast("cuda", enabled=False) if x.is_cuda else nullcontext():
                return packing.unpad(lstm(x)[0])
        # `nn.LSTM` would repack its weights for this one step.
        cached_state = cache.get_state(self, x, 2, lstm.hidden_size)
        state = torch.lstm_cell(x[:, 0], cached_state.unbind(1), *lstm.all_weights[0])
        torch.stack(state, 1, out=cached_state)
        return packing.unpad(state[0])


class BidirectionalRecurrence(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.forwards, self.backwards = Recurrence(width, width // 2), Recurrence(width, width // 2)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        reversed_rows = packing.reversed_rows
        backward_states = self.backwards(x.index_select(0, reversed_rows), packing)
        forward_states = self.forwards(x, packing)
        return torch.cat([forward_states, backward_states.index_select(0, reversed_rows)], -1)
