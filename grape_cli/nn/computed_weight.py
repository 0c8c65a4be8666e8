"""A parameter that stands for the output of a network, so that another module can be tied to it."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

# The methods that need neither the values nor their gradient.
_METADATA_METHODS = {
    *("size", "dim", "numel", "nelement", "stride", "element_size", "__len__", "__hash__"),
    *("is_floating_point", "is_complex", "_has_compatible_shallow_copy_type"),
    *("data_ptr", "untyped_storage", "register_hook", "register_post_accumulate_grad_hook"),
}
_VALUE_PROPERTIES = {"data", "T", "mT", "H", "mH"}


class WeightOwner(Protocol):
    def get_table(self, is_differentiable: bool = True) -> Tensor: ...

    def set_vectors(self, vectors: Tensor) -> None: ...

    def requires_grad_(self, requires_grad: bool = True) -> Any: ...


class ComputedWeight(nn.Parameter):
    """Every operation on it reads `owner.get_table()`, and backpropagates into `owner`.

    Tying assigns one module's `weight` to another, which accepts only a leaf `nn.Parameter`. A
    plain leaf would go stale after an update, and keep its gradient from the network.
    """

    owner: WeightOwner
    # Keeps `transformers` from overwriting the table when it initializes a tied output layer.
    _is_hf_initialized = True

    @classmethod
    def __torch_function__(
        cls, func: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        is_property = name in ("__get__", "__set__")
        attribute = func.__self__.__name__ if is_property else name  # type: ignore[attr-defined]
        if name == "__get__" and attribute == "grad":
            # DistributedDataParallel stores zeros here, which an optimizer must not apply.
            return None
        if name == "__set__" and attribute == "data":
            weight, values = args
            if values.shape != weight.shape:
                weight.owner.set_vectors(values)
            weight.owner.get_table(is_differentiable=False)
        elif name != "__get__" and attribute in ("requires_grad", "requires_grad_"):
            args[0].owner.requires_grad_(*args[1:], **kwargs)
        elif attribute in _VALUE_PROPERTIES if is_property else name not in _METADATA_METHODS:
            is_differentiable = attribute not in ("data", "detach")
            args, kwargs = tree_map_only(
                ComputedWeight, lambda x: x.owner.get_table(is_differentiable), (args, kwargs)
            )
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    def get_storage(self) -> Tensor:
        """Return the stored values as a plain tensor, without updating them."""
        with torch._C.DisableTorchFunctionSubclass():
            return self.data

    def set_storage(self, values: Tensor) -> None:
        with torch._C.DisableTorchFunctionSubclass():
            self.data = values

    def set_trainable(self, is_trainable: bool) -> None:
        """Set `requires_grad` without propagating it to `owner`."""
        with torch._C.DisableTorchFunctionSubclass():
            self.requires_grad = is_trainable

    def __reduce_ex__(self, protocol: Any) -> Any:
        return ComputedWeight, (self.get_storage(), self.requires_grad), {"owner": self.owner}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)

    def __deepcopy__(self, memo: dict) -> Self:
        weight = memo[id(self)] = type(self)(self.get_storage().clone(), self.requires_grad)
        weight.owner = copy.deepcopy(self.owner, memo)
        return weight
