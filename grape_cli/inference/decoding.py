"""Incremental decoding: one step for all hypotheses at once, by each member of an ensemble."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from grape_cli.features.featurizer import EncodedInput
from grape_cli.inference.beam import Hypothesis
from grape_cli.nn.attention import MASKED_SCORE
from grape_cli.nn.batch import StepBatch
from grape_cli.nn.decoder_cache import DecoderCache
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.packing import Packing, to_device
from grape_cli.nn.treegen import ActionTables


class IncrementalDecoder:
    """Hypotheses are rows, grouped by text. Each keeps its slot in the caches, and is copied only
    if it branches or fills a gap."""

    def __init__(
        self,
        network: Ensemble,
        tables: Sequence[ActionTables],
        inputs: Sequence[EncodedInput],
        beam_width: int,
    ) -> None:
        self.members, self.tables, self.device = network.members, tables, network.device
        input_batch = network.primary.collate_inputs(inputs)
        self.memories = [
            member.read_inputs(input_batch, x)
            for member, x in zip(self.members, tables, strict=True)
        ]
        self.caches = [DecoderCache(len(inputs) * beam_width) for _ in self.members]
        self.step_index = 0
        lengths = np.array([len(rows) for rows in inputs])
        # For each text, its first packed word.
        self.text_offsets = lengths.cumsum() - lengths
        # For each row: its slot in the caches, and True at each word that it has used.
        self.slots = np.arange(len(inputs))
        self.coverage_mask = np.zeros((len(inputs), lengths.max()), bool)

    def select_texts(self, text_indices: list[int]) -> None:
        """Drop the other texts, which must have no rows."""
        self.text_offsets = self.text_offsets[text_indices]
        for memory in self.memories:
            memory.select_texts(to_device(np.array(text_indices), self.device))

    def score_steps(self, hypotheses: Sequence[Hypothesis], row_counts: np.ndarray) -> Tensor:
        """Return log-probabilities [N, A + S] of the legal next steps. `row_counts` is by text."""
        row_count, device = len(hypotheses), self.device
        step_rows = np.fromiter(chain.from_iterable(x.step_row for x in hypotheses), np.int64)
        pairs = [(row, word) for row, x in enumerate(hypotheses) for word in x.source_words]
        sources = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
        self.coverage_mask[sources[0], sources[1]] = True
        sources[1] += self.text_offsets.repeat(row_counts)[sources[0]]
        self.steps = steps = StepBatch(
            to_device(step_rows.reshape(row_count, -1), device),
            torch.full((row_count,), self.step_index, device=device),
            Packing.from_slots(self.slots, device),
            Packing.from_lengths(row_counts, device),
            to_device(sources, device),
            to_device(self.coverage_mask, device),
        )
        self.states, self.log_probs = [], []
        for member, memory, tables, cache in zip(
            self.members, self.memories, self.tables, self.caches, strict=True
        ):
            cache.step = self.step_index
            self.states.append(member.decode_steps(steps, memory, tables, cache))
            log_probs, legal_mask = member.compute_log_probs(self.states[-1], steps, memory, tables)
            self.log_probs.append(log_probs)
        return _average_probabilities(self.log_probs).where(legal_mask, MASKED_SCORE)

    def score_copies(self, rows: Tensor, start_words: Tensor) -> Tensor:
        """Return log-probabilities [M, lengths * transforms] of the copies from `start_words`."""
        text_indices, joint_log_probs = self.steps.by_text.sequence_indices[rows], []
        for member, memory, states, log_probs in zip(
            self.members, self.memories, self.states, self.log_probs, strict=True
        ):
            lengths, transforms = member.pointer.score_copy_extents(
                states[rows], memory, text_indices, start_words
            )
            starts = log_probs[rows, len(member.heads) + start_words]
            joint = starts[:, None, None] + lengths[:, :, None] + transforms[:, None]
            joint_log_probs.append(joint.flatten(1))
        return _average_probabilities(joint_log_probs)

    def advance(self, parent_rows: list[int]) -> None:
        """Move on to new rows, each of which continues one of `parent_rows`."""
        self.coverage_mask, parent_slots = self.coverage_mask[parent_rows], self.slots[parent_rows]
        keeps_slot = np.zeros(len(parent_slots), bool)
        keeps_slot[np.unique(parent_slots, return_index=True)[1]] = True
        keeps_slot &= parent_slots < len(parent_slots)
        is_free = np.ones(len(parent_slots), bool)
        is_free[parent_slots[keeps_slot]] = False
        self.slots = parent_slots.copy()
        self.slots[~keeps_slot] = np.flatnonzero(is_free)
        if not keeps_slot.all():
            moves = [to_device(x[~keeps_slot], self.device) for x in (parent_slots, self.slots)]
            for cache in self.caches:
                cache.copy_slots(*moves)
        self.step_index += 1


def _average_probabilities(log_probs: list[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(log_probs).logsumexp(0) - math.log(len(log_probs))
