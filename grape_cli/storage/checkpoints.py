"""Tensor files with checksums: the best checkpoint, and the state that resuming needs."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from grape_cli.core.files import write_atomic
from grape_cli.storage.checksums import encode_document, report_corruption, verify_document
from grape_cli.storage.schema import RUN_FORMAT_VERSION, check_version
from grape_cli.storage.tensor_names import get_stored_name


def get_weights(network: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """Return an ensemble's tensors under their stored names."""
    return {prefix + get_stored_name(name): x for name, x in network.state_dict().items()}


def set_weights(network: nn.Module, tensors: Mapping[str, Tensor], prefix: str = "") -> None:
    attribute_paths = {prefix + get_stored_name(name): name for name in network.state_dict()}
    network.load_state_dict(
        {attribute_paths[name]: x for name, x in tensors.items() if name.startswith(prefix)}
    )


def serialize_tensors(tensors: Mapping[str, Tensor], header: Any = None) -> bytes:
    # Copy, because on CUDA an LSTM's weights share one storage, which safetensors refuses.
    copies = {name: x.detach().to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    metadata = {
        "format_version": RUN_FORMAT_VERSION,
        "checksum": _compute_data_checksum(copies),
        "layout_checksum": _compute_layout_checksum(copies),
        "header": header,
    }
    return safetensors.torch.save(copies, {"grape": encode_document(metadata)})


def save_tensors(path: Path, tensors: Mapping[str, Tensor], header: Any = None) -> None:
    write_atomic(path, serialize_tensors(tensors, header))


@contextmanager
def read_tensors(path: Path) -> Iterator[tuple[dict[str, Tensor], Any]]:
    """Yield a file's verified tensors and header, and report errors in the block as corruption."""
    error_types = safetensors.SafetensorError, OSError, RuntimeError
    with report_corruption(path, *error_types, alternative=" or belongs to another run"):
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            metadata = verify_document(json.loads(file.metadata()["grape"]))
        check_version(path, metadata.get("format_version", 1), RUN_FORMAT_VERSION)
        layout_checksum = _compute_layout_checksum(tensors)
        if (
            metadata["checksum"] != _compute_data_checksum(tensors)
            or metadata.get("layout_checksum", layout_checksum) != layout_checksum
        ):
            raise ValueError("its checksum does not match")
        yield tensors, metadata["header"]


def _compute_data_checksum(tensors: Mapping[str, Tensor]) -> int:
    return reduce(lambda crc, name: zlib.crc32(tensors[name].numpy().data, crc), sorted(tensors), 0)


def _compute_layout_checksum(tensors: Mapping[str, Tensor]) -> int:
    layout = sorted((name, str(x.dtype), *x.shape) for name, x in tensors.items())
    return zlib.crc32(json.dumps(layout).encode())
