"""Fusion of decoder and encoder features at a skip connection: the paper's, and its ablations."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pupilserve.training.networks.layers import create_conv


class ChannelFusion(nn.Module):
    """Predicts the decoder's weight, from 0 to 1, for each channel."""

    def __init__(self, width: int, poolings: tuple[str, ...] = ("mean", "amax")) -> None:
        super().__init__()
        bottleneck_width = width // 3
        self.squeezes = nn.ModuleDict(
            {
                pooling: nn.Sequential(
                    nn.Linear(width, width), nn.Linear(width, bottleneck_width), nn.ReLU()
                )
                for pooling in poolings
            }
        )
        self.select = nn.Linear(bottleneck_width, width)

    def forward(self, fused: Tensor) -> Tensor:
        pooled = [
            squeeze(getattr(fused, pooling)((2, 3))) for pooling, squeeze in self.squeezes.items()
        ]
        # A two-way softmax is the sigmoid of the difference of its logits, so one layer suffices.
        decoder_weight: Tensor = self.select(sum(pooled[1:], pooled[0])).sigmoid()
        return decoder_weight[:, :, None, None]


class SpatialFusion(nn.Module):
    """Predicts the decoder's weight, from 0 to 1, for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.select = nn.Sequential(
            nn.Conv2d(2, 1, 7, padding=3), nn.ReLU(), nn.Conv2d(1, 1, 7, padding=3), nn.Sigmoid()
        )

    def forward(self, fused: Tensor) -> Tensor:
        with torch.autocast(fused.device.type, enabled=False):  # float32 is faster for one channel
            decoder_weight: Tensor = self.select(_reduce_channels(fused).float())
        return decoder_weight.to(fused.dtype)


class EfficientChannelAttention(nn.Module):
    """ECA (Wang et al. 2020): rescales the channels of the sum, with both inputs weighted alike."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv1d(1, 1, 3, padding=1, bias=False)

    def forward(self, decoded: Tensor, encoded: Tensor) -> Tensor:
        fused = decoded + encoded
        gains: Tensor = self.mix(fused.mean((2, 3))[:, None]).sigmoid()
        return fused * gains[:, 0, :, None, None]


class CrossDualAttention(nn.Module):
    """CDA (Wu et al. 2023, HiDAnet): weights each input by the attention map of the other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half_width = width // 2
        self.lighten = nn.ModuleList(
            nn.Sequential(create_conv(width, half_width, 1), create_conv(half_width, half_width))
            for _ in range(2)
        )
        self.channels = nn.Sequential(
            nn.Conv2d(half_width, half_width // 4, 1),
            nn.ReLU(),
            nn.Conv2d(half_width // 4, half_width, 1),
        )
        self.pixels = nn.Conv2d(2, 1, 7, padding=3)
        self.join = create_conv(width, width)

    def _compute_attention(self, features: Tensor) -> Tensor:
        mean_logits = self.channels(features.mean((2, 3), True))
        channel_attention = (mean_logits + self.channels(features.amax((2, 3), True))).sigmoid()
        attention: Tensor = channel_attention * self.pixels(_reduce_channels(features)).sigmoid()
        return attention

    def forward(self, decoded: Tensor, encoded: Tensor) -> Tensor:
        decoded, encoded = self.lighten[0](decoded), self.lighten[1](encoded)
        weighted = [
            decoded * self._compute_attention(encoded),
            encoded * self._compute_attention(decoded),
        ]
        fused: Tensor = self.join(torch.cat(weighted, 1))
        return fused


def _reduce_channels(features: Tensor) -> Tensor:
    return torch.stack([features.mean(1), features.amax(1)], 1)


class GatedSum(nn.Module):
    """Weights the two inputs by each of `fusions`, and adds them.

    Each fusion reads the weighted sum so far, or with `is_parallel` the unweighted sum.
    """

    def __init__(self, *fusions: nn.Module, is_parallel: bool = False) -> None:
        super().__init__()
        self.fusions, self._is_parallel = nn.ModuleList(fusions), is_parallel

    def forward(self, decoded: Tensor, encoded: Tensor) -> Tensor:
        unweighted = fused = decoded + encoded
        for fusion in self.fusions:
            decoder_weight = fusion(unweighted if self._is_parallel else fused)
            decoded, encoded = decoded * decoder_weight, encoded * (1 - decoder_weight)
            fused = decoded + encoded
        return fused


FUSIONS: dict[str, Callable[[int], nn.Module]] = {
    "full": lambda width: GatedSum(ChannelFusion(width), SpatialFusion()),
    "plain": lambda width: GatedSum(),
    "channel": lambda width: GatedSum(ChannelFusion(width)),
    "channel-avg": lambda width: GatedSum(ChannelFusion(width, ("mean",))),
    "channel-max": lambda width: GatedSum(ChannelFusion(width, ("amax",))),
    "spatial": lambda width: GatedSum(SpatialFusion()),
    "spatial-first": lambda width: GatedSum(SpatialFusion(), ChannelFusion(width)),
    "parallel": lambda width: GatedSum(ChannelFusion(width), SpatialFusion(), is_parallel=True),
    "eca": lambda width: EfficientChannelAttention(),
    "cda": CrossDualAttention,
}
