"""The interface of `nn.Embedding`, for a table that a network computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.nn.computed_weight import ComputedWeight

# These are None, and so absent from `state_dict`, until they are needed.
_OPTIONAL_TENSORS = ("offsets", "output_scale")


@dataclass
class _TableCache:
    """What has been computed from the parameter values that `fingerprint` identifies."""

    fingerprint: list | None = None
    # A copy of `weight` as it was computed, which reveals later edits of `weight`.
    table: Tensor | None = None
    differentiable_table: Tensor | None = None

    def __reduce__(self) -> Any:
        return _TableCache, ()


class _SharedPass(torch.autograd.Function):
    """One pass for all uses of the table. It keeps its graph, so several losses can share it."""

    @staticmethod
    def forward(ctx: Any, layer: "ComputedEmbedding", *parameters: Tensor) -> Tensor:
        with torch.enable_grad():
            ctx.table = layer.compute_table_without_autocast()
        ctx.cache, ctx.parameters = layer._cache, parameters[1:]
        return ctx.table.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        ctx.cache.differentiable_table = None
        options = {"retain_graph": True, "create_graph": torch.is_grad_enabled()}
        return (
            None,
            None,
            *torch.autograd.grad(
                ctx.table, ctx.parameters, gradients, allow_unused=True, **options
            ),
        )


class ComputedEmbedding(nn.Embedding):
    """The table is `output_scale * compute_vectors() + offsets`.

    `offsets` takes up whatever is assigned to `weight`, including rows beyond the network's.
    """

    offsets: nn.Parameter | None
    output_scale: Tensor | None

    def __init__(self, row_count: int, width: int, padding_idx: int | None = None) -> None:
        # `nn.Embedding` is the base class because `resize_token_embeddings` requires it.
        nn.Module.__init__(self)
        if padding_idx is not None and not -row_count <= padding_idx < row_count:
            raise ValueError(f"padding_idx is {padding_idx}, but there are {row_count} rows")
        self.num_embeddings, self.embedding_dim = row_count, width
        self.padding_idx = None if padding_idx is None else padding_idx % row_count
        self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse = None, 2, False, False
        self.register_parameter("offsets", None)
        self.register_buffer("output_scale", None)
        # Whether the scale is the initial one, which a host model may replace with its own.
        self.has_default_scale = True
        # Whether this layer replaced a table in a `transformers` model, and that table's factor.
        self.is_hosted, self.embed_scale = False, 1.0
        self._cache = _TableCache()

    def compute_vectors(self) -> Tensor:
        raise NotImplementedError

    def compute_table(self) -> Tensor:
        """Run the network, and return the table [R, D]."""
        table = self._compute_scaled_vectors(self.num_embeddings)
        return table if self.offsets is None else table + self.offsets

    def compute_table_without_autocast(self) -> Tensor:
        """Like a plain table, this has the parameters' dtype under any autocast."""
        device_type = self._get_reference_tensor().device.type
        with torch.autocast("cpu" if device_type == "meta" else device_type, enabled=False):
            return self.compute_table()

    def forward(self, ids: Tensor | None = None) -> Tensor:
        """Return the vectors of `ids`, like `nn.Embedding`, or by default all vectors [R, D]."""
        if ids is None:
            is_shared = self._has_weight() or not self._is_trainable()
            return self.get_table().clone() if is_shared else self.compute_table()
        vectors = F.embedding(ids, self.get_table(), self.padding_idx)
        return vectors if self.embed_scale == 1 else vectors * self.embed_scale

    @property
    def weight(self) -> ComputedWeight:  # type: ignore[override]
        """The table as a parameter: always current, differentiable, and assignable."""
        weight = self.__dict__.get("_weight")
        if weight is None or not torch.compiler.is_compiling():
            weight = self._allocate_weight()
            weight.set_trainable(self._is_trainable())
        return weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif not any(x.is_meta for x in self.parameters()) and value is not self.weight:
            self.set_vectors(value)

    def get_table(self, is_differentiable: bool = True) -> Tensor:
        """Return the table [R, D]. The network runs only if its parameters have changed.

        Without a gradient, the result is the storage of `weight`, and has no dropout.
        """
        if vars(self).get("_is_replica"):
            return self.compute_table()
        if torch.compiler.is_compiling() or self._get_reference_tensor().is_meta:
            # The compiler merges repeated passes itself.
            return self.compute_table_without_autocast()
        needs_gradient = is_differentiable and torch.is_grad_enabled() and self._is_trainable()
        if needs_gradient and not self._has_weight():
            return self.compute_table()
        weight, cache = self._allocate_weight(), self._validate_cache()
        if needs_gradient:
            if cache.differentiable_table is None:
                # `weight` is an input so that DistributedDataParallel does not wait for it.
                parameters = [x for x in self.parameters() if x.requires_grad]
                cache.differentiable_table = _SharedPass.apply(self, weight, *parameters)
            return cache.differentiable_table
        if cache.table is None:
            with self._evaluate():
                cache.table = self.compute_table_without_autocast().clone()
                weight.set_storage(cache.table.clone())
        return weight.get_storage()

    def set_vectors(self, vectors: Tensor) -> None:
        """Make the table equal to `vectors` [N, D], from where training continues. N may change."""
        if vectors.ndim != 2 or vectors.shape[1] != self.embedding_dim:
            raise ValueError(
                f"vectors has shape {tuple(vectors.shape)}, but width is {self.embedding_dim}"
            )
        with self._evaluate():
            outputs = self._compute_scaled_vectors(len(vectors))
            self._set_optional_tensor("offsets", vectors.to(outputs) - outputs)
        self.has_default_scale = False

    def rescale(self, std: float) -> None:
        """Scale the table, so that the standard deviation of its entries is `std`."""
        if not 0 < std < float("inf"):
            raise ValueError(f"std must be positive and finite, not {std}")
        self._apply_weight_edits()
        with self._evaluate():
            factor = std / self.compute_table().std()
            scale = 1 if self.output_scale is None else self.output_scale
            self._set_optional_tensor("output_scale", factor * scale)
            if self.offsets is not None:
                self.offsets.mul_(factor)
        self.has_default_scale = False

    def adapt_to_host(self, replaced_table: nn.Embedding) -> None:
        """Prepare to stand in for `replaced_table`, in a model and in that model's checkpoints."""
        self.is_hosted = True
        self.embed_scale = float(getattr(replaced_table, "embed_scale", 1))
        weight = replaced_table.weight.detach()
        if self.has_default_scale and not weight.is_meta and (std := float(weight.std())) > 0:
            self.rescale(std)
        if self.output_scale is None:
            self.output_scale = self._get_reference_tensor().new_ones(())
        if self.offsets is None:
            # After `output_scale`, the host's learning rate would hardly move an individual row.
            self._set_optional_tensor("offsets", torch.zeros_like(self.weight.detach()))
        if not weight.is_meta:
            self.to(weight.device, weight.dtype)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"

    def _get_reference_tensor(self) -> Tensor:
        """Return a parameter, for its device and dtype."""
        return next(self.parameters())

    def _has_weight(self) -> bool:
        """Return whether `weight` has been read, so that other modules may hold it."""
        return "_weight" in self.__dict__

    def _apply_weight_edits(self) -> None:
        if self._has_weight():
            self._validate_cache()

    def _replicate_for_data_parallel(self) -> Any:
        if self._has_weight():
            raise RuntimeError(
                "nn.DataParallel would copy weight without its gradient to the network. "
                "Use DistributedDataParallel, for example through torchrun."
            )
        return super()._replicate_for_data_parallel()

    def _is_trainable(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    def _compute_scaled_vectors(self, row_count: int) -> Tensor:
        vectors = self.compute_vectors()
        if self.output_scale is not None:
            vectors = vectors * self.output_scale
        if len(vectors) != row_count:
            vectors = F.pad(vectors, (0, 0, 0, row_count - len(vectors)))
        if self.padding_idx is not None:
            is_padding = torch.arange(row_count, device=vectors.device) == self.padding_idx
            vectors = vectors.masked_fill(is_padding[:, None], 0)
        return vectors

    @contextmanager
    def _evaluate(self) -> Iterator[None]:
        """Disable dropout and gradients. The tensors created can still be used in training."""
        was_training = self.training
        try:
            self.eval()
            with torch.inference_mode(False), torch.no_grad():
                yield
        finally:
            self.train(was_training)

    def _allocate_weight(self) -> ComputedWeight:
        """Return `weight` with the table's shape, dtype and device, but maybe not its values."""
        weight, reference = self.__dict__.get("_weight"), self._get_reference_tensor()
        shape = self.num_embeddings, self.embedding_dim
        layout = shape, reference.dtype, reference.device
        if weight is None or (weight.shape, weight.dtype, weight.device) != layout:
            self._validate_cache().table = None
            with torch.inference_mode(False):
                storage = reference.new_zeros(shape)
                if weight is None or weight.is_meta != reference.is_meta:
                    # In `__dict__`, so that it is not one of this layer's parameters.
                    weight = self.__dict__["_weight"] = ComputedWeight(storage)
                    weight.owner = self
                weight.set_storage(storage)
        return weight

    def _validate_cache(self) -> _TableCache:
        """Drop what was computed from other parameter values, and apply any edit of `weight`."""
        cache, fingerprint = self._cache, self._compute_fingerprint()
        if cache.fingerprint != fingerprint:
            self._cache = _TableCache(fingerprint)
        elif cache.table is not None:
            storage = self.__dict__["_weight"].get_storage()
            if not torch.equal(storage, cache.table.to(storage)):
                self.set_vectors(storage)
                self._cache = _TableCache(self._compute_fingerprint(), storage.clone())
        return self._cache

    def _compute_fingerprint(self) -> list:
        """Version counters alone miss updates through `.data` and by fused optimizers."""
        tensors = [*self.parameters(), *([] if self.output_scale is None else [self.output_scale])]
        if tensors[0].is_meta:
            return []
        with torch.no_grad():
            sums = torch.stack([x.sum(dtype=torch.float32) for x in tensors]).tolist()
        states = [(id(x), x.is_inference() or x._version, x.requires_grad) for x in tensors]
        return [sums, states, tensors[0].dtype, tensors[0].device]

    def _set_optional_tensor(self, name: str, values: Tensor) -> None:
        """A parameter of the same shape keeps its identity, which an optimizer may hold."""
        if (tensor := getattr(self, name)) is not None and tensor.shape == values.shape:
            tensor.data, tensor.grad = values, None
        elif name == "offsets":
            self.offsets = nn.Parameter(values, self._is_trainable())
        else:
            setattr(self, name, values)
        if name == "offsets":
            self.num_embeddings = len(values)
        self._cache = _TableCache()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """A host model's state also has `weight`, so that a plain table can load it."""
        self._apply_weight_edits()
        if not (self.is_hosted and (prefix := kwargs.get("prefix"))):
            return super().state_dict(*args, **kwargs)
        table, state = self.get_table(False), super().state_dict(*args, **kwargs)
        # `transformers` refuses to save shared tensors under names that it does not know to be
        # tied, as an encoder's and a decoder's references to this layer would be.
        if not kwargs.get("keep_vars"):
            state |= {key: x.clone() for key, x in state.items() if key.startswith(prefix)}
        state[prefix + "weight"] = table
        return state

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        table = state_dict.pop(prefix + "weight", None)
        network_names = [name for name, _ in self.named_parameters() if name != "offsets"]
        has_network = all(prefix + name in state_dict for name in network_names)
        for name in _OPTIONAL_TENSORS:
            if (values := state_dict.get(prefix + name)) is not None:
                self._set_optional_tensor(name, values.to(self._get_reference_tensor(), copy=True))
            elif has_network and (tensor := getattr(self, name)) is not None:
                # The state of a layer without this tensor implies its neutral value.
                state_dict[prefix + name] = torch.full_like(tensor, name == "output_scale")
        if has_network:
            self.has_default_scale = False
        elif table is not None:
            self.set_vectors(table)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _adapt_replacement(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """`set_input_embeddings` is a plain assignment, which only this hook can observe."""
    if isinstance(child, ComputedEmbedding):
        previous = getattr(parent, name, None)
        is_host = any(x.__module__.startswith("transformers.") for x in type(parent).__mro__)
        if is_host and isinstance(previous, nn.Embedding) and previous is not child:
            child.adapt_to_host(previous)


nn.modules.module.register_module_module_registration_hook(_adapt_replacement)
