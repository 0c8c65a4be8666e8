"""Encoded examples in a few flat arrays, which are compact and fast to serialize."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grape_cli.features.featurizer import EncodedExample


@dataclass(frozen=True)
class EncodedExamples(Sequence[EncodedExample]):
    # Each field of `EncodedExample`, concatenated over the examples.
    words: np.ndarray
    steps: np.ndarray
    targets: np.ndarray
    copies: np.ndarray
    # [len + 1, 4]: each example's first row in each field.
    offsets: np.ndarray

    @classmethod
    def from_examples(cls, examples: Sequence[EncodedExample]) -> "EncodedExamples":
        offsets = np.cumsum([[0] * 4, *([*map(len, example)] for example in examples)], 0)
        fields = [_narrow_dtype(np.concatenate(field)) for field in zip(*examples, strict=True)]
        words, steps, targets, copies = fields or [np.zeros(0, np.int16)] * 4
        return cls(words, steps, targets, copies, offsets)

    @classmethod
    def concatenate(cls, chunks: Sequence["EncodedExamples"]) -> "EncodedExamples":
        if not (chunks := [chunk for chunk in chunks if len(chunk)]):
            return cls.from_examples([])
        fields = {
            name: np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in EncodedExample._fields
        }
        lengths = np.concatenate([np.zeros((1, 4), np.int64), *(chunk.lengths for chunk in chunks)])
        return cls(**fields, offsets=lengths.cumsum(0))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets, axis=0)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        index = range(len(self))[index]
        words, steps, targets, copies = map(slice, *self.offsets[index : index + 2].tolist())
        return EncodedExample(
            self.words[words], self.steps[steps], self.targets[targets], self.copies[copies]
        )


def _narrow_dtype(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int16) if array.max(initial=0) < 2**15 else array
