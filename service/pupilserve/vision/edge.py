"""The pupil's ellipse, fitted to its edge in the image's own pixels.

Every reported size comes from this fit. The initial ellipse, from a network or the previous frame,
is also the mean of a Gaussian prior, which dominates only where the edge is short or noisy.
"""

import math
from typing import NamedTuple

import numpy as np

from pupilserve.jit import jit_compile
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.pixels import Pixels
from pupilserve.vision.ray_fit import (
    COLUMN_COUNT,
    PRIOR_OFFSET,
    PRIOR_PRECISION,
    STEP,
    compute_major_axis_error,
    fit_rays,
)
from pupilserve.vision.rays import PARAMETER_COUNT, RAY_COUNT, ROW_COUNT, cast_rays

_FINE_SPACING_RADII = 0.05
_MIN_SPACING_PX = 0.55
_WIDE_SPACING_RADII = 0.12  # the rays then extend over half a radius each way
_MAX_ITERATIONS = 4
_CONVERGED_STEP_SPACINGS = 0.5
_NOISE_INLIER_RATIO = 0.25  # the ratio on an image of pure noise
_MIN_RAY_COUNT = 0.65 * RAY_COUNT  # the inlier ratio's smallest denominator
_MIN_SEMI_MINOR_PX = 1.0


class PriorSigma(NamedTuple):
    """Standard deviations of the prior, in radii of the initial ellipse."""

    centre: float
    size: float
    shape: float


class EdgeFit(NamedTuple):
    ellipse: Ellipse
    inlier_ratio: float
    """The fraction of the rays inside the frame whose edge point lies on the ellipse."""
    size_error: float
    """The relative standard error of the major axis."""
    contrast: float
    """The intensity outside the pupil minus that inside: negative for a bright pupil."""
    is_inside: bool
    """The complete outline is inside the frame."""


def fit_edge(
    pixels: Pixels, initial: Ellipse, sigma: PriorSigma, contrast: float = 0.0, wide: bool = False
) -> EdgeFit:
    """`contrast` is the expected value, or 0 if unknown. `wide` first runs a pass of long rays."""
    values = _fit_edge_kernel(pixels, *initial, *sigma, contrast, wide)
    return EdgeFit(Ellipse(*values[:5]), *values[5:])


@jit_compile
def _fit_edge_kernel(
    pixels: Pixels,
    x: float,
    y: float,
    radius: float,
    ellipticity_cos: float,
    ellipticity_sin: float,
    centre_sigma: float,
    size_sigma: float,
    shape_sigma: float,
    contrast: float,
    wide: bool,
) -> tuple[float, float, float, float, float, float, float, float, bool]:
    initial = (x, y, radius, ellipticity_cos, ellipticity_sin)
    sigmas = (centre_sigma, centre_sigma, size_sigma, shape_sigma, shape_sigma)
    ellipse = np.array(initial)
    rays = np.empty((ROW_COUNT, RAY_COUNT), np.float32)
    system = np.empty((PARAMETER_COUNT, COLUMN_COUNT))
    inlier_ratio, size_error, in_frame_count = 0.0, 1.0, 0
    for iteration in range(_MAX_ITERATIONS + wide):
        is_wide = wide and iteration == 0
        spacing_radii = _WIDE_SPACING_RADII if is_wide else _FINE_SPACING_RADII
        spacing_px = max(spacing_radii * ellipse[2], _MIN_SPACING_PX * (1 + is_wide))
        contrast, in_frame_count = cast_rays(pixels, ellipse, spacing_px, contrast, rays)
        for index in range(PARAMETER_COUNT):
            system[index, PRIOR_PRECISION] = (spacing_px / (sigmas[index] * radius)) ** 2
            system[index, PRIOR_OFFSET] = (initial[index] - ellipse[index]) / spacing_px
        inlier_ratio = fit_rays(rays, system) / max(in_frame_count, _MIN_RAY_COUNT)
        squared_step = 0.0
        for index in range(PARAMETER_COUNT):
            ellipse[index] += system[index, STEP] * spacing_px
            squared_step += system[index, STEP] ** 2
        ellipticity = math.hypot(ellipse[3], ellipse[4])
        if not _MIN_SEMI_MINOR_PX < ellipse[2] - ellipticity < 3 * radius:
            return x, y, radius, ellipticity_cos, ellipticity_sin, 0.0, 1.0, contrast, False
        error_px = compute_major_axis_error(system, ellipse[3], ellipse[4]) * spacing_px
        size_error = error_px / (ellipse[2] + ellipticity)
        is_noise = inlier_ratio < _NOISE_INLIER_RATIO and iteration >= wide
        if is_noise or (squared_step < _CONVERGED_STEP_SPACINGS**2 and not is_wide):
            break
    x, y, radius, ellipticity_cos, ellipticity_sin = ellipse
    return (
        x,
        y,
        radius,
        ellipticity_cos,
        ellipticity_sin,
        inlier_ratio,
        size_error,
        contrast,
        in_frame_count == RAY_COUNT,
    )
