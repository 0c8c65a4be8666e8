"""One or more TreeGen networks that train in parallel and whose probabilities search averages."""

from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import nn

from grape_cli.nn.treegen import TreeGen


class Ensemble(nn.Module):
    def __init__(self, members: Iterable[TreeGen]) -> None:
        super().__init__()
        self.members = cast(Sequence[TreeGen], nn.ModuleList(members))
        self.settings = self.primary.settings

    @property
    def primary(self) -> TreeGen:
        """The member that collates batches and whose vectors are exported."""
        return self.members[0]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
