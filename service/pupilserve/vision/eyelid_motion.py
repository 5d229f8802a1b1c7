"""Detects eyelid motion from the mean intensities of annular sectors around the pupil."""

import math

import numpy as np

from pupilserve.inference.metadata import Array
from pupilserve.jit import jit_compile, jit_inline
from pupilserve.vision.pixels import Pixels, sample_nearest

_SECTORS_PER_RING = 8
_RING_COUNT = 4
SECTOR_COUNT = _SECTORS_PER_RING * _RING_COUNT

_INNER_RING_RADII = 1.25
_RING_GROWTH = 1.43  # the last ring ends at five radii, to reach the lids of a small pupil
_SAMPLE_COUNT = 8
_NOISE_FLOOR = 0.08  # in standard deviations of the sector intensities
_MIN_STD = 2.0

_SECTOR, _SAMPLE = np.indices((SECTOR_COUNT, _SAMPLE_COUNT))
_RADII = _INNER_RING_RADII * _RING_GROWTH ** (
    _SECTOR % _RING_COUNT + (_SAMPLE + 0.5) / _SAMPLE_COUNT
)
_ANGLES = (
    (_SECTOR // _RING_COUNT + (_SAMPLE * 3 % _SAMPLE_COUNT + 0.5) / _SAMPLE_COUNT - 0.5)
    * math.tau
    / _SECTORS_PER_RING
)
_DX, _DY = _RADII * np.cos(_ANGLES), _RADII * np.sin(_ANGLES)


def sample_sector_intensities(
    pixels: Pixels, x: float, y: float, radius: float
) -> tuple[float, ...]:
    return tuple(_sample_sectors(pixels, x, y, radius).tolist())


@jit_compile
def measure_eyelid_motion(
    pixels: Pixels,
    intensities: tuple[float, ...],
    x: float,
    y: float,
    radius: float,
    pupil_x: float,
    pupil_y: float,
) -> float:
    """The change since `intensities` were sampled around (x, y), in their standard deviations.

    The iris moves with the pupil and the skin is static, so each sector counts the smaller of its
    changes under those two hypotheses.
    """
    mean = mean_square = 0.0
    for intensity in intensities:
        mean += intensity / SECTOR_COUNT
        mean_square += intensity * intensity / SECTOR_COUNT
    std = math.sqrt(max(mean_square - mean * mean, _MIN_STD**2))
    motion = 0.0
    for sector in range(SECTOR_COUNT):
        change = abs(_sample_sector(pixels, sector, x, y, radius) - intensities[sector]) / std
        if change > _NOISE_FLOOR:
            moving_change = (
                abs(_sample_sector(pixels, sector, pupil_x, pupil_y, radius) - intensities[sector])
                / std
            )
            motion += max(min(change, moving_change) - _NOISE_FLOOR, 0)
    return motion


@jit_compile
def _sample_sectors(pixels: Pixels, x: float, y: float, radius: float) -> Array:
    intensities = np.empty(SECTOR_COUNT)
    for sector in range(SECTOR_COUNT):
        intensities[sector] = _sample_sector(pixels, sector, x, y, radius)
    return intensities


@jit_inline
def _sample_sector(pixels: Pixels, sector: int, x: float, y: float, radius: float) -> float:
    total = 0.0
    for sample in range(_SAMPLE_COUNT):
        dx, dy = radius * _DX[sector, sample], radius * _DY[sector, sample]
        total += sample_nearest(pixels, x + dx, y + dy)
    return total / _SAMPLE_COUNT
