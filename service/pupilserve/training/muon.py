"""The Muon optimizer for convolutions, which reaches a lower loss than AdamW in as many steps."""

from collections.abc import Sequence

import torch
from torch import Tensor


class KernelMuon(torch.optim.Muon):
    """Muon accepts only matrices, so it optimizes a 2-D view of each kernel: one row per filter."""

    def __init__(
        self, kernels: Sequence[Tensor], learning_rate: float, weight_decay: float
    ) -> None:
        self._kernels = kernels
        matrices = [_as_matrix(kernel) for kernel in kernels]
        super().__init__(
            matrices, learning_rate, weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for matrix, kernel in zip(self.param_groups[0]["params"], self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        super().step()  # type: ignore[no-untyped-call]


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of the kernel's memory, in either channels-first or channels-last layout."""
    column_count = kernel[0].numel()
    return kernel.detach().as_strided((len(kernel), column_count), (column_count, 1))
