"""Packed sequences: concatenated, so that position-wise layers do no work on padding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy to a GPU goes through pinned memory, so that it never blocks the host."""
    x = torch.from_numpy(array)
    return (x.pin_memory() if device.type == "cuda" else x).to(device, non_blocking=True)


def pad_to_bucket(rows: np.ndarray, value: int = 0) -> np.ndarray:
    """Pad `rows` to one of eight sizes between consecutive powers of two.

    A CPU compiles a bfloat16 kernel for each new shape, which takes longer than running it.
    """
    granularity = max(16, 2 ** (len(rows).bit_length() - 4))
    padding = np.full((-len(rows) % granularity, *rows.shape[1:]), value, rows.dtype)
    return np.concatenate([rows, padding])


@dataclass(frozen=True)
class Packing:
    """Converts between the packed layout [N, D] and the padded layout [B, L, D].

    In both, padding holds copies of the first row, which are never read.
    """

    # [N]: each row's sequence, its position in it, and its index in the flattened padded layout.
    sequence_indices: Tensor
    positions: Tensor
    padded_indices: Tensor
    # [N]: the permutation of rows that reverses each sequence.
    reversed_rows: Tensor
    # [B, L]: each element's packed row, and True where it is not padding.
    packed_rows: Tensor
    mask: Tensor
    # Whether the two layouts hold the same rows in the same order.
    is_identity: bool

    @classmethod
    def from_lengths(
        cls, lengths: np.ndarray, device: torch.device, is_bucketed: bool = False
    ) -> "Packing":
        mask = np.arange(lengths.max()) < lengths[:, None]
        sequences, positions = np.nonzero(mask)
        packed_rows = np.zeros(mask.shape, np.int64)
        packed_rows[mask] = np.arange(len(sequences))
        reversed_rows = np.cumsum(lengths)[sequences] - 1 - positions
        arrays = [sequences, positions, sequences * mask.shape[1] + positions, reversed_rows]
        arrays = [pad_to_bucket(x) if is_bucketed else np.ascontiguousarray(x) for x in arrays]
        is_identity = len(sequences) == len(arrays[0]) == mask.size
        fields: list[Any] = [
            *(to_device(x, device) for x in (*arrays, packed_rows, mask)),
            is_identity,
        ]
        return cls(*fields)

    @classmethod
    def from_slots(cls, slots: np.ndarray, device: torch.device) -> "Packing":
        """Pack sequences of one row each, whose indices in the padded layout are `slots`."""
        indices, rows = to_device(slots, device), to_device(slots.argsort(), device)[:, None]
        positions, mask = torch.zeros_like(indices), torch.ones_like(rows, dtype=torch.bool)
        is_identity = bool((slots[1:] > slots[:-1]).all())
        return cls(indices, positions, indices, rows[indices, 0], rows, mask, is_identity)

    def pad(self, x: Tensor) -> Tensor:
        x = x if self.is_identity else x.index_select(0, self.packed_rows.view(-1))
        return x.view(*self.mask.shape, -1)

    def unpad(self, x: Tensor) -> Tensor:
        x = x.reshape(self.mask.numel(), -1)
        return x if self.is_identity else x.index_select(0, self.padded_indices)
