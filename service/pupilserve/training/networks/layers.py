"""Layers that the image networks have in common."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    stride: int = 1,
    padding: int | None = None,
    bias: bool = False,
) -> nn.Sequential:
    """Convolution, batch norm and ReLU, which ONNX Runtime fuses into one operator."""
    padding = (kernel_size - stride + 1) // 2 if padding is None else padding
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=bias),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """A residual block of `depth` convolutions with `width` channels."""

    def __init__(self, width: int, depth: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(*(create_conv(width, width) for _ in range(depth)))
        self.body[-1] = self.body[-1][:-1]  # type: ignore[index]  # the ReLU follows the sum

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class Head(nn.Conv2d):
    """A 1x1 output layer that runs in float32, because bfloat16 lacks sub-pixel precision."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 1)
        nn.init.normal_(self.weight, std=0.01)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


def upsample_features(features: Tensor) -> Tensor:
    """Doubles the height and the width by nearest-neighbour interpolation."""
    return functional.interpolate(features, scale_factor=2.0)


def normalise_images(images: Tensor) -> Tensor:
    """[N, H, W] uint8 to [N, 1, H, W], with zero mean and unit variance in each image."""
    # The square root compresses glints, which would otherwise dominate the variance of a dim eye.
    return functional.instance_norm(images.unsqueeze(1).float().sqrt(), eps=1e-3)
