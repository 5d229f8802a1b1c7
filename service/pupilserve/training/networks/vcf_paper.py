"""VCF's `paper` preset and its ablations."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pupilserve.training.networks.base import Batch
from pupilserve.training.networks.layers import create_conv
from pupilserve.training.networks.losses import compute_masked_mean
from pupilserve.training.networks.vcf import VCF

_HEIGHT_PX, _WIDTH_PX = 240, 320
_ROW_COUNT, _COLUMN_COUNT = 7, 10
_CELL_COUNT = _ROW_COUNT * _COLUMN_COUNT
_MAX_RADIUS_PX = 64
_VNET_WIDTHS = (16, 32, 64, 128)
_CF_WIDTHS = (256, 128, 64)
_RESPONSIBLE_CELL_WEIGHT, _OTHER_CELL_WEIGHT = 5, 0.5


def _create_large_conv(width: int, in_channels: int | None = None) -> nn.Sequential:
    """A 10x10 convolution that preserves the size. At stride 1, a transposed one is equivalent."""
    convolution = create_conv(in_channels or width, width, 10, padding=4)
    return nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), convolution)


class VNet(nn.Module):
    """Seven encoder layers and eight decoder layers, to the logits of a full-resolution mask."""

    def __init__(self) -> None:
        super().__init__()
        width_pairs = list(pairwise(_VNET_WIDTHS))
        self.first = _create_large_conv(_VNET_WIDTHS[0], in_channels=1)
        self.bottom = _create_large_conv(_VNET_WIDTHS[-1])
        self.down = nn.ModuleList(
            nn.Sequential(create_conv(narrow, wide, 2, 2, 0), _create_large_conv(wide))
            for narrow, wide in width_pairs
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in reversed(width_pairs)
        )
        self.mix = nn.ModuleList(_create_large_conv(narrow) for narrow, _ in reversed(width_pairs))
        self.last = nn.Conv2d(_VNET_WIDTHS[0], 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = [self.first(images.unsqueeze(1).float() / 255)]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = self.bottom(skips.pop())
        for up, mix in zip(self.up, self.mix, strict=True):
            features = mix(up(features) + skips.pop())
        logits: Tensor = self.last(features)
        return logits


class CF(nn.Module):
    """Maps a mask to each cell's (x, y, radius), from 0 to 1, and to the cells' probabilities."""

    def __init__(self, stage_count: int, has_dense_layer: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, width in pairwise((3, 64, 128)):
            layers += [nn.Conv2d(in_channels, width, 3, padding=1), nn.ReLU()]
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        for in_channels, width in pairwise((128, *_CF_WIDTHS[:stage_count])):
            layers += [create_conv(size, width, bias=True) for size in (in_channels, width, width)]
            layers += [nn.MaxPool2d(2)]
        pooling_count = 2 + stage_count
        pixel_count = (_HEIGHT_PX >> pooling_count) * (_WIDTH_PX >> pooling_count)
        feature_count = _CF_WIDTHS[stage_count - 1] * pixel_count
        layers.append(nn.Flatten())
        if has_dense_layer:
            layers += [nn.Linear(feature_count, 1024), nn.Sigmoid()]
            feature_count = 1024
        self.body = nn.Sequential(*layers)
        self.circles = nn.Linear(feature_count, 3 * _CELL_COUNT)
        self.cells = nn.Linear(feature_count, _CELL_COUNT)

    def forward(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(mask.expand(-1, 3, -1, -1))
        circles = self.circles(features).float().sigmoid().view(-1, _CELL_COUNT, 3)
        return circles, self.cells(features).float().softmax(1)


class PaperVCF(VCF):
    """Predicts a circle, with the highest cell probability as its confidence.

    The ellipticity, eyelid and error columns of its `EyeOutput` are constants.
    """

    learning_rate = 1e-3
    corners: Tensor
    units_px: Tensor

    def __init__(self, stage_count: int = 3, has_dense_layer: bool = True) -> None:
        super().__init__((_HEIGHT_PX, _WIDTH_PX), mask_stride_px=1)
        self.vnet, self.cf = VNet(), CF(stage_count, has_dense_layer)
        corners = [
            (column, row, 0.0) for row in range(_ROW_COUNT) for column in range(_COLUMN_COUNT)
        ]
        units_px = (_WIDTH_PX / _COLUMN_COUNT, _HEIGHT_PX / _ROW_COUNT, _MAX_RADIUS_PX)
        self.register_buffer("corners", torch.tensor(corners), persistent=False)
        self.register_buffer("units_px", torch.tensor(units_px), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        circles, probabilities = self.cf(self.vnet(images).sigmoid())
        confidence, index = probabilities.max(1)
        circle = (circles + self.corners).gather(1, index.view(-1, 1, 1).expand(-1, 1, 3))
        x, y, radius = (circle[:, 0] * self.units_px).unbind(1)
        logit = confidence.log() - (1.000001 - confidence).log()
        zero = torch.zeros_like(confidence)
        ellipse = (x, y, (radius + 0.01).log(), zero, zero)
        return torch.stack((*ellipse, logit, logit, zero + 1, zero + 1, zero - 20), 1)

    def compute_loss(self, batch: Batch) -> Tensor:
        """The paper's equation 2, plus the mask loss, because this V-net is not pretrained."""
        mask_logits = self.vnet(batch["input"]).float()
        circles, probabilities = self.cf(mask_logits.sigmoid())
        x, y, log_radius = batch["ellipse"][:, :3].unbind(1)
        target = torch.stack([x, y, log_radius.exp()], 1) / self.units_px
        column, row, _ = target.nan_to_num().long().unbind(1)
        index = row.clamp(0, _ROW_COUNT - 1) * _COLUMN_COUNT + column.clamp(0, _COLUMN_COUNT - 1)
        is_responsible = functional.one_hot(index, _CELL_COUNT)
        residuals = circles + self.corners - target.nan_to_num()[:, None]
        circle_loss = (residuals.square() * target.isfinite()[:, None]).sum(2)
        confidence_loss = (probabilities - is_responsible).square()
        cell_losses = torch.where(
            is_responsible > 0,
            _RESPONSIBLE_CELL_WEIGHT * circle_loss + confidence_loss,
            _OTHER_CELL_WEIGHT * confidence_loss,
        )
        cf_loss = compute_masked_mean(cell_losses.sum(1), batch["has_pupil"] == 1)
        return cf_loss + self._compute_mask_loss(mask_logits, batch)

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), learning_rate)]
