"""Reducing the fixed cost of a decoder step, which is most of the time that a single text takes."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.nn.layers import Dropout, Residual


def inline_sublayers(network: nn.Module) -> None:
    """Shadow the submodules of each residual block by plain functions on the same parameters.

    That skips `nn.Module`'s attribute lookup and hooks. The blocks then apply no dropout, so
    `network` is no longer fit for training.
    """
    for block in network.modules():
        for module in block.modules() if isinstance(block, Residual) else ():
            for name, child in module.named_children():
                if type(child) is nn.Linear:
                    vars(module)[name] = partial(F.linear, weight=child.weight, bias=child.bias)
                elif type(child) is nn.LayerNorm:
                    vars(module)[name] = partial(
                        torch.layer_norm,
                        normalized_shape=child.normalized_shape,
                        weight=child.weight,
                        bias=child.bias,
                        eps=child.eps,
                    )
                elif module is block:
                    vars(module)[name] = _add if type(child) is Dropout else child.forward


def _add(x: Tensor, residual: Tensor) -> Tensor:
    return residual + x
