"""Muon for the layers' weight matrices, and AdamW for all other parameters."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from grape_cli.configs.settings import Settings
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.grape import Grape
from grape_cli.nn.pretrained import PretrainedReader

_MOMENTUM = 0.95
# Muon's update gets this root mean square, that of AdamW's, so that one learning rate serves both.
_UPDATE_RMS = 0.16
# Embedding tables have entries near 1, several times a matrix's, and need a higher rate than Muon.
_TABLE_RATE_SCALE = 3.0
# The coefficients of Muon's quintic Newton-Schulz iteration.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_ITERATIONS = 3


class AdamState(NamedTuple):
    """Runs store these tensors under the fields' names."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


class Optimizer:
    """`torch.optim.Muon` updates one matrix at a time, always in bfloat16. With many small matrices
    on a CPU, stacking those of one shape is several times faster."""

    def __init__(self, network: Ensemble, settings: Settings) -> None:
        self.parameters = [p for p in network.parameters() if p.numel() and p.requires_grad]
        reader = network.primary.reader
        encoder_parameters = (
            list(reader.encoder.parameters()) if isinstance(reader, PretrainedReader) else []
        )
        encoder_set: set[Tensor] = set(encoder_parameters)
        # Every rule's vector depends on these, so at the full rate they destabilize the decoder.
        grape_set: set[Tensor] = {
            parameter
            for layer in network.modules()
            if isinstance(layer, Grape)
            for parameter in layer.get_shared_parameters()
        }
        matrices: list[Tensor] = [
            parameter
            for layer in network.modules()
            if isinstance(layer, nn.Linear | nn.LSTM)
            for parameter in layer.parameters()
            if parameter.ndim == 2 and parameter not in encoder_set
        ]
        grape_decay = settings.grape_weight_decay
        grape_decay = settings.weight_decay if grape_decay is None else grape_decay
        # Decay is proportional to each matrix's own learning rate, under either optimizer.
        self.decay_groups = [
            ([p for p in matrices if p not in grape_set], settings.weight_decay),
            ([p for p in matrices if p in grape_set], grape_decay * settings.grape_rate),
        ]

        muon_matrices = matrices if settings.optimizer == "muon" else []
        self.whitening_interval = settings.whitening_interval
        self.stacks: dict[str, list[Tensor]] = {}
        for matrix in muon_matrices:
            self.stacks.setdefault("x".join(map(str, matrix.shape)), []).append(matrix)
        self.muon_state = {
            f"{name}.{shape}": stack[0].new_zeros(len(stack), *size)
            for shape, stack in self.stacks.items()
            for name, size in (("momentum", stack[0].shape), ("whiten", [min(stack[0].shape)] * 2))
        }
        self.update_norms = {
            shape: stack[0].new_tensor(
                [[[settings.grape_rate if p in grape_set else 1]] for p in stack]
            )
            * (_UPDATE_RMS * stack[0].numel() ** 0.5)
            for shape, stack in self.stacks.items()
        }

        # AdamW's state is stored by parameter index, so this order is part of the run format.
        slow_set = grape_set if settings.grape_rate != 1 else set()
        adam_set = set[Tensor](self.parameters) - set(muon_matrices) - encoder_set
        main_scale = _TABLE_RATE_SCALE if muon_matrices else 1.0
        groups = [([p for p in self.parameters if p in adam_set and p not in slow_set], main_scale)]
        if encoder_parameters and settings.encoder_rate:
            groups.append((encoder_parameters, settings.encoder_rate / settings.learning_rate))
        if slow_set:
            slow_parameters = [p for p in self.parameters if p in adam_set and p in slow_set]
            groups.append((slow_parameters, settings.grape_rate))
        self.adam_groups = groups
        self.adam_betas = (0.9, 0.98) if muon_matrices else (0.9, 0.999)
        self.adam_state: dict[Tensor, AdamState] = {
            p: AdamState(p.new_zeros(()), torch.zeros_like(p), torch.zeros_like(p))
            for parameters, _ in groups
            for p in parameters
        }

    @torch.no_grad()
    def apply_gradients(self, step_index: int, learning_rate: float) -> None:
        """Update the parameters and clear their gradients."""
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for matrices, decay in self.decay_groups:
            if matrices and decay:
                torch._foreach_mul_(matrices, 1 - learning_rate * decay)
        for parameters, scale in self.adam_groups:
            self._apply_adam([p for p in parameters if p.grad is not None], learning_rate * scale)
        for shape, stack in self.stacks.items():
            update = self._compute_muon_update(shape, step_index)
            torch._foreach_add_(stack, update.unbind(), alpha=-learning_rate)
        for parameter in self.parameters:
            parameter.grad = None

    def _apply_adam(self, parameters: list[Tensor], learning_rate: float) -> None:
        """The class `torch.optim.Adam` would import the compiler, which takes over a second."""
        states, (beta1, beta2) = [self.adam_state[p] for p in parameters], self.adam_betas
        adam(
            parameters,
            [p.grad for p in parameters if p.grad is not None],
            [x.exp_avg for x in states],
            [x.exp_avg_sq for x in states],
            [],
            [x.step for x in states],
            fused=True,
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )

    def _compute_muon_update(self, shape: str, step_index: int) -> Tensor:
        stack, whitening = self.stacks[shape], self.muon_state[f"whiten.{shape}"]
        gradients = torch.stack([p.new_zeros(p.shape) if p.grad is None else p.grad for p in stack])
        momentum = self.muon_state[f"momentum.{shape}"].lerp_(gradients, 1 - _MOMENTUM)
        update = gradients.lerp_(momentum, _MOMENTUM)
        is_tall = update.shape[1] > update.shape[2]
        if step_index % self.whitening_interval == 0:
            gram = update.mT @ update if is_tall else update @ update.mT
            whitening.copy_(_compute_inverse_sqrt(gram))
        update = update @ whitening if is_tall else whitening @ update
        update *= self.update_norms[shape] / (
            torch.linalg.matrix_norm(update, keepdim=True) + 1e-20
        )
        return update

    def get_state(self) -> dict[str, Tensor]:
        return self.muon_state | {
            f"adam.{index}.{key}": tensor
            for index, state in enumerate(self.adam_state.values())
            for key, tensor in state._asdict().items()
        }

    def set_state(self, tensors: Mapping[str, Tensor]) -> None:
        """A run may store no Adam state for a parameter that has had no gradient."""
        for name, tensor in self.get_state().items():
            if name in tensors or name in self.muon_state:
                tensor.copy_(tensors[name])


def _compute_inverse_sqrt(gram: Tensor) -> Tensor:
    """Approximate G^(-1/2), up to scale, for a stack of G = X Xᵀ. Times X, it is Muon's update."""
    gram = gram / (gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-30)
    gram = gram / (1.02 * torch.linalg.matrix_norm(gram, keepdim=True) + 1e-30)
    factors: list[Tensor] = []
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C))
        factors[-1].diagonal(dim1=1, dim2=2).add_(_A)
    return reduce(torch.bmm, factors)
