"""Grape (section 2.2 of the paper): a vector for each node of a relation graph."""

import importlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.stems import build_stem_ids, get_rule_stems
from grape_cli.grammar.graph import RelationGraph
from grape_cli.nn.computed_embedding import ComputedEmbedding
from grape_cli.nn.layers import Dropout, Gating, build_embedding_table

# A definition has a position for the left-hand side and this many for the right-hand side. Any
# further symbols share the last position.
RHS_POSITION_COUNT = 15
# Larger random id vectors would dominate the learned part of the output.
_ID_SCALE = 0.3
_STEM_SCALE, _NAME_SCALE = 0.7, 0.6
# On a CPU, a large grammar's rows pass through the gates in blocks that fit its cache.
_CPU_BLOCK_SIZE = 2048
# The label of each row of each embedding table, by parameter name, for weight transfer.
RowLabels = dict[str, list[str]]
# Reading runs and exports needs packages above this one, so it is imported by name on first use.
_PERSISTENCE_MODULE = "grape_cli.inference.saved_layers"


def build_index_tensor(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.long)


def register_constants(module: nn.Module, **tensors: Tensor) -> None:
    """Register buffers that are derived from the grammar, and so are not stored."""
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor, persistent=False)


class DefinitionEmbedding(nn.Module):
    """W [s(lhs); s(rhs 1); ...] for each node, zero-padded; a merged node's is its rules' mean.

    W has a matrix for each position. Each distinct pair of position and symbol is projected once,
    so padding costs no computation.
    """

    pair_symbols: Tensor
    pair_ids: Tensor
    offsets: Tensor
    weights: Tensor

    def __init__(self, graph: RelationGraph, width: int) -> None:
        super().__init__()
        rules = graph.grammar.rules
        self.labels = list(dict.fromkeys(symbol for lhs, rhs in rules for symbol in (lhs, *rhs)))
        symbol_ids = {symbol: index for index, symbol in enumerate(self.labels)}
        pairs: list[tuple[int, int]] = []
        offsets, weights = [], []
        for rule_ids in graph.rule_ids_by_node:
            offsets.append(len(pairs))
            for lhs, rhs in (rules[rule_id] for rule_id in rule_ids):
                pairs += [
                    (min(position, RHS_POSITION_COUNT), symbol_ids[symbol])
                    for position, symbol in enumerate((lhs, *rhs))
                ]
                weights += [1 / len(rule_ids)] * (1 + len(rhs))
        pair_ids = {pair: index for index, pair in enumerate(sorted(set(pairs)))}
        self.pair_counts = list(Counter(position for position, _ in pair_ids).values())
        register_constants(
            self,
            pair_symbols=build_index_tensor([symbol for _, symbol in pair_ids]),
            pair_ids=build_index_tensor([pair_ids[pair] for pair in pairs]),
            offsets=build_index_tensor(offsets),
            weights=torch.tensor(weights),
        )
        self.symbols = build_embedding_table(len(self.labels), width)
        # A matrix for each position. Users' checkpoints of `Grape` contain this name.
        self.places = nn.Parameter(
            torch.randn(1 + RHS_POSITION_COUNT, width, width) * (2 * width) ** -0.5
        )

    def forward(self) -> Tensor:
        groups = self.symbols(self.pair_symbols).split(self.pair_counts)
        products = [x @ matrix for x, matrix in zip(groups, self.places, strict=False)]
        projected = torch.cat(products).to(self.weights.dtype)
        return F.embedding_bag(
            self.pair_ids, projected, self.offsets, mode="sum", per_sample_weights=self.weights
        )


class NeighbourAggregation(nn.Module):
    """Multiplication by the normalized adjacency matrix, in time linear in the grammar's size.

    With the incidence matrices U, of the symbols that a node uses, and H, of its head, the edges
    are E = U Hᵀ, and the paper's matrix is A = E + β Eᵀ. Neither is ever materialized.
    """

    heads: Tensor
    # The nonzero entries of U.
    use_nodes: Tensor
    use_symbols: Tensor
    row_scales: Tensor
    column_scales: Tensor

    def __init__(self, graph: RelationGraph, beta: float) -> None:
        super().__init__()
        symbol_ids = {symbol: index for index, symbol in enumerate(graph.nodes_by_head)}
        uses = [
            (node, symbol_ids[x])
            for node, symbols in enumerate(graph.used_symbols)
            for x in symbols
        ]
        self.symbol_count, self.beta = len(symbol_ids), beta
        register_constants(
            self,
            heads=build_index_tensor([symbol_ids[head] for head in graph.heads]),
            use_nodes=build_index_tensor([node for node, _ in uses]),
            use_symbols=build_index_tensor([symbol for _, symbol in uses]),
        )
        children, parents = self._sum_neighbours(torch.ones(len(graph), 1))
        row_sums, column_sums = children + beta * parents, parents + beta * children
        register_constants(
            self,
            row_scales=torch.where(row_sums > 0, row_sums.rsqrt(), 0),
            column_scales=torch.where(column_sums > 0, column_sums.rsqrt(), 0),
        )

    def _sum_neighbours(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return E x and Eᵀ x: the sums over each node's children, and over its parents."""
        zeros = x.new_zeros(self.symbol_count, x.shape[1])
        by_head = zeros.index_add(0, self.heads, x)
        by_use = zeros.index_add(0, self.use_symbols, x.index_select(0, self.use_nodes))
        children = torch.zeros_like(x)
        children.index_add_(0, self.use_nodes, by_head.index_select(0, self.use_symbols))
        return children, by_use.index_select(0, self.heads)

    def forward(self, x: Tensor) -> Tensor:
        children, parents = self._sum_neighbours(x * self.column_scales)
        return children.add(parents, alpha=self.beta) * self.row_scales


class StemEmbedding(nn.Module):
    """A vector for each stem of a grammar's literals, shared by rules and the text's words."""

    stem_ids: Tensor
    offsets: Tensor
    weights: Tensor

    def __init__(self, graph: RelationGraph, width: int) -> None:
        super().__init__()
        stem_ids, rules = build_stem_ids(graph.grammar), graph.grammar.rules
        bags = [
            sorted({stem_ids[stem] for rule in rule_ids for stem in get_rule_stems(rules[rule])})
            for rule_ids in graph.rule_ids_by_node
        ]
        sizes = build_index_tensor([len(bag) for bag in bags])
        register_constants(
            self,
            stem_ids=build_index_tensor([stem_id for bag in bags for stem_id in bag]),
            offsets=sizes.cumsum(0) - sizes,
            weights=build_index_tensor([len(bag) for bag in bags for _ in bag]) ** -0.5,
        )
        self.labels = list(stem_ids)
        self.table = build_embedding_table(len(stem_ids), width)

    def forward(self) -> Tensor:
        """Return [R, D]: the sum of each node's stems, over the square root of their count."""
        table, weights = self.table.weight, self.weights
        sums = F.embedding_bag(
            self.stem_ids, table, self.offsets, mode="sum", per_sample_weights=weights
        )
        return _STEM_SCALE * sums

    def embed_words(self, stem_ids: Tensor) -> Tensor:
        """Map the words' `stem_ids` [N, K], with 0 for a stem that no rule has, to [N, D]."""
        sums = F.embedding_bag(stem_ids, self.table.weight, mode="sum", padding_idx=0)
        return sums * (_STEM_SCALE * stem_ids.shape[1] ** -0.5)


class NameEmbedding(nn.Module):
    """A projection of a frozen encoder's unit vectors, shared by rules' names and by words."""

    name_vectors: Tensor

    def __init__(self, name_vectors: Tensor, width: int) -> None:
        """`name_vectors` [R, E] is zero for a rule without a name."""
        super().__init__()
        register_constants(self, name_vectors=name_vectors)
        self.projection = nn.Linear(name_vectors.shape[1], width, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.projection.weight, std=self.projection.in_features**-0.5)

    def forward(self) -> Tensor:
        return self.project_vectors(self.name_vectors)

    def project_vectors(self, vectors: Tensor) -> Tensor:
        projected = _NAME_SCALE * vectors.shape[1] ** 0.5 * self.projection(vectors)
        return projected.to(self.projection.weight.dtype)


class Lookup(ComputedEmbedding):
    """The baseline: an ordinary embedding table with Grape's interface."""

    def __init__(self, graph: RelationGraph, width: int, padding_idx: int | None = None) -> None:
        super().__init__(len(graph), width, padding_idx)
        self.graph, self.labels = graph, graph.labels
        self.ids = build_embedding_table(len(graph), width)
        self.spelling: StemEmbedding | None = None
        self.names: NameEmbedding | None = None

    def compute_inputs(self) -> Tensor:
        return self.ids.weight if self.names is None else self.ids.weight + self.names()

    def add_stem_vectors(self, vectors: Tensor) -> Tensor:
        return vectors if self.spelling is None else vectors + self.spelling()

    def compute_vectors(self) -> Tensor:
        return self.add_stem_vectors(self.compute_inputs())

    def get_row_labels(self) -> RowLabels:
        labels = {"ids.weight": self.labels}
        return labels | ({"spelling.table.weight": self.spelling.labels} if self.spelling else {})


class Grape(Lookup):
    """An embedding layer that computes each rule's vector from its id, definition and neighbours.

    One block is shared by all iterations. With `residual`, it has the residual connections,
    normalization and linear layer of the authors' release; without, it is the paper's equations.
    `spelling` adds the stems of a rule's literals to its vector. `std` is the initial standard
    deviation of the vectors; by default it is about 1, or that of the table that this layer
    replaces in a `transformers` model.
    """

    def __init__(
        self,
        graph: RelationGraph,
        width: int = 128,
        iterations: int = 2,
        beta: float = 2.0,
        heads: int = 4,
        dropout: float = 0.0,
        residual: bool = True,
        *,
        definitions: bool = True,
        neighbours: bool = True,
        spelling: bool = False,
        padding_idx: int | None = None,
        std: float | None = None,
    ) -> None:
        if min(width, heads) < 1 or width % heads:
            raise ValueError(f"width ({width}) must be a positive multiple of heads ({heads})")
        if iterations < 1:
            raise ValueError(f"iterations must be at least 1, not {iterations}")
        super().__init__(graph, width, padding_idx)
        self.iterations, self.residual = iterations, residual
        self.with_definitions, self.with_neighbours = definitions, neighbours
        self.definitions = DefinitionEmbedding(graph, width)
        self.neighbours = NeighbourAggregation(graph, beta)
        self.definition_gate, self.neighbour_gate = Gating(width, heads), Gating(width, heads)
        self.dropout = Dropout(dropout)
        if residual:
            self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
            self.linear = nn.Linear(width, width)
            # The identity initialization preserves the id vectors over any number of iterations.
            nn.init.eye_(self.linear.weight)
            self.ids.weight.data *= _ID_SCALE
            # Initially each gate passes only its context, so that the definition and neighbours
            # dominate a rule's vector, even that of a rule that training never uses.
            for gate in self.definition_gate, self.neighbour_gate:
                nn.init.zeros_(gate.own.weight[2 * width :])
                nn.init.normal_(gate.other.weight, std=width**-0.5)
                nn.init.normal_(gate.output.weight, std=1.5 / iterations * width**-0.5)
        if spelling:
            self.spelling = StemEmbedding(graph, width)
        # The meta device discards the buffers that are derived from the grammar, and loaders then
        # replace them by uninitialized ones. `_restored_heads` is one that is known to be valid.
        self._was_meta = self.ids.weight.is_meta
        self._restored_heads: Tensor | None = None
        for module in self.modules():
            # Keeps a `transformers` model's `post_init` from replacing the initialization above.
            vars(module)["_is_hf_initialized"] = not self._was_meta
        self.initial_std = std
        if std is not None:
            self.rescale(std)

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls, path: str | Path, *, std: float | None = None, freeze: bool = False
    ) -> "Grape":
        """Load the layer of a run or of `save_pretrained`, or start one from an export's vectors.

        It is on the CPU, in evaluation mode. `std`, if given, rescales its vectors.
        """
        layer = importlib.import_module(_PERSISTENCE_MODULE).load_layer(Path(path))
        if std is not None:
            layer.rescale(std)
        return layer.requires_grad_(not freeze).eval()

    def save_pretrained(self, output_directory: str | Path) -> None:
        """Write `grape.safetensors`: the network and its grammar, without the text of values."""
        importlib.import_module(_PERSISTENCE_MODULE).save_layer(self, Path(output_directory))

    def get_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, except `graph`."""
        return {
            "width": self.embedding_dim,
            "iterations": self.iterations,
            "beta": self.neighbours.beta,
            "heads": self.definition_gate.head_count,
            "dropout": self.dropout.p,
            "residual": self.residual,
            "definitions": self.with_definitions,
            "neighbours": self.with_neighbours,
            "spelling": self.spelling is not None,
            "padding_idx": self.padding_idx,
            "std": self.initial_std,
        }

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Initialize the layer again, as its constructor does. Its size and scale stay."""
        if self.ids.weight.is_meta:
            return
        for name, tensor in self._build_fresh_layer().named_parameters():
            # A loaded layer's stems can outnumber those of its grammar, whose values are masked.
            parameter = self.get_parameter(name)
            parameter.copy_(tensor) if parameter.shape == tensor.shape else parameter.normal_()
        if self.names is not None:
            self.names.reset_parameters()
        if self.offsets is not None:
            self.offsets.zero_()
        if self.initial_std is not None:
            self.output_scale = None
            self.rescale(self.initial_std)

    def _build_fresh_layer(self) -> "Grape":
        arguments = self.get_arguments()
        del arguments["std"], arguments["padding_idx"]
        with torch.device("cpu"):
            return Grape(self.graph, **arguments)

    def _restore_constants(self) -> None:
        with torch.random.fork_rng([]), torch.inference_mode(False):
            for name, tensor in self._build_fresh_layer().named_buffers():
                module_name, _, attribute = name.rpartition(".")
                dtype = self.ids.weight.dtype if tensor.is_floating_point() else tensor.dtype
                tensor = tensor.to(self.ids.weight.device, dtype)
                setattr(self.get_submodule(module_name), attribute, tensor)
        self._restored_heads = self.neighbours.heads

    def compute_vectors(self) -> Tensor:
        is_stale = self._was_meta and self._restored_heads is not self.neighbours.heads
        if is_stale and not self.ids.weight.is_meta:
            self._restore_constants()
        return self.add_stem_vectors(self.run_graph_network())

    def run_graph_network(self) -> Tensor:
        block_size = _CPU_BLOCK_SIZE if self.ids.weight.is_cpu else self.num_embeddings
        definitions = [self.definition_gate.other(x) for x in self.definitions().split(block_size)]
        blocks: Sequence[Tensor] = self.compute_inputs().split(block_size)
        for _ in range(self.iterations):
            if self.with_definitions:
                blocks = list(map(self._gate_definitions, blocks, definitions))
            if self.with_neighbours:
                neighbours = self.neighbours(torch.cat(list(blocks))).split(block_size)
                blocks = list(map(self._gate_neighbours, blocks, neighbours))
        return torch.cat(list(blocks))

    def _gate_definitions(self, x: Tensor, definitions: Tensor) -> Tensor:
        if not self.residual:
            return self.definition_gate.gate_projected(x, definitions)
        gated = self.definition_gate.gate_projected(self.norms[0](x), definitions)
        return self.linear(x + gated).to(x.dtype)

    def _gate_neighbours(self, x: Tensor, neighbours: Tensor) -> Tensor:
        if not self.residual:
            return self.dropout(self.neighbour_gate(x, neighbours))
        return x + self.dropout(self.neighbour_gate(self.norms[1](x), neighbours))

    def get_shared_parameters(self) -> list[nn.Parameter]:
        """Return all parameters except the tables and the projection of names."""
        excluded_names = {*self.get_row_labels(), "names.projection.weight", "offsets"}
        return [x for name, x in self.named_parameters() if name not in excluded_names]

    def get_row_labels(self) -> RowLabels:
        return super().get_row_labels() | {"definitions.symbols.weight": self.definitions.labels}


def build_embedding_layer(graph: RelationGraph, settings: Settings) -> Lookup:
    if settings.embedding != "grape":
        table = Lookup(graph, settings.width)
        if settings.embedding == "lookup-text" and settings.stem_features:
            table.spelling = StemEmbedding(graph, settings.width)
        return table
    return Grape(
        graph,
        settings.width,
        settings.grape_iterations,
        settings.grape_beta,
        settings.heads,
        settings.dropout,
        settings.grape_residual,
        definitions=settings.grape_definitions,
        neighbours=settings.grape_neighbours,
        spelling=settings.stem_features,
    )
