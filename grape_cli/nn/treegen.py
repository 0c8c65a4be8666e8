"""TreeGen: a reader, the AST reader, the path-query decoder, and the pointer over Grape's rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.actions import (
    CHILD_INDEX_COUNT,
    DEPTH_COUNT,
    ITEM_INDEX_COUNT,
    OPEN,
    PATH_LENGTH,
)
from grape_cli.features.featurizer import (
    CHILD_INDEX,
    DEPTH,
    ENCLOSING_RULE,
    ITEM_INDEX,
    LINK_COLUMNS,
    PARENT,
    PATH_START,
    PREVIOUS_ACTION,
    PREVIOUS_PARENT,
    SYMBOL,
    EncodedExample,
    EncodedInput,
    Featurizer,
)
from grape_cli.features.link_features import decode_words
from grape_cli.grammar.graph import RelationGraph
from grape_cli.nn import layers
from grape_cli.nn.attention import (
    MASKED_SCORE,
    CausalAttention,
    CrossAttention,
    MaskedMemory,
    Memory,
)
from grape_cli.nn.batch import Batch, InputBatch, StepBatch
from grape_cli.nn.convolution import TreeConvolution
from grape_cli.nn.decoder_cache import DecoderCache
from grape_cli.nn.devices import disable_cpu_autocast
from grape_cli.nn.grape import (
    DefinitionEmbedding,
    Lookup,
    RowLabels,
    build_index_tensor,
    register_constants,
)
from grape_cli.nn.layers import Dropout, Residual, build_embedding_table, encode_positions
from grape_cli.nn.linking import Linking, WordLinks
from grape_cli.nn.packing import pad_to_bucket, to_device
from grape_cli.nn.pointer import Pointer
from grape_cli.nn.reader import Reader, TextReader
from grape_cli.nn.reconstruction import ReconstructionModel
from grape_cli.nn.sandwich import SandwichReader

# The weight of a reconstructed word in the loss, relative to a decoder step.
_RECONSTRUCTION_LOSS_WEIGHT = 0.5


class ActionTables(NamedTuple):
    """Tensors that depend only on the grammar: computed once per batch, or once per search."""

    # [A + 2, D]: each action's input vector, then those of the start and the copy action.
    inputs: Tensor
    definitions: Tensor | None
    # For method naming: the vectors of the node types, unless the reader is to compute them.
    type_vectors: Tensor | None


class DecoderOutput(NamedTuple):
    # [N]: of each reference step; 0 where `Batch.loss_mask` is False.
    log_probs: Tensor
    # [N, A + S]: as `TreeGen.compute_log_probs` returns them.
    choice_log_probs: Tensor
    legal_mask: Tensor


class AstBlock(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.attention = Residual(CausalAttention(width, heads), settings)
        self.gating = (
            Residual(layers.Gating(width, heads), settings) if settings.definition_gating else None
        )
        self.cross_attention = Residual(CrossAttention(width, heads), settings)
        self.tree_convolution = (
            Residual(TreeConvolution(width), settings) if settings.tree_convolution else None
        )

    def forward(
        self,
        x: Tensor,
        steps: StepBatch,
        definitions: Tensor | None,
        ancestors: Tensor,
        masked_memory: MaskedMemory,
        cache: DecoderCache | None,
    ) -> Tensor:
        x = self.attention(x, steps.packing, cache)
        if self.gating is not None:
            x = self.gating(x, definitions)
        x = self.cross_attention(x, masked_memory)
        if self.tree_convolution is not None:
            x = self.tree_convolution(x, ancestors, steps.packing, cache)
        return x


class DecoderBlock(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.attention = Residual(CausalAttention(width, heads), settings)
        self.cross_attention = Residual(CrossAttention(width, heads), settings)
        self.feed_forward = Residual(layers.FeedForward(width, settings.feed_forward), settings)

    def forward(
        self,
        x: Tensor,
        steps: StepBatch,
        ast_states: Tensor,
        masked_memory: MaskedMemory,
        cache: DecoderCache | None,
    ) -> Tensor:
        x = self.attention(x, steps.packing, cache, ast_states)
        return self.feed_forward(self.cross_attention(x, masked_memory))


class TreeGen(nn.Module):
    """`reader` maps an `InputBatch` to a `Memory`; `rules` computes a vector for each rule."""

    heads: Tensor
    is_terminal: Tensor
    # The rules of the folded fragments, as arguments of `embedding_bag`.
    fragment_rules: Tensor
    fragment_offsets: Tensor
    fragment_weights: Tensor

    def __init__(
        self, reader: Reader, rules: Lookup, featurizer: Featurizer, settings: Settings
    ) -> None:
        super().__init__()
        self.settings, self.vocabulary = settings, featurizer.vocabulary
        actions = self.actions = featurizer.actions
        self.reader, self.rules = reader, rules
        width, symbol_count = settings.width, len(actions.symbols) + 1

        bags = [[rule for rule in x if rule != OPEN] for x in self.vocabulary.fragments]
        sizes = build_index_tensor([len(bag) for bag in bags])
        register_constants(
            self,
            heads=torch.tensor(actions.heads),
            is_terminal=torch.tensor(actions.is_terminal),
            fragment_rules=build_index_tensor([rule for bag in bags for rule in bag]),
            fragment_offsets=sizes.cumsum(0) - sizes,
            fragment_weights=sizes.repeat_interleave(sizes).float().rsqrt(),
        )
        self.fragments = build_embedding_table(len(bags), width, 0.5)
        self.special_actions = build_embedding_table(2, width)

        if settings.definition_gating:
            self.definitions = DefinitionEmbedding(RelationGraph(actions.grammar), width)
            self.definition_projection = nn.Sequential(
                nn.Linear(2 * width, width), nn.LayerNorm(width)
            )
        self.depths = build_embedding_table(DEPTH_COUNT, width, 0.3)
        if settings.frontier_input:
            self.symbols = build_embedding_table(symbol_count, width, 0.5)
            self.child_index_embedding = build_embedding_table(CHILD_INDEX_COUNT, width, 0.3)
            self.item_index_embedding = build_embedding_table(ITEM_INDEX_COUNT, width, 0.3)
            self.context = nn.Linear(3 * width, width)
        self.dropout = Dropout(settings.dropout)
        self.recurrence = (
            Residual(layers.Recurrence(width, width), settings) if settings.recurrent else None
        )
        self.ast_blocks = nn.ModuleList(AstBlock(settings) for _ in range(settings.ast_blocks))
        # The published architecture ends the AST reader with one more tree convolution.
        is_published = settings.tree_convolution and not settings.norm_first
        self.final_convolution = (
            Residual(TreeConvolution(width), settings) if is_published else None
        )
        self.ast_norm = nn.LayerNorm(width) if settings.norm_first else nn.Identity()

        self.path_symbols = build_embedding_table(symbol_count, width // 4)
        self.path = nn.Sequential(nn.Linear(PATH_LENGTH * (width // 4), width), nn.LayerNorm(width))
        self.blocks = nn.ModuleList(DecoderBlock(settings) for _ in range(settings.decoder_blocks))
        self.norm = nn.LayerNorm(width) if settings.norm_first else nn.Identity()
        self.pointer = Pointer(self.vocabulary, settings)
        self.reconstruction = (
            ReconstructionModel(settings) if settings.reconstruction_weight else None
        )
        self.linking = Linking(featurizer, settings) if featurizer.links else None
        self._embed_words = featurizer.links.linker.embed if featurizer.links else None

    @property
    def embedding(self) -> Lookup:
        """The layer over the relation graph, whose vectors are exported."""
        return self.reader.types if isinstance(self.reader, SandwichReader) else self.rules

    def compute_tables(self, node_vectors: Tensor | None = None) -> ActionTables:
        """`node_vectors`, if given, replaces the output of `embedding`."""
        is_reader_input = self.embedding is not self.rules
        rules = (self.rules() if node_vectors is None or is_reader_input else node_vectors).float()
        if self.linking:
            rules = self.linking.generalize_rules(
                rules, self.rules.names() if self.rules.names else 0
            )
        inputs = self._build_action_table(rules, self.fragments.weight)
        definitions = None
        if self.settings.definition_gating:
            rule_definitions = self.definition_projection(torch.cat([self.definitions(), rules], 1))
            definitions = self._build_action_table(rule_definitions.float(), 0)
        return ActionTables(inputs, definitions, node_vectors if is_reader_input else None)

    def _build_action_table(self, rule_vectors: Tensor, fragment_biases: Tensor | int) -> Tensor:
        """A fragment's vector is a sum over its rules', so that all of them receive gradients."""
        if not len(self.fragment_rules):
            return torch.cat([rule_vectors, self.special_actions.weight])
        sums = F.embedding_bag(
            self.fragment_rules,
            rule_vectors,
            self.fragment_offsets,
            mode="sum",
            per_sample_weights=self.fragment_weights,
        )
        return torch.cat([rule_vectors, sums + fragment_biases, self.special_actions.weight])

    def collate_inputs(self, inputs: Sequence[EncodedInput]) -> InputBatch:
        batch = self.reader.collate_inputs(inputs, self.heads.device)
        if self._embed_words is None:
            return batch
        words = decode_words(np.concatenate([np.asarray(x)[:, LINK_COLUMNS] for x in inputs]))
        # Numbers, identifiers and quoted strings are many, and say nothing about the grammar.
        words = [word if word.isalpha() or len(word) == 1 else "" for word in words]
        vectors = to_device(pad_to_bucket(self._embed_words(words)), self.heads.device)
        return replace(batch, word_vectors=vectors)

    def read_inputs(self, words: InputBatch, tables: ActionTables) -> Memory:
        if self.linking is None:
            return self.reader(
                words, *([] if tables.type_vectors is None else [tables.type_vectors])
            )
        encoder_vectors = None
        if self.rules.names and words.word_vectors is not None:
            encoder_vectors = self.rules.names.project_vectors(words.word_vectors)
        link_vectors, (rule_ids, strengths) = self.linking.embed_links(words.rows, tables.inputs)
        memory = self.reader(words, encoder_vectors, link_vectors)
        memory.links = (
            words.packing.pad(rule_ids),
            words.packing.pad(strengths) * memory.mask[..., None],
        )
        return memory

    def collate_examples(self, examples: Sequence[EncodedExample]) -> Batch:
        return Batch.from_examples(examples, self.collate_inputs([x.words for x in examples]))

    def decode_steps(
        self,
        steps: StepBatch,
        memory: Memory,
        tables: ActionTables,
        cache: DecoderCache | None = None,
    ) -> Tensor:
        """Return the state before each step, [N, D]. With `cache`, `steps` are only the newest."""
        settings, rows = self.settings, steps.rows
        x = F.embedding(rows[:, PREVIOUS_ACTION], tables.inputs)
        depths = self.depths(rows[:, DEPTH])
        positions = encode_positions(steps.positions, settings.width)
        if settings.frontier_input:
            x = self._add_frontier_features(x, steps, memory, tables)
        x = self.dropout((x + depths).add(positions, alpha=0.5) if settings.norm_first else x)
        if self.recurrence is not None:
            x = self.recurrence(x, steps.packing, cache)

        masked_memory, definitions = self._mask_memory(steps, memory), None
        if tables.definitions is not None:
            definitions = F.embedding(rows[:, PREVIOUS_ACTION], tables.definitions)
        # With `frontier_input` a row represents the frontier, and otherwise the previous action.
        parent_column = PARENT if settings.frontier_input else PREVIOUS_PARENT
        ancestors = rows[:, parent_column : parent_column + 2]
        for index, block in enumerate(self.ast_blocks):
            if not settings.norm_first:
                x = (
                    x
                    + depths
                    + positions
                    + encode_positions(steps.positions + index, settings.width)
                )
            x = block(x, steps, definitions, ancestors, masked_memory, cache)
        if self.final_convolution is not None:
            x = self.final_convolution(x, ancestors, steps.packing, cache)
        ast_states = self.ast_norm(x)

        query = self.path(self.path_symbols(rows[:, PATH_START:]).flatten(1))
        x = x.add(query, alpha=0.5) if settings.frontier_input else query.float()
        for block in self.blocks:
            x = block(x, steps, ast_states, masked_memory, cache)
        return self.norm(x)

    def _mask_memory(self, steps: StepBatch, memory: Memory) -> MaskedMemory:
        """With coverage, half of the heads attend only to the words that no step has covered."""
        mask, heads = memory.mask[:, None, None], self.settings.heads
        if self.settings.coverage:
            is_coverage_head = (torch.arange(heads, device=mask.device) < heads // 2)[:, None, None]
            mask = mask & ~(steps.by_text.pad(steps.coverage_mask)[:, None] & is_coverage_head)
        return MaskedMemory(memory, steps.by_text, mask)

    def _add_frontier_features(
        self, previous_actions: Tensor, steps: StepBatch, memory: Memory, tables: ActionTables
    ) -> Tensor:
        """Combine the previous action with the mean of its source words and with the frontier."""
        rows, (step_rows, word_rows) = steps.rows, steps.source_words
        ones = torch.ones(len(step_rows), 1, device=rows.device)
        counts = ones.new_zeros(len(rows), 1).index_add_(0, step_rows, ones).clamp_(min=1)
        sources = memory.states.index_select(0, word_rows).to(previous_actions.dtype)
        sources = torch.zeros_like(previous_actions).index_add_(0, step_rows, sources) / counts
        # The root has no enclosing rule, and gets the last row of the table.
        enclosing_rules = F.embedding(rows[:, ENCLOSING_RULE] % len(tables.inputs), tables.inputs)
        x = self.context(torch.cat([previous_actions, enclosing_rules, sources], 1))
        x = x + self.symbols(rows[:, SYMBOL]) + self.child_index_embedding(rows[:, CHILD_INDEX])
        return x + self.item_index_embedding(rows[:, ITEM_INDEX])

    def compute_log_probs(
        self, states: Tensor, steps: StepBatch, memory: Memory, tables: ActionTables
    ) -> tuple[Tensor, Tensor]:
        """Return log-probabilities [N, A + S] of actions and start words, and True where legal."""
        symbols, word_mask = steps.rows[:, SYMBOL], memory.mask[steps.by_text.sequence_indices]
        word_mask[:, 0] = False
        softmax_mask = legal_mask = torch.cat(
            [symbols[:, None] == self.heads, word_mask & self.is_terminal[symbols, None]], 1
        )
        if not self.settings.grammar_mask:
            softmax_mask = F.pad(word_mask, (len(self.heads), 0), value=True)
        scores = self.pointer(states, steps, tables.inputs[:-2], memory)
        if self.linking:
            scores = self._add_link_scores(scores, states, steps, memory)
        return scores.where(softmax_mask, MASKED_SCORE).log_softmax(1), legal_mask

    def _add_link_scores(
        self, scores: Tensor, states: Tensor, steps: StepBatch, memory: Memory
    ) -> Tensor:
        """The pointer's scores of words weight their links. A fragment sums its rules' scores."""
        assert self.linking is not None
        text_indices = steps.by_text.sequence_indices
        action_scores, word_scores = scores.split([len(self.heads), memory.mask.shape[1]], 1)
        attention = word_scores.where(memory.mask[text_indices], MASKED_SCORE).softmax(1)
        links = WordLinks(*(x[text_indices] for x in memory.links))
        link_scores, descendant_scores = self.linking.score_rules(
            states, attention, steps.coverage_mask, links
        )
        if len(self.fragment_rules):
            bags = self.fragment_rules, self.fragment_offsets
            sums, maxima = (
                F.embedding_bag(bags[0], x.T.contiguous(), bags[1], mode=mode).T
                for x, mode in ((link_scores, "sum"), (descendant_scores, "mean"))
            )
            link_scores, descendant_scores = (
                torch.cat([link_scores, sums], 1),
                torch.cat([descendant_scores, maxima], 1),
            )
        return torch.cat([action_scores + link_scores + descendant_scores, word_scores], 1)

    def forward(self, batch: Batch, tables: ActionTables | None = None) -> DecoderOutput:
        """Teacher forcing. A value's probability is the sum over its rule and all its copies."""
        tables = tables or self.compute_tables()
        memory = self.read_inputs(batch.words, tables)
        states = self.decode_steps(batch.steps, memory, tables)
        choice_log_probs, legal_mask = self.compute_log_probs(states, batch.steps, memory, tables)
        copy_rows, start_words, extra_word_counts, transform_indices = batch.copies.unbind(1)
        text_indices = batch.steps.by_text.sequence_indices[copy_rows]
        with disable_cpu_autocast(states):
            length_log_probs, transform_log_probs = self.pointer.score_copy_extents(
                states.index_select(0, copy_rows), memory, text_indices, start_words
            )
        row_offsets = torch.arange(len(states), device=states.device) * choice_log_probs.shape[1]
        action_indices = row_offsets + batch.targets.clamp(min=0)
        start_indices = row_offsets[copy_rows] + len(self.heads) + start_words
        selected = choice_log_probs.flatten().index_select(
            0, torch.cat([action_indices, start_indices])
        )
        action_log_probs, start_log_probs = selected.split([len(states), len(copy_rows)])
        extent_log_probs = length_log_probs.gather(1, extra_word_counts[:, None])
        extent_log_probs = extent_log_probs + transform_log_probs.gather(
            1, transform_indices[:, None]
        )
        copy_log_probs = start_log_probs + extent_log_probs[:, 0]
        # In double precision, so that a very unlikely step still has a gradient.
        probabilities = action_log_probs.double().exp() * (batch.targets >= 0)
        probabilities = probabilities.index_add(0, copy_rows, copy_log_probs.double().exp())
        log_probs = (probabilities + 1e-300).log().float() * batch.loss_mask
        return DecoderOutput(log_probs, choice_log_probs, legal_mask)

    def compute_loss(
        self,
        batch: Batch,
        seen_action_mask: Tensor | None = None,
        with_reconstruction: bool = True,
        node_vectors: Tensor | None = None,
    ) -> Tensor:
        """Return the mean loss of a step.

        Label smoothing covers the legal words and the legal actions in `seen_action_mask`. Over all
        legal actions, it would let search prefer a short program that training never saw.
        """
        tables = self.compute_tables(node_vectors)
        output = self(batch, tables)
        loss = -output.log_probs.sum()
        if smoothing := self.settings.label_smoothing:
            support = output.legal_mask.float()
            if seen_action_mask is not None:
                support[:, : len(seen_action_mask)] *= seen_action_mask
            weights = batch.loss_mask / support.sum(1).clamp(min=1)
            uniform_loss = -((output.choice_log_probs * support).sum(1) * weights).sum()
            loss = (1 - smoothing) * loss + smoothing * uniform_loss
        if self.reconstruction is not None and with_reconstruction:
            loss = (
                loss - _RECONSTRUCTION_LOSS_WEIGHT * self.score_reconstruction(batch, tables).sum()
            )
        return loss / batch.loss_mask.sum().clamp(min=1)

    def score_reconstruction(self, batch: Batch, tables: ActionTables) -> Tensor:
        """Return [B]: the log-probability of each text, given its derivation."""
        assert self.reconstruction is not None and isinstance(self.reader, TextReader)
        return self.reconstruction(batch, tables.inputs, self.reader.words.weight)

    def get_row_labels(self) -> RowLabels:
        rule_labels = [*self.actions.grammar.labels, "open"]
        symbols = [*self.actions.symbols, ""]
        labels = {
            "fragments.weight": [
                "\n".join(rule_labels[rule] for rule in x) for x in self.vocabulary.fragments
            ],
            "symbols.weight": symbols,
            "path_symbols.weight": symbols,
            "pointer.transforms.weight": [repr(x) for x in self.vocabulary.copy_transforms],
        }
        if self.linking:
            labels["linking.is_seen"] = self.actions.grammar.labels
        if self.settings.definition_gating:
            labels["definitions.symbols.weight"] = self.definitions.labels
        for prefix, module in ("reader", self.reader), ("rules", self.rules):
            labels |= {f"{prefix}.{name}": x for name, x in module.get_row_labels().items()}
        return labels
