"""Searching many inputs in several processes, since torch's threads do not speed up Python."""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, chain

import torch

from grape_cli.core.parallel import count_workers, map_in_workers

# A smaller shard saves less than a fork costs.
_MIN_SHARD_SIZE = 32
# The workers together search at most this many inputs at once, which bounds their memory.
_BLOCK_SIZE = 512


def map_shards[R](
    function: Callable[[Sequence[int]], list[R]], sizes: Sequence[int], device: torch.device
) -> list[R]:
    """Return a result for each index of `sizes`. `function` maps indices to their results.

    A process takes the place of each of torch's threads, and a shard has inputs of similar size.
    """
    worker_count = min(count_workers(), torch.get_num_threads(), len(sizes) // _MIN_SHARD_SIZE)
    if worker_count < 2 or not _can_fork(device):
        return function(range(len(sizes)))
    *order, smallest_index = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    # The workers inherit what the first search builds, such as the parser.
    results = {smallest_index: function([smallest_index])[0]}
    shards = [
        block[offset::worker_count]
        for block in batched(order, _BLOCK_SIZE)
        for offset in range(min(worker_count, len(block)))
    ]
    # The parent's thread pool does not exist in a forked process.
    shard_results = map_in_workers(
        function, shards, worker_count, initializer=partial(torch.set_num_threads, 1)
    )
    results.update(zip(chain(*shards), chain(*shard_results), strict=True))
    return [results[index] for index in range(len(sizes))]


def _can_fork(device: torch.device) -> bool:
    """CUDA and macOS's BLAS fail after a fork, and a server's other threads may hold locks."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return device.type == "cpu" and sys.platform == "linux" and is_main_thread
