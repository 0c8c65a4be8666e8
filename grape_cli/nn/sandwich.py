"""The Sandwich Transformer: a reader of syntax trees, with Grape's vectors for their node types."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.methods import MAX_OCCURRENCE_COUNT, SUBTOKEN_POSITION_COUNT, MethodInput
from grape_cli.features.vocabulary import UNKNOWN_ID
from grape_cli.languages.methods.arrays import EDGE_KINDS
from grape_cli.nn import layers
from grape_cli.nn.attention import Memory
from grape_cli.nn.batch import InputBatch
from grape_cli.nn.devices import disable_cpu_autocast, upcast_on_cpu
from grape_cli.nn.grape import Lookup, RowLabels
from grape_cli.nn.layers import Dropout, Residual, build_embedding_table, encode_positions
from grape_cli.nn.packing import to_device
from grape_cli.nn.reader import Reader, ReaderBlock


@dataclass(frozen=True)
class TreeBatch(InputBatch):
    """The rows are subtokens, which refer to their nodes by packed row."""

    nodes: InputBatch
    # [2, E]: sources and targets, in groups of `edge_counts`: each kind, then each kind reversed.
    edges: Tensor
    edge_counts: list[int]


class GatedGraphLayer(nn.Module):
    """GGNN steps: each kind of edge sends a linear message, and a GRU takes their sum as input."""

    def __init__(self, width: int, step_count: int) -> None:
        super().__init__()
        self.step_count = step_count
        self.messages = nn.ModuleList(nn.Linear(width, width) for _ in range(2 * len(EDGE_KINDS)))
        self.input_gates, self.state_gates = (
            nn.Linear(width, 3 * width),
            nn.Linear(width, 3 * width),
        )

    def forward(self, x: Tensor, trees: TreeBatch) -> Tensor:
        sources, targets = trees.edges
        for _ in range(self.step_count):
            with disable_cpu_autocast(x):
                groups = upcast_on_cpu(x).index_select(0, sources).split(trees.edge_counts)
                messages = torch.cat(
                    [layer(group) for layer, group in zip(self.messages, groups, strict=True)]
                )
            aggregated = messages.new_zeros(x.shape).index_add_(0, targets, messages)
            # `nn.GRUCell` as linear layers, so that Muon and autocast treat it like the others.
            inputs, states = (
                self.input_gates(aggregated).chunk(3, 1),
                self.state_gates(x).chunk(3, 1),
            )
            reset, update = (inputs[0] + states[0]).sigmoid(), (inputs[1] + states[1]).sigmoid()
            candidate = inputs[2].addcmul(reset, states[2]).tanh()
            x = torch.lerp(candidate.float(), x.float(), update.float())
        return x


class SandwichReader(Reader):
    """Transformer blocks interleaved with graph layers. It returns a state for each subtoken, so
    that the decoder can copy it."""

    def __init__(self, types: Lookup, word_labels: list[str], settings: Settings) -> None:
        super().__init__()
        self.types, self.word_labels, self.word_dropout = types, word_labels, settings.word_dropout
        width, block_count = settings.width, settings.reader_blocks
        self.words = build_embedding_table(len(word_labels), width, 0.5)
        self.subtoken_positions = build_embedding_table(SUBTOKEN_POSITION_COUNT, width, 0.3)
        self.occurrence_counts = build_embedding_table(MAX_OCCURRENCE_COUNT + 1, width, 0.3)
        self.position_scales = build_embedding_table(SUBTOKEN_POSITION_COUNT, width, 0.1)
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.ModuleList(
            ReaderBlock(settings, is_text=False) for _ in range(block_count)
        )
        self.graphs = nn.ModuleList(
            Residual(GatedGraphLayer(width, settings.graph_steps), settings)
            for _ in range(block_count - 1)
        )
        self.node_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = Residual(layers.FeedForward(width, 1), settings)

    def collate_inputs(self, inputs: Sequence[MethodInput], device: torch.device) -> TreeBatch:
        node_offsets = np.cumsum([0, *(len(method.nodes) for method in inputs)])
        pairs = list(zip(inputs, node_offsets, strict=False))
        subtokens = InputBatch.from_arrays(
            [method.subtokens + np.array([offset, 0, 0, 0]) for method, offset in pairs], device
        )
        edges = np.concatenate(
            [method.edges + np.array([[0], [offset], [offset]]) for method, offset in pairs], 1
        )
        endpoints = edges[1:, np.argsort(edges[0], kind="stable")]
        edge_counts = np.bincount(edges[0], minlength=len(EDGE_KINDS)).tolist()
        all_endpoints = to_device(np.concatenate([endpoints, endpoints[::-1]], 1), device)
        nodes = InputBatch.from_arrays([method.nodes for method in inputs], device)
        return TreeBatch(subtokens.rows, subtokens.packing, nodes, all_endpoints, edge_counts * 2)

    def forward(self, trees: TreeBatch, type_vectors: Tensor | None = None) -> Memory:
        node_rows, word_ids, position_ids, occurrence_counts = trees.rows.unbind(1)
        type_ids, node_word_ids = trees.nodes.rows.unbind(1)
        is_word = (word_ids > 0)[:, None].float()
        if self.training and self.word_dropout:
            # All occurrences of a word are dropped together, like an unseen project's words.
            is_dropped = (
                torch.rand(len(self.word_labels), device=word_ids.device) < self.word_dropout
            )
            word_ids = word_ids.masked_fill(is_dropped[word_ids], UNKNOWN_ID)
        words = self.words(torch.cat([word_ids, node_word_ids]))
        subtokens = words[: len(word_ids)] + self.occurrence_counts(occurrence_counts)
        type_vectors = self.types() if type_vectors is None else type_vectors
        x = F.embedding(type_ids, type_vectors.float()) * 0.5 + words[len(word_ids) :]
        subtoken_counts = x.new_zeros(len(x), 1).index_add_(0, node_rows, is_word).clamp_(min=1)
        weights = is_word * subtoken_counts.rsqrt()[node_rows]
        x = x.index_add(
            0, node_rows, subtokens * (1 + self.position_scales(position_ids)) * weights
        )
        packing = trees.nodes.packing
        x = self.dropout(x.add(encode_positions(packing.positions, x.shape[1]), alpha=0.5))
        for index, block in enumerate(self.blocks):
            x = block(self.graphs[index - 1](x, trees) if index else x, packing)
        x = self.node_norm(x).index_select(0, node_rows) + subtokens
        x = x + self.subtoken_positions(position_ids)
        return Memory(self.norm(self.feed_forward(x)), trees.packing)

    def get_row_labels(self) -> RowLabels:
        type_labels = {f"types.{name}": x for name, x in self.types.get_row_labels().items()}
        return type_labels | {"words.weight": self.word_labels}
