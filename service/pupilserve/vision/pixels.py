"""Pixel access for compiled kernels, through one array type for every supported image format."""

from typing import NewType

import numpy as np
from numpy.typing import NDArray

from pupilserve.jit import jit_inline
from pupilserve.vision.images import Image

Pixels = NewType("Pixels", NDArray[np.uint8])
"""Read-only [row, column, byte]. The bytes per pixel (1, 2, 3, 4, 6 or 8) identify the format."""

Index = int | np.uint64

_BLUE, _GREEN, _RED = np.float32(0.114), np.float32(0.587), np.float32(0.299)


def as_pixel_view(image: Image) -> Pixels:
    """A zero-copy view of an image that `validate_image` returned."""
    row_count, column_count = image.shape[:2]
    pixels = np.ndarray(
        (row_count, column_count, image.nbytes // (row_count * column_count)), np.uint8, image
    )
    pixels.setflags(write=False)
    return Pixels(pixels)


@jit_inline
def _read_uint16(pixels: Pixels, row: Index, column: Index, channel: int) -> np.float32:
    low, high = pixels[row, column, 2 * channel], pixels[row, column, 2 * channel + 1]
    return np.float32(low + 256 * high)


@jit_inline
def get_intensity(pixels: Pixels, row: Index, column: Index) -> np.float32:
    """The grey intensity of a pixel, which must be inside the image."""
    byte_count = pixels.shape[2]
    if byte_count == 1:
        return np.float32(pixels[row, column, 0])
    if byte_count == 2:
        return _read_uint16(pixels, row, column, 0)
    if byte_count <= 4:
        blue, green, red = pixels[row, column, 0], pixels[row, column, 1], pixels[row, column, 2]
        return _BLUE * np.float32(blue) + _GREEN * np.float32(green) + _RED * np.float32(red)
    intensity = _BLUE * _read_uint16(pixels, row, column, 0)
    intensity += _GREEN * _read_uint16(pixels, row, column, 1)
    return intensity + _RED * _read_uint16(pixels, row, column, 2)


@jit_inline
def clamp_coordinate(coordinate: float, maximum: float) -> float:
    """Clamps to [0, `maximum`], and NaN to 0, as kernels do not check bounds."""
    return min(coordinate, maximum) if coordinate > 0 else 0.0


@jit_inline
def sample_nearest(pixels: Pixels, x: float, y: float) -> float:
    """The intensity of the nearest pixel."""
    column = clamp_coordinate(x + 0.5, pixels.shape[1] - 1)
    row = clamp_coordinate(y + 0.5, pixels.shape[0] - 1)
    return float(get_intensity(pixels, np.uint64(int(row)), np.uint64(int(column))))


@jit_inline
def sample_bilinear(pixels: Pixels, x: float, y: float) -> float:
    """The interpolated intensity, with the border replicated outside the image."""
    x = clamp_coordinate(x, pixels.shape[1] - 1.001)
    y = clamp_coordinate(y, pixels.shape[0] - 1.001)
    dx, dy = np.float32(x - int(x)), np.float32(y - int(y))
    # Unsigned indices skip Numba's check for negative wraparound.
    column, row, one = np.uint64(int(x)), np.uint64(int(y)), np.uint64(1)
    top, bottom = get_intensity(pixels, row, column), get_intensity(pixels, row + one, column)
    top += dx * (get_intensity(pixels, row, column + one) - top)
    bottom += dx * (get_intensity(pixels, row + one, column + one) - bottom)
    return float(top + dy * (bottom - top))
