"""Drawing primitives for float32 images: random textures and antialiased shapes.

Intensities are nominally from 0 to 1. Coverage is the opacity of a shape at each pixel.
"""

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.vision.images import Image

_SUBPIXEL_BITS = 4


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def generate_smooth_noise(rng: Generator, shape: tuple[int, ...], feature_size_px: float) -> Image:
    """Value noise of about unit variance, interpolated from a grid of spacing `feature_size_px`."""
    height, width = shape
    grid_shape = (int(height / feature_size_px) + 2, int(width / feature_size_px) + 2)
    grid = rng.standard_normal(grid_shape, "f")
    return cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)


def blur_image(image: Image, sigma_px: float) -> Image:
    kernel_size = 2 * int(2.5 * sigma_px + 0.7) + 1
    return cv2.GaussianBlur(image, (kernel_size, kernel_size), sigma_px)


def compute_coverage(signed_distance: Image, softness: float = 1.0) -> Image:
    """A linear ramp of width `softness` across an edge. `signed_distance` is positive inside."""
    return np.clip(signed_distance * np.float32(1 / softness) + np.float32(0.5), 0, 1)


def compute_gaussian(distance: Image, width: float) -> Image:
    """exp(-(distance / width)^2), with the exponent limited to avoid slow denormal numbers."""
    scaled = distance * np.float32(1 / width)
    return np.exp(-np.minimum(scaled * scaled, 30))


def blend_intensity(image: Image, coverage: Image, intensity: Image | float) -> None:
    """Alpha-blends `intensity` into `image`, in place."""
    image += (intensity - image) * coverage


def rasterise_polylines(shape: tuple[int, ...], polylines: Image, width_px: float) -> Image:
    """Returns the coverage of `polylines`, which has the shape [polyline, point, (x, y)]."""
    canvas = np.zeros(shape, np.uint8)
    points = list((polylines * 2**_SUBPIXEL_BITS).astype(np.int32))
    cv2.polylines(canvas, points, False, 255, max(1, round(width_px)), cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas * np.float32(min(width_px, 1) / 255)


def paint_disc(
    image: Image, x: float, y: float, radius_px: float, intensity: float, softness_px: float = 1.0
) -> None:
    """Paints a soft-edged disc in place, and visits only its bounding box."""
    extent_px = radius_px + softness_px
    top, left = max(0, int(y - extent_px)), max(0, int(x - extent_px))
    window = image[top : max(0, int(y + extent_px) + 2), left : max(0, int(x + extent_px) + 2)]
    dy = np.arange(len(window), dtype="f")[:, None] + np.float32(top - y)
    dx = np.arange(window.shape[1], dtype="f") + np.float32(left - x)
    coverage = compute_coverage(radius_px - np.sqrt(dy * dy + dx * dx), softness_px)
    blend_intensity(window, coverage * coverage, intensity)
