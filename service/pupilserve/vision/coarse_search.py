"""Template search for a pupil that has moved beyond the edge fit's capture range."""

import math

import numpy as np

from pupilserve.jit import jit_compile
from pupilserve.vision.pixels import Pixels, sample_nearest

_STEP_RADII = 0.35
_MAX_STEPS = 7
_INSIDE_RADII = 0.65
_OUTSIDE_RADII = 1.3
_DISTANCE_PENALTY = 0.005  # in contrasts per squared step, to prefer the nearer of two matches
_RAY_COUNT = 8

_COSINES = np.cos(np.arange(_RAY_COUNT) * math.tau / _RAY_COUNT)
_SINES = np.sin(np.arange(_RAY_COUNT) * math.tau / _RAY_COUNT)


@jit_compile
def search_disc_template(
    pixels: Pixels, x: float, y: float, radius: float, contrast: float
) -> tuple[float, float]:
    """The position near (x, y) that best matches a disc of `radius` and `contrast`."""
    best_x, best_y, best_score, inverse_contrast = x, y, -np.inf, 1 / contrast
    for row in range(-_MAX_STEPS, _MAX_STEPS + 1):
        for column in range(-_MAX_STEPS, _MAX_STEPS + 1):
            centre_x, centre_y = x + column * _STEP_RADII * radius, y + row * _STEP_RADII * radius
            score = -_DISTANCE_PENALTY * (column * column + row * row)
            for ray in range(_RAY_COUNT):
                if score + _RAY_COUNT - ray <= best_score:
                    break
                dx, dy = radius * _COSINES[ray], radius * _SINES[ray]
                inside = sample_nearest(
                    pixels, centre_x + _INSIDE_RADII * dx, centre_y + _INSIDE_RADII * dy
                )
                outside = sample_nearest(
                    pixels, centre_x + _OUTSIDE_RADII * dx, centre_y + _OUTSIDE_RADII * dy
                )
                score += min(max((outside - inside) * inverse_contrast, -1.0), 1.0)
            else:
                if score > best_score:
                    best_x, best_y, best_score = centre_x, centre_y, score
    return best_x, best_y
