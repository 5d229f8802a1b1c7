"""The attention U-net, which locates both pupils of a face with one heatmap for each."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pupilserve.training.networks.base import Batch, Network
from pupilserve.training.networks.fusion import FUSIONS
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
from pupilserve.vision.layout import FACE_PX

_DILATION_PX = 2


class AttentionUNet(Network):
    """Maps grey faces [N, 96, 96] to [N, 2, (x, y, eye_logit, face_logit)]."""

    input_shape = (FACE_PX, FACE_PX)

    def __init__(self, stages: list[nn.Module], widths: tuple[int, ...], fusion: str) -> None:
        """Each of the encoder's `stages` after the first halves the resolution."""
        super().__init__()
        width_pairs = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(stages)
        self.narrow = nn.ModuleList(create_conv(wide, narrow, 1) for wide, narrow in width_pairs)
        self.fuse = nn.ModuleList(FUSIONS[fusion](width) for _, width in width_pairs)
        self.up = nn.ModuleList(create_conv(width, width) for _, width in width_pairs)

    def _extract_features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The bottleneck's features, and the decoder's last features."""
        features, skips = normalise_images(images), []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        bottleneck = skips.pop()
        for narrow, fuse, up in zip(self.narrow, self.fuse, self.up, strict=True):
            features = up(fuse(upsample_features(narrow(features)), skips.pop()))
        return bottleneck, features


class FastUNet(AttentionUNet):
    """Heatmaps at stride 4, whose cells also predict an offset and a visibility logit."""

    def __init__(self, fusion: str = "full") -> None:
        widths = fine, medium, deep = 32, 48, 64
        stages: list[nn.Module] = [
            nn.Sequential(create_conv(1, fine, 6, 4), Residual(fine)),
            nn.Sequential(create_conv(fine, medium, 3, 2), Residual(medium)),
            nn.Sequential(create_conv(medium, deep, 3, 2), Residual(deep, 2)),
        ]
        super().__init__(stages, widths, fusion)
        self.eye_head, self.face_head = Head(fine, 8), Head(deep, 1)
        self.grid = Grid(FACE_PX, FACE_PX, 4)

    def _predict_cells(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each eye, the cells' logits and their (x, y, eye_logit); and the face's logit."""
        bottleneck, features = self._extract_features(images)
        face_logit = self.face_head(bottleneck.mean((2, 3), keepdim=True))
        cells = self.eye_head(features).reshape(-1, 4, self.grid.centres_px.shape[1])
        predictions = cells[:, 1:] * 2 + functional.pad(self.grid.centres_px, (0, 0, 0, 1))
        return cells[:, 0] * 2, predictions, face_logit.view(-1, 1, 1) * 4

    def forward(self, images: Tensor) -> Tensor:
        logits, cells, face_logit = self._predict_cells(images)
        eyes = compute_weighted_mean(cells, self.grid.compute_peak_weights(logits)).view(-1, 2, 3)
        return torch.cat([eyes, face_logit.repeat(1, 2, 1)], 2)

    def compute_loss(self, batch: Batch) -> Tensor:
        logits, cells, face_logit = self._predict_cells(batch["input"])
        with torch.autocast(logits.device.type, enabled=False):
            pupils, is_visible = batch["pupils"].flatten(0, 1), batch["is_visible"].flatten()
            has_position, pupils = pupils[:, 0].isfinite(), pupils.nan_to_num()
            cell_weights = self.grid.compute_bilinear_weights(pupils)
            output = compute_weighted_mean(cells, self.grid.compute_peak_weights(logits))
            cell_loss = (compute_norm(cells[:, :2] - pupils[:, :, None]) * cell_weights).sum(1)
            output_loss = compute_norm(output[:, :2] - pupils).log1p()
            heatmap_loss = functional.cross_entropy(logits, cell_weights, reduction="none")
            return (
                compute_masked_mean(heatmap_loss, has_position)
                + compute_masked_mean(cell_loss + 2 * output_loss, has_position)
                + compute_binary_loss(output[:, 2], is_visible).mean()
                + compute_binary_loss(face_logit.flatten(), batch["has_face"]).mean()
            )


class PaperUNet(AttentionUNet):
    """Full-resolution heatmaps, whose target is a dilated point and whose maximum is the logit."""

    learning_rate = 0.1

    def __init__(self, fusion: str = "full") -> None:
        widths = (64, 128, 256, 512, 1024)
        stages: list[nn.Module] = [
            nn.Sequential(
                nn.MaxPool2d(2) if in_channels > 1 else nn.Identity(),
                create_conv(in_channels, width),
                create_conv(width, width),
            )
            for in_channels, width in pairwise((1, *widths))
        ]
        super().__init__(stages, widths, fusion)
        self.eye_head, self.grid = Head(widths[0], 2), Grid(FACE_PX, FACE_PX, 1)

    def _predict_logits(self, images: Tensor) -> Tensor:
        logits: Tensor = self.eye_head(self._extract_features(images)[1]).reshape(-1, FACE_PX**2)
        return logits - 5  # a prior: nearly every pixel is background

    def forward(self, images: Tensor) -> Tensor:
        logits = self._predict_logits(images)
        peak_weights = self.grid.compute_peak_weights(logits)
        pupils = compute_weighted_mean(self.grid.centres_px, peak_weights).view(-1, 2, 2)
        peaks = logits.amax(1).view(-1, 2, 1)
        return torch.cat([pupils, peaks, peaks.amax(1, keepdim=True).expand(-1, 2, -1)], 2)

    def compute_loss(self, batch: Batch) -> Tensor:
        pupils, is_visible = batch["pupils"].flatten(0, 1), batch["is_visible"].view(-1, 1)
        distances_px = compute_norm(self.grid.centres_px - pupils[:, :, None])
        heatmaps = (distances_px <= _DILATION_PX) * is_visible
        return compute_binary_loss(self._predict_logits(batch["input"]), heatmaps).mean() * FACE_PX

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        return [torch.optim.SGD(self.parameters(), learning_rate, momentum=0.9, weight_decay=5e-4)]
