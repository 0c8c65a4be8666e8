"""Batches of encoded examples, as the network's input tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from grape_cli.features.featurizer import ALIGNED_WORD, ANCESTOR_COLUMNS, EncodedExample
from grape_cli.nn.packing import Packing, pad_to_bucket, to_device

PADDING_TARGET = -2


@dataclass(frozen=True)
class InputBatch:
    # [N, columns]: the concatenated `EncodedInput` rows.
    rows: Tensor
    packing: Packing
    # [N, E]: each word's vector from a frozen encoder.
    word_vectors: Tensor | None = field(default=None, kw_only=True)

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray], device: torch.device) -> "InputBatch":
        rows = to_device(pad_to_bucket(np.concatenate(arrays, dtype=np.int64)), device)
        lengths = np.array([len(array) for array in arrays])
        return cls(rows, Packing.from_lengths(lengths, device, is_bucketed=True))


@dataclass(frozen=True)
class StepBatch:
    # [N, columns], as in `EncodedExample.steps`. Except in search, ancestors are packed rows.
    rows: Tensor
    positions: Tensor
    # The rows grouped by derivation, and by the text that they attend to. In search, a derivation
    # has one row and a text has several derivations; in training, the two are the same.
    packing: Packing
    by_text: Packing
    # [2, M]: a step, and a packed word that the previous step was copied from or aligned with.
    source_words: Tensor
    # [N, S]: True at the source words of all previous steps.
    coverage_mask: Tensor


@dataclass(frozen=True)
class Batch:
    words: InputBatch
    steps: StepBatch
    targets: Tensor
    # [M, 4], as in `EncodedExample.copies` but without aligned words. The step is a packed row.
    copies: Tensor
    # [N]: False for padding, and for a value that has no rule and no copy.
    loss_mask: Tensor

    def build_copy_mask(self) -> Tensor:
        """Return [B, T, S]: True where a word is in a span that a step's value is copied from."""
        step_rows, starts, extra_word_counts, _ = self.copies.unbind(1)
        positions = torch.arange(self.words.packing.mask.shape[1], device=starts.device)
        ends = starts + extra_word_counts
        is_in_span = (positions >= starts[:, None]) & (positions <= ends[:, None])
        counts = torch.zeros(len(self.targets), len(positions), device=starts.device)
        counts.index_add_(0, step_rows, is_in_span.float())
        return (self.steps.packing.pad(counts) > 0) & self.steps.packing.mask[..., None]

    @classmethod
    def from_examples(cls, examples: Sequence[EncodedExample], words: InputBatch) -> "Batch":
        device = words.rows.device
        lengths = np.array([len(example.steps) for example in examples])
        step_offsets = np.cumsum(lengths) - lengths
        word_offsets = np.cumsum([0, *(len(example.words) for example in examples)])
        rows = np.concatenate([example.steps for example in examples], dtype=np.int64)
        rows[:, ANCESTOR_COLUMNS] += np.repeat(step_offsets, lengths)[:, None]

        copies = np.concatenate([example.copies for example in examples], dtype=np.int64)
        example_indices = np.repeat(np.arange(len(examples)), [len(x.copies) for x in examples])
        has_next_step = copies[:, 0] + 1 < lengths[example_indices]
        copies[:, 0] += step_offsets[example_indices]
        source_words = np.stack([copies[:, 0] + 1, copies[:, 1] + word_offsets[example_indices]])
        source_words = source_words[:, has_next_step]
        use_counts = np.zeros((len(rows), words.packing.mask.shape[1]), np.int32)
        use_counts[source_words[0], copies[has_next_step, 1]] = 1
        use_counts = use_counts.cumsum(0, out=use_counts)
        coverage_mask = use_counts > use_counts[np.repeat(step_offsets, lengths)]
        packing = Packing.from_lengths(lengths, device, is_bucketed=True)
        steps = StepBatch(
            rows=to_device(pad_to_bucket(rows), device),
            positions=packing.positions,
            packing=packing,
            by_text=packing,
            source_words=to_device(source_words, device),
            coverage_mask=to_device(pad_to_bucket(coverage_mask), device),
        )

        targets = np.concatenate([example.targets for example in examples], dtype=np.int64)
        targets = pad_to_bucket(targets, PADDING_TARGET)
        copies = copies[copies[:, 3] != ALIGNED_WORD]
        loss_mask = targets >= 0
        loss_mask[copies[:, 0]] = True
        return cls(words, steps, *(to_device(x, device) for x in (targets, copies, loss_mask)))
