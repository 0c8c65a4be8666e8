"""A parallel map over forked processes, which needs no setup in the calling script."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

# A map runs in the calling process for this long before it starts workers.
MAX_SERIAL_SECONDS = 0.4
MAX_WORKERS = 16

# The function that the pool applies. Set only in worker processes.
_worker_function: Callable
# If a worker cannot be started or is killed, the calling process does the remaining work.
_POOL_ERRORS = (OSError, BrokenExecutor, NotImplementedError)
# Enough to keep the workers busy while one of them has a slow item.
_PENDING_ITEMS_PER_WORKER = 8


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to `items` in order. Workers take what remains after `MAX_SERIAL_SECONDS`.

    Workers are forked, so they inherit whatever the first calls built, only results are pickled,
    and the caller's script needs no `__main__` guard.
    """
    results = list(_map_until_deadline(function, iter(items)))
    remaining_indices = range(len(results), len(items))
    worker_count = min(count_workers(), len(remaining_indices) // 4)
    return results + map_in_workers(
        lambda index: function(items[index]), remaining_indices, worker_count
    )


def map_in_workers[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    worker_count: int,
    initializer: Callable[[], object] = lambda: None,
) -> list[R]:
    """Apply `function` to `items`, which are pickled, in workers that first call `initializer`."""
    if worker_count > 1:
        with suppress(*_POOL_ERRORS), _open_pool(function, worker_count, initializer) as pool:
            chunk_size = min(256, 1 + len(items) // (64 * worker_count))
            return list(pool.map(_process_item, items, chunksize=chunk_size))
    return list(map(function, items))


def parallel_imap[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `parallel_map`, for a stream: only a few items for each core are in memory at once."""
    items = iter(items)
    yield from _map_until_deadline(function, items)
    pending_items = deque(islice(items, 2))
    if (worker_count := count_workers()) > 1 and len(pending_items) > 1:
        with suppress(*_POOL_ERRORS), _open_pool(function, worker_count) as pool:
            futures = deque(pool.submit(_process_item, item) for item in pending_items)
            while futures:
                for item in islice(items, _PENDING_ITEMS_PER_WORKER * worker_count - len(futures)):
                    pending_items.append(item)
                    futures.append(pool.submit(_process_item, item))
                yield futures.popleft().result()
                pending_items.popleft()
    yield from map(function, chain(pending_items, items))


def _map_until_deadline[T, R](function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """The first call, which may build a parser, does not count towards `MAX_SERIAL_SECONDS`."""
    yield from map(function, islice(items, 1))
    deadline = time.monotonic() + MAX_SERIAL_SECONDS
    while time.monotonic() < deadline and (batch := list(islice(items, 1))):
        yield function(batch[0])


@contextmanager
def _open_pool(
    function: Callable, worker_count: int, initializer: Callable[[], object] = lambda: None
) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(worker_count, context, _initialize_worker, (function, initializer))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            pool.submit(int)  # The first submission forks every worker.
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_chunks[T, R](function: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to consecutive slices, for results that are cheaper to pickle together."""
    chunk_size = min(1 + len(items) // 64, 500)
    return parallel_map(
        lambda start: function(items[start : start + chunk_size]), range(0, len(items), chunk_size)
    )


def count_workers() -> int:
    if sys.platform == "win32" or multiprocessing.current_process().daemon:
        return 1  # neither can fork
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(core_count, MAX_WORKERS)


def _initialize_worker(function: Callable, initializer: Callable[[], object]) -> None:
    global _worker_function
    _worker_function = function
    # A signal to the process group ends a worker at once, and the calling process reports it.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    initializer()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _process_item(item: Any) -> Any:
    return _worker_function(item)
