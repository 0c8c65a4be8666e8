"""Grouping examples into batches of similar length."""

from collections.abc import Iterable
from typing import Literal

import numpy as np


def split_batches(
    order: Iterable[int], sizes: np.ndarray, max_batch_size: int, max_tokens: int
) -> list[list[int]]:
    """Split `order` into consecutive batches. `max_tokens` counts words, steps and padding."""
    batches: list[list[int]] = []
    max_length, lengths = 0, sizes.tolist()
    for index in order:
        max_length = max(max_length, lengths[index])
        if (
            not batches
            or len(batches[-1]) == max_batch_size
            or max_length * (len(batches[-1]) + 1) > max_tokens
        ):
            batches.append([])
            max_length = lengths[index]
        batches[-1].append(index)
    return batches


def build_epoch_batches(
    lengths: np.ndarray,
    max_batch_size: int,
    max_tokens: int,
    length_noise: float,
    bucket_by: Literal["total", "longest"],
    rng: np.random.Generator,
) -> list[list[int]]:
    """Return shuffled batches, bucketed by noisy length: exact lengths give correlated examples.

    `lengths` is [items, sequences], and each sequence is padded separately. "longest" pads less
    than "total": its key is the sequence that is longest relative to its column, and its noise has
    no outliers.
    """
    if bucket_by == "total":
        keys = np.log(lengths.sum(1)) + rng.normal(0, length_noise, len(lengths))
    else:
        keys = (np.log(lengths) - np.log(lengths).mean(0)).max(1)
        keys += rng.uniform(-1, 1, len(lengths)) * length_noise * 3**0.5
    order = np.argsort(keys, kind="stable")
    batches = split_batches(order.tolist(), lengths.sum(1), max_batch_size, max_tokens)
    return [batches[index] for index in rng.permutation(len(batches))]
