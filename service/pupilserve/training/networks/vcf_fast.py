"""VCF's `fast` preset, which the bundled models use."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pupilserve.inference.tasks import EyeOutput
from pupilserve.training.networks.base import Batch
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
from pupilserve.training.networks.vcf import VCF

_CELL_PX = 16
_MASK_STRIDE_PX = 4


class FastVCF(VCF):
    """CF reads the V-net's last features, and each cell predicts a complete `EyeOutput`."""

    origins: Tensor
    scales: Tensor

    def __init__(
        self,
        input_shape: tuple[int, int],
        widths: tuple[int, int, int],
        depth: int,
        ellipse_weight: float,
    ) -> None:
        """`widths` are the channel counts at strides 4, 8 and 16; `depth` is that of the last."""
        super().__init__(input_shape, _MASK_STRIDE_PX)
        self._ellipse_weight = ellipse_weight
        fine, medium, deep = widths
        self.stem = create_conv(1, fine, 6, _MASK_STRIDE_PX)
        self.down_middle = nn.Sequential(create_conv(fine, medium, 3, 2), Residual(medium))
        self.down_deep = nn.Sequential(create_conv(medium, deep, 3, 2), Residual(deep, depth))
        self.up_middle, self.mix_middle = create_conv(deep, medium, 1), create_conv(medium, medium)
        self.up_fine, self.mask_head = create_conv(medium, fine, 1), Head(fine, 1)
        self.cf_down = nn.Sequential(
            create_conv(fine, medium, 3, 2), create_conv(medium, deep, 3, 2)
        )
        self.cf_head = nn.Sequential(
            create_conv(deep, deep), Head(deep, 1 + len(EyeOutput._fields))
        )

        self.grid = Grid(*input_shape, _CELL_PX)
        origins = torch.zeros(len(EyeOutput._fields), self.grid.centres_px.shape[1])
        origins[:2], origins[2] = self.grid.centres_px, math.log(10)
        scales = torch.tensor(EyeOutput(4, 4, 0.25, 0.25, 0.25, 2, 2, 0.5, 0.5, 1))[:, None]
        self.register_buffer("origins", origins, persistent=False)
        self.register_buffer("scales", scales, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        _, logits, cells = self._predict_cells(images)
        return compute_weighted_mean(cells, self.grid.compute_peak_weights(logits))

    def _predict_cells(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The V-net's last features, each cell's logit, and each cell's `EyeOutput`."""
        fine = self.stem(normalise_images(images))
        medium = self.down_middle(fine)
        deep = self.down_deep(medium)
        medium = self.mix_middle(medium + upsample_features(self.up_middle(deep)))
        fine = fine + upsample_features(self.up_fine(medium))
        cells = self.cf_head(self.cf_down(fine) + deep).flatten(2)
        return fine, cells[:, 0], cells[:, 1:] * self.scales + self.origins

    def compute_loss(self, batch: Batch) -> Tensor:
        features, logits, cells = self._predict_cells(batch["input"])
        with torch.autocast(logits.device.type, enabled=False):
            output = compute_weighted_mean(cells, self.grid.compute_peak_weights(logits))
            centre = batch["ellipse"][:, :2]
            cell_weights = self.grid.compute_bilinear_weights(centre.nan_to_num())
            heatmap_loss = functional.cross_entropy(logits, cell_weights, reduction="none")
            # The ellipse loss applies to the cells around the centre, and to their served mean.
            cell_loss = (self._compute_ellipse_loss(cells, batch) * cell_weights).sum(1)
            output_loss = self._compute_ellipse_loss(output[:, :, None], batch)[:, 0]
            ellipse_loss = compute_masked_mean(cell_loss + output_loss, batch["has_pupil"] == 1)
            return (
                compute_masked_mean(heatmap_loss, centre[:, 0].isfinite())
                + self._ellipse_weight * ellipse_loss
                + self._compute_state_loss(output, batch)
                + 2 * self._compute_mask_loss(self.mask_head(features), batch)
            )

    def _compute_ellipse_loss(self, cells: Tensor, batch: Batch) -> Tensor:
        """The loss [N, cells] on the error of `cells` [N, K, cells] above the label's tolerance."""
        ellipse, tolerance = batch["ellipse"][:, :, None], batch["tolerance"][:, :, None]
        residuals = (cells[:, :5] - ellipse.nan_to_num()) * ellipse.isfinite()
        centre_error_px = (compute_norm(residuals[:, :2]) - tolerance[:, 0]).relu()
        size_error_px = 14 * (residuals[:, 2].abs() - tolerance[:, 1]).relu()
        shape_error_px = 5 * (compute_norm(residuals[:, 3:]) - tolerance[:, 1]).relu()
        # The logarithm is a robust loss: outliers do not dominate the sub-pixel errors.
        return sum(
            (torch.log1p(error_px / 0.7) for error_px in (size_error_px, shape_error_px)),
            torch.log1p(centre_error_px / 0.7),
        )

    def _compute_state_loss(self, output: Tensor, batch: Batch) -> Tensor:
        pupil_logit, eye_logit, openness, visible_fraction, log_error_px = output[:, 5:].unbind(1)
        pupil_loss = compute_binary_loss(pupil_logit, batch["has_pupil"])
        # A noisy label is weighted by the probability that the network assigns to it.
        pupil_loss = pupil_loss * torch.where(
            batch["is_label_noisy"] > 0, (-pupil_loss.detach()).exp(), 1
        )
        error_px = compute_norm(output[:, :2].detach() - batch["ellipse"][:, :2].nan_to_num())
        uncertainty_loss = (log_error_px - (error_px + 0.05).log()).square()
        loss = 3 * pupil_loss.mean() + 3 * compute_binary_loss(eye_logit, batch["has_eye"]).mean()
        for prediction, label in (
            (openness, batch["openness"]),
            (visible_fraction, batch["visible_fraction"]),
        ):
            errors = (prediction - label.nan_to_num()).abs()
            loss = loss + 2 * compute_masked_mean(errors, label.isfinite())
        return loss + 0.15 * compute_masked_mean(uncertainty_loss, batch["has_pupil"] == 1)
