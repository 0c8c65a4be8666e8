"""Deterministic samples, for statistics that need not read all of a large corpus."""

from collections.abc import Sequence


def sample_by_stride[T](items: Sequence[T], size_limit: int) -> Sequence[T]:
    """Return evenly spaced items: all of them if there are fewer than `size_limit`."""
    return items[:: 1 + len(items) // size_limit]
