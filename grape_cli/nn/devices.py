"""Device selection, numeric precision and out-of-memory detection."""

import re
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from grape_cli.core.errors import GrapeError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device_type, colon, index = name.partition(":")
    if name != "cpu" and (device_type != "cuda" or (colon and not index.isdecimal())):
        raise GrapeError(f"unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise GrapeError(f"device {name!r} is not available on this machine. Use --device cpu.")
    return torch.device(name)


def should_use_bfloat16(device: torch.device, precision: str) -> bool:
    """With "auto", only if the hardware supports bfloat16 natively: emulation is slower."""
    if precision != "auto":
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def disable_cpu_autocast(x: Tensor) -> AbstractContextManager:
    """For matrix products of varying shape, a CPU's bfloat16 kernels are slower than float32."""
    is_enabled = x.is_cpu and torch.is_autocast_enabled("cpu")
    return torch.autocast("cpu", enabled=False) if is_enabled else nullcontext()


def upcast_on_cpu(x: Tensor) -> Tensor:
    """Convert an operand of a product under `disable_cpu_autocast`."""
    return x.float() if x.is_cpu else x


# The allocation failures that torch raises as a plain RuntimeError.
_OUT_OF_MEMORY_MESSAGE = re.compile(
    r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc|_STATUS_ALLOC_FAILED"
    r"|CUDA error: out of memory"
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(
        _OUT_OF_MEMORY_MESSAGE.search(str(error))
    )


def seed_device(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` would also seed every other device type, which is slow."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
