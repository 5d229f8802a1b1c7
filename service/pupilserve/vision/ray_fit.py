"""One Gauss-Newton step of the ellipse fit: IRLS with Tukey weights and a Gaussian prior.

Lengths are in units of the rays' sample spacing.
"""

import math

import numpy as np

from pupilserve.inference.metadata import Array
from pupilserve.jit import jit_inline
from pupilserve.vision.rays import (
    EDGE_OFFSET,
    PARAMETER_COUNT,
    RAY_COUNT,
    RESIDUAL,
    ROBUST_WEIGHT,
    WEIGHT,
    compute_weighted_median,
)

# Columns of `system`, which has a row for each parameter. The normal matrix comes first.
STEP = PARAMETER_COUNT
_COVARIANCE = PARAMETER_COUNT + 1
PRIOR_PRECISION = 2 * PARAMETER_COUNT + 1
PRIOR_OFFSET = 2 * PARAMETER_COUNT + 2  # the prior mean minus the current value
COLUMN_COUNT = 2 * PARAMETER_COUNT + 3

_MAX_IRLS_ITERATIONS = 3
_CONVERGED_WEIGHT = 0.7 * RAY_COUNT
_IRLS_VARIANCE = 0.3
_TUKEY_THRESHOLD_MEDIANS = 4.5
_MIN_TUKEY_THRESHOLD = 0.5
_INWARD_RESIDUAL_GAIN = np.float32(1.5)  # occlusions only move an edge point inwards
_MAX_INLIER_RESIDUAL = 1.0
_COMPLETE_EDGE_INLIERS = 0.8 * RAY_COUNT
_COMPLETE_EDGE_PRECISION_SCALE = 0.15
_CORRELATION = 4.0  # inflates the variance, as neighbouring rays have correlated errors
_NOISY_RESIDUAL = 0.5  # the correlation grows with the residual, on this scale


@jit_inline
def fit_rays(rays: Array, system: Array) -> float:
    """Writes the parameter steps to `system`, and returns the weighted inlier count."""
    for ray in range(RAY_COUNT):
        rays[ROBUST_WEIGHT, ray] = rays[WEIGHT, ray]
    # IRLS uses a weak prior. Otherwise a poor initial ellipse would inflate the residuals.
    for _ in range(_MAX_IRLS_ITERATIONS):
        _solve_normal_equations(rays, _IRLS_VARIANCE, system)
        _apply_tukey_weights(rays, system)
        total_weight = rays[ROBUST_WEIGHT].sum()
        if total_weight > _CONVERGED_WEIGHT:
            break
    sum_of_squares = inlier_count = 0.0
    for ray in range(RAY_COUNT):
        sum_of_squares += rays[ROBUST_WEIGHT, ray] * rays[RESIDUAL, ray] ** 2
        inlier_count += min(2 * rays[WEIGHT, ray], 1) * (rays[RESIDUAL, ray] < _MAX_INLIER_RESIDUAL)
    # With over 80% inliers, weaken the prior so that the previous frame does not bias the fit.
    if inlier_count > _COMPLETE_EDGE_INLIERS:
        for index in range(PARAMETER_COUNT):
            system[index, PRIOR_PRECISION] *= _COMPLETE_EDGE_PRECISION_SCALE
    residual_variance = (sum_of_squares + 0.01) / max(total_weight - PARAMETER_COUNT, 1e-3)
    _solve_normal_equations(
        rays,
        _CORRELATION * residual_variance * (1 + residual_variance / _NOISY_RESIDUAL**2),
        system,
    )
    return inlier_count


@jit_inline
def compute_major_axis_error(
    system: Array, ellipticity_cos: float, ellipticity_sin: float
) -> float:
    ellipticity = math.hypot(ellipticity_cos, ellipticity_sin) + 1e-9
    gradient, variance = (1.0, ellipticity_cos / ellipticity, ellipticity_sin / ellipticity), 0.0
    for row in range(3):
        for column in range(3):
            variance += gradient[row] * gradient[column] * system[2 + row, _COVARIANCE + 2 + column]
    return math.sqrt(variance)


@jit_inline
def _apply_tukey_weights(rays: Array, system: Array) -> None:
    for ray in range(RAY_COUNT):
        residual = rays[EDGE_OFFSET, ray]
        for index in range(PARAMETER_COUNT):
            residual -= rays[index, ray] * np.float32(system[index, STEP])
        rays[RESIDUAL, ray] = max(residual, -_INWARD_RESIDUAL_GAIN * residual)
    inverse_threshold = 1 / max(
        _TUKEY_THRESHOLD_MEDIANS * compute_weighted_median(rays, RESIDUAL), _MIN_TUKEY_THRESHOLD
    )
    for ray in range(RAY_COUNT):
        tukey_root = max(1 - (rays[RESIDUAL, ray] * inverse_threshold) ** 2, 0.0)
        rays[ROBUST_WEIGHT, ray] = rays[WEIGHT, ray] * tukey_root * tukey_root


@jit_inline
def _solve_normal_equations(rays: Array, variance: float, system: Array) -> None:
    for row in range(PARAMETER_COUNT):
        totals = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)  # interleaved, to hide the addition latency
        for ray in range(RAY_COUNT):
            weight = np.float64(rays[ROBUST_WEIGHT, ray] * rays[row, ray])
            totals = (
                totals[0] + weight * rays[0, ray],
                totals[1] + weight * rays[1, ray],
                totals[2] + weight * rays[2, ray],
                totals[3] + weight * rays[3, ray],
                totals[4] + weight * rays[4, ray],
                totals[5] + weight * rays[EDGE_OFFSET, ray],
            )
        for column in range(PARAMETER_COUNT + 1):
            system[row, column] = totals[column] / variance
        for column in range(PARAMETER_COUNT):
            system[row, _COVARIANCE + column] = row == column
        system[row, row] += system[row, PRIOR_PRECISION]
        system[row, STEP] += system[row, PRIOR_PRECISION] * system[row, PRIOR_OFFSET]
    # Gauss-Jordan elimination. The prior precision keeps every pivot positive.
    for pivot in range(PARAMETER_COUNT):
        scale = 1 / system[pivot, pivot]
        for column in range(PRIOR_PRECISION):
            system[pivot, column] *= scale
        for row in range(PARAMETER_COUNT):
            factor = system[row, pivot] * (row != pivot)
            for column in range(PRIOR_PRECISION):
                system[row, column] -= factor * system[pivot, column]
