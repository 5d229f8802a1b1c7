"""Samples short rays normal to an ellipse, and finds the edge point and a weight for each.

The inner loops iterate over the rays, so that the compiler can vectorise them.
"""

import math

import numpy as np

from pupilserve.inference.metadata import Array
from pupilserve.jit import jit_inline
from pupilserve.vision.pixels import Pixels, sample_bilinear

RAY_COUNT = 40

# Rows of `rays`, which has a column for each ray.
PARAMETER_COUNT = 5  # rows 0 to 4: the Jacobian of the edge offset by the `Ellipse` fields
EDGE_OFFSET = 5  # in sample spacings, positive outwards
WEIGHT = 6
RESIDUAL = 7
ROBUST_WEIGHT = 8  # WEIGHT times the Tukey weight
_INSIDE = 9  # the intensity just inside the edge
_CONTRAST = 10
_PEAK = 11  # the row with the largest gradient
_PEAK_GRADIENT = 12
_SCRATCH = 13
_FIRST_SAMPLE = 14  # the samples, from inside to outside
_SAMPLE_COUNT = 14
ROW_COUNT = _FIRST_SAMPLE + _SAMPLE_COUNT

_CENTRE_SAMPLE = (_SAMPLE_COUNT - 1) / 2
_DISTANCE_PENALTY = 0.012  # per squared sample offset, to prefer the nearer of two edges
_MAX_GRADIENT = 0.4  # in contrasts; the excess, as at a lid or a glint, is attenuated
_EXCESS_GRADIENT_GAIN = np.float32(0.05)
_PEAK_FLOOR = 0.25  # this fraction of the peak gradient is subtracted before the centroid
_CONTRAST_TOLERANCE = 0.85  # the difference over the mean
_INSIDE_TOLERANCE = 0.6  # in contrasts

_COSINES = np.cos(np.arange(RAY_COUNT) * math.tau / RAY_COUNT)
_SINES = np.sin(np.arange(RAY_COUNT) * math.tau / RAY_COUNT)
# Each ray has its own sampling phase, so that an edge sharper than the spacing is not quantised.
_STAGGER = (np.arange(RAY_COUNT) * 3 % 8 - 3.5) / 8


@jit_inline
def cast_rays(
    pixels: Pixels, ellipse: Array, spacing_px: float, contrast: float, rays: Array
) -> tuple[float, int]:
    """Fills `rays`, and returns the median contrast and the number of rays in the frame.

    `contrast` is the expected value, or 0 if its sign is unknown.
    """
    in_frame_count = _sample_rays(pixels, ellipse, spacing_px, rays)
    if contrast == 0:
        for ray in range(RAY_COUNT):
            rays[_CONTRAST, ray] = rays[ROW_COUNT - 3, ray] - rays[_FIRST_SAMPLE + 2, ray]
        contrast = compute_weighted_median(rays, _CONTRAST)
    sign = -1.0 if contrast < 0 else 1.0
    _find_peaks(rays, np.float32(sign), np.float32(_MAX_GRADIENT * abs(contrast)))
    for ray in range(RAY_COUNT):
        _locate_edge(rays, ray, sign)
    # Down-weight rays whose intensities are outliers, as through a glint, a lash or a lid.
    inside = compute_weighted_median(rays, _INSIDE)
    contrast = max(compute_weighted_median(rays, _CONTRAST), 1e-3)
    for ray in range(RAY_COUNT):
        ray_contrast = max(rays[_CONTRAST, ray], 0.0)
        deviation = (
            2 * (ray_contrast - contrast) / ((ray_contrast + contrast) * _CONTRAST_TOLERANCE)
        ) ** 2
        deviation += ((rays[_INSIDE, ray] - inside) / (_INSIDE_TOLERANCE * contrast)) ** 2
        rays[WEIGHT, ray] *= max(1 - deviation, 0.0)
    return sign * contrast, in_frame_count


@jit_inline
def _sample_rays(pixels: Pixels, ellipse: Array, spacing_px: float, rays: Array) -> int:
    x, y, radius, ellipticity_cos, ellipticity_sin = ellipse
    last_x, last_y, in_frame_count = pixels.shape[1] - 1, pixels.shape[0] - 1, 0
    for ray in range(RAY_COUNT):
        cos, sin = _COSINES[ray], _SINES[ray]
        dx = ellipticity_cos * cos + ellipticity_sin * sin
        dy = ellipticity_sin * cos - ellipticity_cos * sin
        edge_x, edge_y = x + radius * cos + dx, y + radius * sin + dy
        normal_x, normal_y = radius * cos - dx, radius * sin - dy
        scale = 1 / math.sqrt(normal_x * normal_x + normal_y * normal_y)
        normal_x, normal_y = normal_x * scale, normal_y * scale
        rays[0, ray], rays[1, ray] = normal_x, normal_y
        rays[2, ray] = normal_x * cos + normal_y * sin
        rays[3, ray] = normal_x * cos - normal_y * sin
        rays[4, ray] = normal_x * sin + normal_y * cos
        step_x, step_y = normal_x * spacing_px, normal_y * spacing_px
        is_in_frame = 0 <= edge_x + 2 * step_x <= last_x and 0 <= edge_y + 2 * step_y <= last_y
        rays[WEIGHT, ray] = is_in_frame
        in_frame_count += is_in_frame
        for sample in range(_SAMPLE_COUNT):
            offset = sample - _CENTRE_SAMPLE + _STAGGER[ray]
            intensity = sample_bilinear(pixels, edge_x + offset * step_x, edge_y + offset * step_y)
            rays[_FIRST_SAMPLE + sample, ray] = intensity
    return in_frame_count


@jit_inline
def _find_peaks(rays: Array, sign: np.float32, max_gradient: np.float32) -> None:
    for ray in range(RAY_COUNT):
        rays[_PEAK, ray], rays[_PEAK_GRADIENT, ray] = _FIRST_SAMPLE + 2, -np.inf
    for row in range(_FIRST_SAMPLE + 2, ROW_COUNT - 2):
        distance_weight = np.float32(
            1 - _DISTANCE_PENALTY * (row - _FIRST_SAMPLE - _CENTRE_SAMPLE) ** 2
        )
        for ray in range(RAY_COUNT):
            gradient = sign * (rays[row + 1, ray] - rays[row - 1, ray])
            gradient = distance_weight * min(
                gradient, max_gradient + _EXCESS_GRADIENT_GAIN * (gradient - max_gradient)
            )
            peak, peak_gradient = rays[_PEAK, ray], rays[_PEAK_GRADIENT, ray]
            rays[_PEAK, ray] = np.float32(row) if gradient > peak_gradient else peak
            rays[_PEAK_GRADIENT, ray] = gradient if gradient > peak_gradient else peak_gradient


@jit_inline
def _locate_edge(rays: Array, ray: int, sign: float) -> None:
    """Sets the edge point to the centroid of the gradient peak."""
    peak = int(rays[_PEAK, ray])
    floor = _PEAK_FLOOR * sign * (rays[peak + 1, ray] - rays[peak - 1, ray])
    total, moment = 1e-9, 0.0
    for offset in range(-3, 4):
        row = min(max(peak + offset, _FIRST_SAMPLE + 1), ROW_COUNT - 2)
        gradient = max(sign * (rays[row + 1, ray] - rays[row - 1, ray]) - floor, 0.0)
        gradient *= row == peak + offset
        total += gradient
        moment += gradient * offset
    inside = rays[max(peak - 3, _FIRST_SAMPLE), ray]
    outside = rays[min(peak + 3, ROW_COUNT - 1), ray]
    rays[EDGE_OFFSET, ray] = peak - _FIRST_SAMPLE + moment / total - _CENTRE_SAMPLE + _STAGGER[ray]
    rays[_INSIDE, ray], rays[_CONTRAST, ray] = inside, sign * (outside - inside)


@jit_inline
def compute_weighted_median(rays: Array, row: int) -> float:
    """The median of one row by WEIGHT. For 40 values, counting ranks is faster than sorting."""
    half_weight = 0.0
    for ray in range(RAY_COUNT):
        rays[_SCRATCH, ray] = 0
        half_weight += rays[WEIGHT, ray] / 2
    for other in range(RAY_COUNT):
        value, weight = rays[row, other], rays[WEIGHT, other]
        for ray in range(RAY_COUNT):
            rays[_SCRATCH, ray] += weight if value <= rays[row, ray] else np.float32(0)
    median = np.inf
    for ray in range(RAY_COUNT):
        median = min(median, rays[row, ray] if rays[_SCRATCH, ray] >= half_weight else np.inf)
    return median
