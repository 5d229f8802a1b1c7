"""The interface between a network and the training loop."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from pupilserve.training.muon import KernelMuon

Batch = dict[str, Tensor]

_WEIGHT_DECAY = 0.03


class Network(nn.Module, ABC):
    """`input_shape` omits the batch axis, and -1 is a dynamic size."""

    input_shape: tuple[int, ...]
    input_type: Literal["uint8", "float32"] = "uint8"
    learning_rate = 4e-3

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor: ...

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        """Muon for the kernels of hidden convolutions, and AdamW for all other parameters."""
        kernels = [
            layer.weight
            for layer in self.modules()
            if type(layer) is nn.Conv2d and layer.out_channels > 1
        ]
        others = [weight for weight in self.parameters() if id(weight) not in map(id, kernels)]
        adam = torch.optim.AdamW(
            others, learning_rate, (0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
        )
        return [adam, KernelMuon(kernels, learning_rate, _WEIGHT_DECAY)] if kernels else [adam]
