"""Multi-head attention over packed rows, and the reader's memory that the decoder attends to."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.nn.decoder_cache import DecoderCache
from grape_cli.nn.devices import disable_cpu_autocast, upcast_on_cpu
from grape_cli.nn.packing import Packing

# The score of a masked choice: finite, so that sums and products of it stay defined.
MASKED_SCORE = -1e9
# On a CPU, the fused kernel is faster only above this many scores per head, and for single queries.
_MAX_UNFUSED_SCORES = 2**13
# Search on a CPU has this few queries for each of many texts, where the fused kernel is slow.
_MAX_MERGED_QUERIES = 5


class Memory:
    """The reader's output, with a cache of each layer's projection of it."""

    def __init__(self, states: Tensor, packing: Packing, embeddings: Tensor | None = None) -> None:
        self.states, self.packing = states, packing
        # [B, S, D]: each word's non-contextual embedding, for the lexical bias.
        self.embeddings = None if embeddings is None else packing.pad(upcast_on_cpu(embeddings))
        # [B, S]: True at a word. [B]: each text's first packed row.
        self.mask = packing.mask
        lengths = self.mask.sum(1)
        self.offsets = lengths.cumsum(0) - lengths
        # [B, S, K]: the rules that each word links to, and the links' strengths.
        self.links: tuple[Tensor, ...] = ()
        self._is_subset = False
        self._projections: dict[nn.Module, Tensor] = {}

    def get_projection(self, layer: nn.Module) -> Tensor:
        if layer not in self._projections:
            assert not self._is_subset, "every projection must be computed before select_texts"
            self._projections[layer] = self.packing.pad(upcast_on_cpu(layer(self.states)))
        return self._projections[layer]

    def select_texts(self, text_indices: Tensor) -> None:
        """Drop the other texts, which search has finished."""
        self._is_subset = True
        self.links = tuple(x[text_indices] for x in self.links)
        self.mask, self.offsets = self.mask[text_indices], self.offsets[text_indices]
        if self.embeddings is not None:
            self.embeddings = self.embeddings.index_select(0, text_indices)
        self._projections = {
            layer: x.index_select(0, text_indices) for layer, x in self._projections.items()
        }


class MaskedMemory(NamedTuple):
    memory: Memory
    # Groups the queries by the text that they attend to.
    by_text: Packing
    # Broadcasts to [B, heads, T, S]: True where a step's head can attend to a word.
    attention_mask: Tensor


class Attention(nn.Module):
    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def attend(
        self,
        x: Tensor,
        packing: Packing,
        key_values: Tensor,
        mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        """`key_values` is the padded output of `key_value`. `mask` is True at attended keys."""
        query = packing.pad(upcast_on_cpu(self.query(x)))
        has_few_queries = 1 < query.shape[1] <= _MAX_MERGED_QUERIES < len(query)
        if has_few_queries and mask is not None and x.is_cpu and not torch.is_grad_enabled():
            attended = _attend_with_merged_heads(query, key_values, mask, self.head_count)
            return self.output(packing.unpad(attended))
        query = query.unflatten(-1, (self.head_count, -1)).transpose(1, 2)
        key_values = key_values.unflatten(-1, (2, self.head_count, -1))
        key, value = (tensor.transpose(1, 2) for tensor in key_values.unbind(2))
        with disable_cpu_autocast(x):
            attended = _compute_attention(query, key, value, mask, is_causal)
        return self.output(packing.unpad(attended.transpose(1, 2)))


def _compute_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool
) -> Tensor:
    query_count, key_count = query.shape[2], key.shape[2]
    if not (query.is_cpu and query.requires_grad) or query_count * key_count > _MAX_UNFUSED_SCORES:
        return F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
    scores = (query @ key.contiguous().mT).mul_(query.shape[3] ** -0.5)
    if is_causal:
        mask = torch.ones(query_count, key_count, dtype=torch.bool).tril_()
    if mask is not None:
        scores += torch.where(mask, 0.0, MASKED_SCORE)
    return scores.softmax(3) @ value


def _attend_with_merged_heads(
    query: Tensor, key_values: Tensor, mask: Tensor, head_count: int
) -> Tensor:
    """Give each head a full-width query that is zero in the other heads' columns.

    That is more arithmetic, but one matrix product for each text instead of one for each head.
    """
    (batch_size, query_count, width), (keys, values) = query.shape, key_values.chunk(2, 2)
    head_masks = torch.eye(head_count).repeat_interleave(width // head_count, 1)[:, None]
    queries = query[:, None] * (head_masks * (width // head_count) ** -0.5)
    scores = (queries.flatten(1, 2) @ keys.mT).view(batch_size, head_count, query_count, -1)
    weights = scores.where(mask, MASKED_SCORE).softmax(3).flatten(1, 2)
    attended = (weights @ values).view(batch_size, head_count, query_count, head_count, -1)
    return attended.diagonal(0, 1, 3).mT


class SelfAttention(Attention):
    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        key_values = packing.pad(upcast_on_cpu(self.key_value(x)))
        return self.attend(x, packing, key_values, packing.mask[:, None, None])


class CausalAttention(Attention):
    """Attention over the current and previous steps of `source`, by default `x` itself."""

    def forward(
        self, x: Tensor, packing: Packing, cache: DecoderCache | None, source: Tensor | None = None
    ) -> Tensor:
        key_values = packing.pad(upcast_on_cpu(self.key_value(x if source is None else source)))
        if cache is None:
            return self.attend(x, packing, key_values, None, is_causal=True)
        return self.attend(x, packing, cache.extend_history(self, key_values), None)


class CrossAttention(Attention):
    def forward(self, x: Tensor, masked_memory: MaskedMemory) -> Tensor:
        memory, by_text, attention_mask = masked_memory
        return self.attend(x, by_text, memory.get_projection(self.key_value), attention_mask)
