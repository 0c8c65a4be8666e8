"""The processes that train one model together. They exchange tensors only, never pickles."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

from grape_cli.core.errors import GrapeError
from grape_cli.nn.devices import choose_device

# Nonzero ranks block in a collective while rank 0 preprocesses, validates or evaluates.
_COLLECTIVE_TIMEOUT = timedelta(hours=12)
_STORE_FILE = "grape-store"


class ProcessGroup:
    """A single process."""

    rank, size = 0, 1

    def __init__(self, device: str = "auto") -> None:
        self.device = choose_device(device)

    def average_tensor(self, tensor: Tensor) -> Tensor:
        return tensor

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        pass

    def synchronize_state(self, elapsed_seconds: float, signal_number: int) -> tuple[float, int]:
        """Return rank 0's `elapsed_seconds` and the maximum `signal_number` (0 if none)."""
        return elapsed_seconds, signal_number

    @contextmanager
    def broadcast_job(self, serialize_job: Callable[[], list[bytes]]) -> Iterator[None]:
        """On rank 0: send the other ranks a job, which they run together with this block."""
        yield


class DistributedProcessGroup(ProcessGroup):
    def __init__(
        self, device: str, rank: int, size: int, local_rank: int, store_directory: Path | None
    ) -> None:
        """With `store_directory`, all ranks are on this machine; else torchrun's store is used."""
        super().__init__(device)
        self.rank, self.size, self.workers_are_idle = rank, size, True
        backend = "gloo"
        if self.device.type == "cuda":
            if self.device.index is not None:
                raise GrapeError("each of several processes takes its own GPU: use --device cuda")
            self.device = choose_device(f"cuda:{local_rank}")
            torch.cuda.set_device(self.device)
            backend = "cpu:gloo,cuda:nccl"
        store = None
        if store_directory:
            # Gloo and NCCL would otherwise listen on the address of the host name.
            loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
            store = dist.FileStore(str(store_directory / _STORE_FILE), size)
        dist.init_process_group(
            backend, timeout=_COLLECTIVE_TIMEOUT, world_size=size, rank=rank, store=store
        )

    def average_tensor(self, tensor: Tensor) -> Tensor:
        tensor = tensor / self.size
        dist.all_reduce(tensor)
        return tensor

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """A parameter that no rank used keeps no gradient, so that the optimizer skips it."""
        use_counts = torch.tensor([int(parameter.grad is not None) for parameter in parameters])
        dist.all_reduce(use_counts)
        used = [p for p, count in zip(parameters, use_counts.tolist(), strict=True) if count]
        gradients = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in used]
        averages = self.average_tensor(torch.cat(gradients)).split([p.numel() for p in used])
        for parameter, average in zip(used, averages, strict=True):
            parameter.grad = average.view_as(parameter)

    def synchronize_state(self, elapsed_seconds: float, signal_number: int) -> tuple[float, int]:
        state = torch.tensor(
            [0 if self.rank else elapsed_seconds, signal_number], dtype=torch.float64
        )
        dist.all_reduce(state, dist.ReduceOp.MAX)
        return state[0].item(), int(state[1])

    @contextmanager
    def broadcast_job(self, serialize_job: Callable[[], list[bytes]]) -> Iterator[None]:
        for message in *serialize_job(), b"":
            self.broadcast_bytes(message)
        self.workers_are_idle = False
        yield
        self.workers_are_idle = True

    def receive_jobs(self) -> Iterator[list[bytes]]:
        """An empty message ends a job, and an empty job ends the worker."""
        while job := list(iter(self.broadcast_bytes, b"")):
            yield job

    def broadcast_bytes(self, message: bytes = b"") -> bytes:
        """Return rank 0's `message` on every rank."""
        length = torch.tensor(len(message))
        dist.broadcast(length, 0)
        buffer = bytearray(int(length)) if self.rank else bytearray(message)
        if buffer:
            dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)


@contextmanager
def join_process_group(device: str, process_count: int = 1) -> Iterator[ProcessGroup]:
    """Join torchrun's processes, or start `process_count - 1` workers on this machine."""
    is_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    if is_torchrun and process_count > 1:
        raise GrapeError("torchrun starts the processes itself, so leave out --processes")
    with ExitStack() as stack:
        if is_torchrun:
            rank, size, local_rank = (
                int(os.environ[x]) for x in ("RANK", "WORLD_SIZE", "LOCAL_RANK")
            )
            group = DistributedProcessGroup(
                device, rank, size, local_rank, _find_torchrun_directory()
            )
        elif process_count > 1:
            store_directory = stack.enter_context(_start_workers(device, process_count))
            group = DistributedProcessGroup(device, 0, process_count, 0, store_directory)
        else:
            yield ProcessGroup(device)
            return
        with close_process_group(group):
            yield group


@contextmanager
def close_process_group(group: DistributedProcessGroup) -> Iterator[None]:
    """Report a lost connection in the block, and afterwards release the workers and the group."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error).lower():
            raise
        group.workers_are_idle = False
        raise GrapeError(
            "lost contact with another training process. Start them all again with --resume."
        ) from None
    finally:
        if group.workers_are_idle and not group.rank:
            with suppress(RuntimeError):
                group.broadcast_bytes()
        dist.destroy_process_group()


def _find_torchrun_directory() -> Path | None:
    """Return the directory that torchrun gives all ranks of this attempt, if there is one host."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    is_single_host = os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"]
    if not is_single_host:
        return None
    if not error_file:
        raise GrapeError("torchrun has no log directory. Use grape's --processes instead.")
    return Path(error_file).parents[1]


@contextmanager
def _start_workers(device: str, process_count: int) -> Iterator[Path]:
    """Start ranks 1 and up, and yield the private directory of their store once all are ready."""
    selected_device = choose_device(device)
    if selected_device.type == "cuda":
        choose_device(f"cuda:{process_count - 1}")
    thread_count = max(1, torch.get_num_threads() // process_count)
    torch.set_num_threads(thread_count)
    environment = os.environ | {
        "OMP_NUM_THREADS": str(thread_count),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory() as store_directory, ExitStack() as stack:
        workers = []
        for rank in range(1, process_count):
            arguments = map(str, (selected_device.type, rank, process_count, store_directory))
            # In a session of its own, a worker gets no Ctrl-C: rank 0 passes signals on.
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "grape_cli.training.worker", *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers.append(worker)
        # A worker that died before joining would block rank 0 until the collective timeout.
        while not all(
            Path(store_directory, str(rank)).exists() for rank in range(1, process_count)
        ):
            if any(worker.poll() is not None for worker in workers):
                raise GrapeError("a training process failed to start")
            time.sleep(0.05)
        yield Path(store_directory)
