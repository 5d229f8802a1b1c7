"""Point localisation on a grid, where each cell predicts a logit and its own estimate."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Grid(nn.Module):
    """The cells of a network's output, flattened in row-major order."""

    centres_px: Tensor

    def __init__(self, height_px: int, width_px: int, stride_px: int) -> None:
        super().__init__()
        self.stride_px = stride_px
        self.shape = (height_px // stride_px, width_px // stride_px)
        rows, columns = torch.meshgrid(*map(torch.arange, self.shape), indexing="ij")
        cells = torch.stack([columns.flatten(), rows.flatten()])
        self.register_buffer("centres_px", (cells + 0.5) * stride_px - 0.5, persistent=False)

    def compute_peak_weights(self, logits: Tensor) -> Tensor:
        """The softmax [N, cells] in the 3x3 neighbourhood of the maximum, and zero elsewhere."""
        is_maximum = (logits == logits.amax(1, keepdim=True)).float()
        is_neighbour = functional.max_pool2d(is_maximum.view(-1, 1, *self.shape), 3, 1, 1)
        return logits.softmax(1) * is_neighbour.flatten(1)

    def compute_bilinear_weights(self, points_px: Tensor) -> Tensor:
        """The weights [N, cells] of the four cells around each of `points_px` [N, 2]."""
        clamped_px = points_px.clamp(self.centres_px[:, 0], self.centres_px[:, -1])
        distances = (clamped_px[:, :, None] - self.centres_px).abs() / self.stride_px
        return (1 - distances).clamp(min=0).prod(1)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean [N, K] of `values` [N, K, cells], with `weights` [N, cells]."""
    weights = weights / weights.sum(1, keepdim=True)
    return (values @ weights.unsqueeze(2)).squeeze(2)
