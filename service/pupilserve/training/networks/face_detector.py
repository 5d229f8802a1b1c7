"""The anchor-free face detector: each cell of a grid predicts whether a face is centred on it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pupilserve.training.networks.base import Batch, Network
from pupilserve.training.networks.layers import Head, Residual, create_conv, upsample_features
from pupilserve.training.networks.losses import compute_binary_loss, compute_masked_mean
from pupilserve.vision.layout import DETECTOR_CANDIDATE_COUNT

CELL_PX = 8


class FaceDetectorNet(Network):
    """Takes grey images [N, H, W], where H and W are multiples of 16 and at least 96.

    Returns the top candidates [N, 128, 9]: the score, the box's centre and size, and both eyes.
    """

    input_shape = (-1, -1)

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(create_conv(1, 16, 6, 4), create_conv(16, 32, 3, 2))
        self.deep = nn.Sequential(create_conv(32, 48, 3, 2), Residual(48), Residual(48))
        self.up = create_conv(48, 32, 1)
        self.head = nn.Sequential(create_conv(32, 16), create_conv(16, 32, 1), Head(32, 9))

    def _predict_cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's logit [N, 1, h, w], and its face [N, 8, h, w] with a logarithmic size."""
        # There is no per-image normalisation, so a face's score is independent of the background.
        fine = self.fine(images.unsqueeze(1).float().sqrt() - 10)
        cells = self.head(fine + upsample_features(self.up(self.deep(fine))))
        return cells[:, :1] - 4, cells[:, 1:]

    def forward(self, images: Tensor) -> Tensor:
        logits, faces = self._predict_cells(images)
        peaks = logits.sigmoid() * (logits == functional.max_pool2d(logits, 3, 1, 1))
        scores, indices = peaks.flatten(1).topk(DETECTOR_CANDIDATE_COUNT)
        faces = faces.flatten(2).gather(2, indices[:, None].expand(-1, 8, -1))
        rows = indices // logits.shape[3]
        cells = torch.stack([indices - rows * logits.shape[3], rows], 1)
        centres = (cells + 0.5 + faces[:, :2]) * CELL_PX - 0.5
        sizes = faces[:, 2:4].exp() * 4 * CELL_PX
        eyes = centres.repeat(1, 2, 1) + faces[:, 4:] * sizes[:, :1] / 4
        return torch.cat([scores[:, None], centres, sizes, eyes], 1).transpose(1, 2)

    def compute_loss(self, batch: Batch) -> Tensor:
        logits, faces = self._predict_cells(batch["input"])
        heatmap, target_faces = batch["heatmap"], batch["faces"]
        cell_losses = compute_binary_loss(logits[:, 0], heatmap)
        # Focal loss: the many easy background cells must not outweigh the few hard cells.
        focal_weights = (logits[:, 0].sigmoid() - heatmap.nan_to_num()).abs().square()
        heatmap_loss = (cell_losses * focal_weights).sum() / heatmap.nansum().clamp(min=1)
        errors = (faces - target_faces.nan_to_num()).abs()
        return 4 * heatmap_loss + 4 * compute_masked_mean(errors, target_faces.isfinite())
