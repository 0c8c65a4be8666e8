import pytest
import torch

from grape_cli.nn.devices import is_out_of_memory


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (torch.OutOfMemoryError("CUDA out of memory"), True),
        (RuntimeError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), True),
        (RuntimeError("DefaultCPUAllocator: not enough memory"), True),
        (RuntimeError("std::bad_alloc"), True),
        (RuntimeError("the tensor's storage is not allocated yet"), False),
        (RuntimeError("unrecognized key in PYTORCH_CUDA_ALLOC_CONF"), False),
        (KeyError("allocation"), False),
    ],
)
def test_is_out_of_memory_accepts_only_allocation_failures(error, expected):
    assert is_out_of_memory(error) == expected


def test_is_out_of_memory_accepts_the_cpu_allocators_error():
    # Larger than any address space, so it fails without using memory.
    with pytest.raises(RuntimeError) as error_info:
        torch.empty(2**62, dtype=torch.uint8)
    assert is_out_of_memory(error_info.value)
