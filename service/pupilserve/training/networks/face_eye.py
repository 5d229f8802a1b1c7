"""The eye state network: the pupil, openness and presence of an eye in a crop from a face."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pupilserve.training.networks.base import Batch, Network
from pupilserve.training.networks.grid import Grid, compute_weighted_mean
from pupilserve.training.networks.layers import (
    Head,
    Residual,
    create_conv,
    normalise_images,
    upsample_features,
)
from pupilserve.training.networks.losses import (
    compute_binary_loss,
    compute_masked_mean,
    compute_norm,
)
from pupilserve.vision.layout import (
    CLOSED_OPENNESS,
    EYE_CROP_HEIGHT_PX,
    EYE_CROP_WIDTH_PX,
    LOGITS_PER_OPENNESS,
)

_CLOSED_POSITION_WEIGHT = 0.25  # a closed eye has no visible pupil, so its label is approximate


class FaceEyeNet(Network):
    """Maps grey crops [N, 32, 40] to [N, (x, y, openness, eye_logit, log_error_px)]."""

    input_shape = (EYE_CROP_HEIGHT_PX, EYE_CROP_WIDTH_PX)

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(create_conv(1, 16, 4, 2), create_conv(16, 32, 3, 2), Residual(32))
        self.deep = nn.Sequential(create_conv(32, 64, 3, 2), Residual(64, 2))
        self.narrow, self.up = create_conv(64, 32, 1), create_conv(32, 32)
        self.place_head, self.eye_head = Head(32, 5), Head(64, 2)
        self.grid = Grid(*self.input_shape, 4)

    def _predict_cells(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's logit, each cell's pupil position, and the network's output."""
        fine = self.fine(normalise_images(images))
        deep = self.deep(fine)
        cells = self.place_head(self.up(fine + upsample_features(self.narrow(deep)))).flatten(2)
        pooled = self.eye_head(deep.mean((2, 3), keepdim=True)).flatten(1)
        with torch.autocast(images.device.type, enabled=False):
            logits, points = cells[:, 0] * 2, cells[:, 1:3] * 2 + self.grid.centres_px
            peak = compute_weighted_mean(
                torch.cat([points, cells[:, 3:]], 1), self.grid.compute_peak_weights(logits)
            )
            openness = peak[:, 2:3] / 4 + pooled[:, :1] / 2 + 0.5
            output = torch.cat([peak[:, :2], openness, pooled[:, 1:] * 4, peak[:, 3:]], 1)
        return logits, points, output

    def forward(self, images: Tensor) -> Tensor:
        return self._predict_cells(images)[2]

    def compute_loss(self, batch: Batch) -> Tensor:
        logits, points, output = self._predict_cells(batch["input"])
        with torch.autocast(logits.device.type, enabled=False):
            pupils, is_closed = batch["pupil"].nan_to_num(), batch["is_closed"]
            sample_weights = batch["pupil"][:, 0].isfinite() * torch.where(
                is_closed == 1, _CLOSED_POSITION_WEIGHT, 1
            )
            cell_weights = self.grid.compute_bilinear_weights(pupils)
            cell_loss = (compute_norm(points - pupils[:, :, None]) * cell_weights).sum(1)
            error_px = compute_norm(output[:, :2] - pupils)
            heatmap_loss = functional.cross_entropy(logits, cell_weights, reduction="none")
            position_loss = heatmap_loss + cell_loss + 3 * error_px.log1p()
            uncertainty_loss = (output[:, 4] - (error_px.detach() + 0.2).log()).square()
            openness, target_openness = output[:, 2], batch["openness"]
            residuals = openness - target_openness.nan_to_num()
            # For a closed eye, a negative openness is not penalised.
            openness_loss = torch.where(target_openness == 0, residuals.relu(), residuals.abs())
            closed_logit = (CLOSED_OPENNESS - openness) * LOGITS_PER_OPENNESS
            return (
                compute_masked_mean(position_loss + 0.2 * uncertainty_loss, sample_weights)
                + 6 * compute_masked_mean(openness_loss, target_openness.isfinite())
                + 2 * compute_binary_loss(closed_logit, is_closed).mean()
                + 2 * compute_binary_loss(output[:, 3], batch["has_eye"]).mean()
            )
