"""The per-layer state of incremental decoding."""

from torch import Tensor, nn


class DecoderCache:
    """Each layer's keys, inputs or recurrent state from previous steps, one slot per hypothesis."""

    def __init__(self, slot_count: int) -> None:
        self.slot_count, self.step = slot_count, 0
        self.histories: dict[nn.Module, Tensor] = {}
        self.states: dict[nn.Module, Tensor] = {}

    def extend_history(self, layer: nn.Module, x: Tensor) -> Tensor:
        """Append a step [N, 1, D] to the history of `layer`, and return the history [N, T, D]."""
        history, step = self.histories.get(layer), self.step
        if history is None or step == history.shape[1]:
            # Rows that are never written take no memory on a CPU.
            resized = x.new_empty(self.slot_count, max(32, 2 * step), x.shape[2])
            if history is not None:
                resized[: len(x), :step] = history[: len(x)]
            history = self.histories[layer] = resized
        history[: len(x), step : step + 1] = x
        return history[: len(x), : step + 1]

    def get_state(self, layer: nn.Module, x: Tensor, *shape: int) -> Tensor:
        """Return a writable view of the recurrent state of `layer` for each row of `x`."""
        if layer not in self.states:
            self.states[layer] = x.new_zeros(self.slot_count, *shape)
        return self.states[layer][: len(x)]

    def copy_slots(self, sources: Tensor, targets: Tensor) -> None:
        for x in *self.states.values(), *(x[:, : self.step + 1] for x in self.histories.values()):
            x.index_copy_(0, targets, x.index_select(0, sources))
