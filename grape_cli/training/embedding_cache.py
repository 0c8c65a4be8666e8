"""Running Grape's graph network only once in every `grape_interval` steps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from grape_cli.nn.grape import Grape, Lookup
from grape_cli.training.distributed import ProcessGroup


class EmbeddingCache:
    """The network's cost depends on the grammar, not the batch, and its output changes slowly.

    The steps in between add the network's last residual to the input vectors, which keep training.
    The residual's gradients accumulate, and are backpropagated when the network next runs.
    """

    def __init__(self, layers: Sequence[Lookup], interval: int, group: ProcessGroup) -> None:
        self.layers = [layer for layer in layers if isinstance(layer, Grape) and interval > 1]
        self.interval, self.group = interval, group
        self.cached_residuals = [torch.zeros_like(layer.ids.weight) for layer in self.layers]
        self.accumulated_gradients = [torch.zeros_like(x) for x in self.cached_residuals]

    def get_vectors(self, member_index: int, step_index: int) -> Tensor | None:
        """Return a member's node vectors [R, D], or None if its layer is not cached."""
        if not self.layers:
            return None
        layer, cached_residual = self.layers[member_index], self.cached_residuals[member_index]
        accumulated_gradient = self.accumulated_gradients[member_index]

        def store_gradient(gradient: Tensor) -> None:
            accumulated_gradient.add_(gradient)

        def release_gradient(gradient: Tensor) -> Tensor:
            total = gradient + accumulated_gradient
            accumulated_gradient.zero_()
            return total

        inputs = layer.compute_inputs()
        if step_index % self.interval == 0:
            residual = layer.run_graph_network() - inputs
            cached_residual.copy_(residual.detach())
            residual.register_hook(release_gradient)
        else:
            residual = cached_residual.detach().requires_grad_()
            residual.register_hook(store_gradient)
        return layer.add_stem_vectors(inputs + residual)

    def finish_step(self, step_index: int) -> None:
        """Call after a step's last backward pass."""
        is_refreshed = step_index % self.interval == 0
        for tensor in self.cached_residuals if is_refreshed else self.accumulated_gradients:
            tensor.copy_(self.group.average_tensor(tensor))
        # Zero gradients keep the optimizer's momentum moving the unused parameters.
        for layer in self.layers:
            for parameter in layer.parameters():
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)

    def get_state(self) -> dict[str, Tensor]:
        """Return the live tensors under their stored names."""
        tensors = [*self.cached_residuals, *self.accumulated_gradients]
        return {f"reuse.{index}": tensor for index, tensor in enumerate(tensors)}
