"""VCF: a V-net segments the pupil, and CF regresses its position and size on a grid of cells."""

import math

import torch
from torch import Tensor

from pupilserve.training.networks.base import Batch, Network
from pupilserve.training.networks.grid import Grid
from pupilserve.training.networks.losses import compute_binary_loss


class VCF(Network):
    """Maps grey images [N, H, W] to an `EyeOutput` each. Subclasses define the layers."""

    def __init__(self, input_shape: tuple[int, int], mask_stride_px: int) -> None:
        super().__init__()
        self.input_shape, self.mask_grid = input_shape, Grid(*input_shape, mask_stride_px)

    def _compute_mask_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return compute_binary_loss(logits.flatten(1), self._render_target_mask(batch)).mean()

    def _render_target_mask(self, batch: Batch) -> Tensor:
        """Each mask pixel's coverage by the unoccluded ellipse. NaN if the label is not exact."""
        x, y, log_radius, ellipticity_cos, ellipticity_sin = batch["ellipse"][:, :, None].unbind(1)
        dx, dy = self.mask_grid.centres_px[0] - x, self.mask_grid.centres_px[1] - y
        angle_rad = torch.atan2(ellipticity_sin, ellipticity_cos) / 2
        elongation = (torch.hypot(ellipticity_cos, ellipticity_sin) / 2).exp()
        major_offset = (dx * angle_rad.cos() + dy * angle_rad.sin()) / elongation
        minor_offset = (dy * angle_rad.cos() - dx * angle_rad.sin()) * elongation
        signed_distance_px = log_radius.exp() - torch.hypot(major_offset, minor_offset)
        mask = (signed_distance_px / self.mask_grid.stride_px + 0.5).clamp(0, 1)
        is_exact = (batch["has_pupil"] == 1) & (batch["tolerance"][:, 1] == 0)
        mask = torch.where(is_exact[:, None], mask, math.nan)
        return torch.where(batch["has_pupil"][:, None] == 0, 0, mask)
