"""Robust estimation of the eye's centre from observations of its pupil.

One observation constrains the centre to a line, and the lines of several gaze directions intersect.
No pupil is exactly circular, so its shape, an ellipticity common to all observations, is estimated
too. The estimate is the maximum a posteriori under a Student's t likelihood and a Gaussian prior,
found by Gauss-Newton steps with iteratively reweighted least squares (IRLS).

Residuals and noise are ellipticities, so their unit is the pupil's radius.
"""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from pupilserve.calibration import BoundedVector, PupilShape
from pupilserve.gaze.checkpoint_fields import NonNegative, Table
from pupilserve.gaze.observations import (
    COS_BLOCK,
    LINEAR_RANGE_MM,
    SIN_BLOCK,
    evaluate_block,
    get_ellipse,
    get_gradient,
    linearise_residuals,
)
from pupilserve.gaze.optics import APPARENT_PUPIL_OFFSET_MM
from pupilserve.gaze.vectors import ZERO_VECTOR, add_scaled, cross, dot, normalise_vector
from pupilserve.jit import jit_compile
from pupilserve.results import Vector

Matrix = tuple[Vector, Vector, Vector]

DEFAULT_NOISE = 0.01  # typical of real videos; the prior of the noise estimate
_NOISE_PRIOR_DOF = 12  # that prior's weight decays beyond this many degrees of freedom
FIXED_SHAPE_SIGMA = 0.0005  # a prior this narrow effectively fixes the shape
_STUDENT_T_DOF = 2.0  # tolerates outliers in fewer than half of the observations
IRLS_ITERATIONS = 8
_MAX_LINEARISATIONS = 16
_MAX_STEP_TO_DEPTH_RATIO = 0.2
_NOMINAL_APPARENT_RADIUS_MM = 2.2  # of the pupil, as magnified by the cornea
_MIN_DISTANCE_MM = 15.0  # any nearer, the lens would touch the cornea
_MAX_DISTANCE_MM = 5_000.0


class Prior(NamedTuple):
    """Isotropic Gaussian priors on the eye's centre and on the pupil's shape."""

    centre: BoundedVector
    centre_sigma_mm: Annotated[NonNegative, Field(ge=0.01)]
    shape: PupilShape
    shape_sigma: Annotated[NonNegative, Field(ge=1e-4)]


WEAK_PRIOR = Prior((0.0, 0.0, 40.0), 1_000.0, (0.0, 0.0), 0.007)


class CentreFit(NamedTuple):
    centre: Vector
    shape: PupilShape
    noise: float
    cost: float
    """Twice the negative log posterior, up to a constant."""
    lateral_error_mm: float
    """The standard error perpendicular to the camera's line of sight."""
    depth_error_mm: float
    """The standard error along it."""


@jit_compile
def estimate_eye_centre(
    rows: Table, focal_px: float, centre: Vector, noise: float, prior: Prior
) -> CentreFit:
    """Finds the local optimum from the initial `centre` and `noise`, relinearising `rows` in place.

    The cost is infinite if the iteration does not converge.
    """
    shape = prior.shape
    for _ in range(_MAX_LINEARISATIONS):
        linearise_residuals(rows, focal_px, centre)
        fit = fit_linearised_centre(rows, centre, shape, noise, prior)
        step = add_scaled(fit.centre, -1.0, centre)
        step_mm, shape, noise = math.sqrt(dot(step, step)), fit.shape, fit.noise
        centre = add_scaled(centre, min(1.0, _MAX_STEP_TO_DEPTH_RATIO * centre[2] / step_mm), step)
        if not (centre[2] > _MIN_DISTANCE_MM and dot(centre, centre) < _MAX_DISTANCE_MM**2):
            break
        if step_mm < LINEAR_RANGE_MM:
            return fit
    return CentreFit(centre, prior.shape, DEFAULT_NOISE, math.inf, math.inf, math.inf)


@jit_compile
def fit_linearised_centre(
    rows: Table, centre: Vector, shape: PupilShape, noise: float, prior: Prior
) -> CentreFit:
    """Runs IRLS on the existing residual blocks, from the initial `centre`, `shape` and `noise`."""
    fit = CentreFit(centre, shape, noise, 0.0, 0.0, 0.0)
    for _ in range(IRLS_ITERATIONS):
        fit, sum_of_squares = run_irls_step(rows, fit, noise, prior)
        noise = estimate_noise(sum_of_squares, 2 * len(rows) - 3)
    cost = compute_total_cost(rows, fit, noise, prior)
    return CentreFit(fit.centre, fit.shape, noise, cost, fit.lateral_error_mm, fit.depth_error_mm)


@jit_compile
def compute_initial_centres(row: Table, focal_px: float) -> tuple[Vector, Vector]:
    """The two centres that explain one ellipse, given a nominal pupil size and no refraction."""
    x, y, radius, ellipticity_cos, ellipticity_sin = get_ellipse(row)
    ellipticity = math.hypot(ellipticity_cos, ellipticity_sin)
    major_angle_rad = math.atan2(ellipticity_sin, ellipticity_cos) / 2
    cos_tilt = (1 - ellipticity) / (1 + ellipticity)
    lateral_mm = APPARENT_PUPIL_OFFSET_MM * math.sqrt(max(1 - cos_tilt * cos_tilt, 0.0))
    ray = normalise_vector((x, y, focal_px))
    semi_major = radius * (1 + ellipticity)
    pupil_distance_mm = max(_NOMINAL_APPARENT_RADIUS_MM * focal_px / semi_major, _MIN_DISTANCE_MM)
    midpoint = add_scaled(ZERO_VECTOR, pupil_distance_mm + APPARENT_PUPIL_OFFSET_MM * cos_tilt, ray)
    minor = (-math.sin(major_angle_rad), math.cos(major_angle_rad), 0.0)
    return add_scaled(midpoint, lateral_mm, minor), add_scaled(midpoint, -lateral_mm, minor)


@jit_compile
def run_irls_step(
    rows: Table, initial: CentreFit, noise: float, prior: Prior
) -> tuple[CentreFit, float]:
    """Returns the next fit, whose `cost` is not set, and `initial`'s weighted sum of squares."""
    centre, precision = initial.centre, 1 / prior.centre_sigma_mm**2
    # The normal equations are `hessian @ step = rhs`.
    hessian = (precision, 0.0, 0.0), (0.0, precision, 0.0), (0.0, 0.0, precision)
    rhs = add_scaled(ZERO_VECTOR, precision, add_scaled(prior.centre, -1.0, centre))
    sum_of_squares, weight_sum = 0.0, 1 / prior.shape_sigma**2
    # Weighted sums of each block's residuals and gradients.
    cos_sum, sin_sum, cos_gradient, sin_gradient = 0.0, 0.0, ZERO_VECTOR, ZERO_VECTOR
    blocks = (COS_BLOCK, SIN_BLOCK)
    for row in rows:
        squared_residual = _compute_squared_residual(row, centre, initial.shape)
        weight = (_STUDENT_T_DOF + 2) / (_STUDENT_T_DOF * noise**2 + squared_residual)
        sum_of_squares += weight * squared_residual * noise**2
        weight_sum += weight
        for component in range(2):
            block = blocks[component]
            gradient = get_gradient(row, block)
            residual = weight * (evaluate_block(row, block, centre) - prior.shape[component])
            hessian = _add_outer_product(hessian, weight, gradient)
            rhs = add_scaled(rhs, -residual, gradient)
            if block == COS_BLOCK:
                cos_sum += residual
                cos_gradient = add_scaled(cos_gradient, weight, gradient)
            else:
                sin_sum += residual
                sin_gradient = add_scaled(sin_gradient, weight, gradient)

    # The shape is the residuals' weighted mean. Eliminating it (the Schur complement) leaves a
    # 3x3 system, which is solved by its adjugate.
    for residual_sum, gradient in ((cos_sum, cos_gradient), (sin_sum, sin_gradient)):
        hessian = _add_outer_product(hessian, -1 / weight_sum, gradient)
        rhs = add_scaled(rhs, residual_sum / weight_sum, gradient)
    adjugate = (
        cross(hessian[1], hessian[2]),
        cross(hessian[2], hessian[0]),
        cross(hessian[0], hessian[1]),
    )
    inverse_determinant = 1 / dot(hessian[0], adjugate[0])
    step = add_scaled(ZERO_VECTOR, inverse_determinant, _apply_matrix(adjugate, rhs))
    shape = (
        prior.shape[0] + (cos_sum + dot(cos_gradient, step)) / weight_sum,
        prior.shape[1] + (sin_sum + dot(sin_gradient, step)) / weight_sum,
    )

    # The covariance is the inverse Hessian.
    line_of_sight = normalise_vector(centre)
    depth_term = dot(line_of_sight, _apply_matrix(adjugate, line_of_sight))
    trace = adjugate[0][0] + adjugate[1][1] + adjugate[2][2]
    lateral_error_mm = math.sqrt(abs((trace - depth_term) * inverse_determinant))
    depth_error_mm = math.sqrt(abs(depth_term * inverse_determinant))
    centre = add_scaled(centre, 1.0, step)
    return CentreFit(centre, shape, noise, 0.0, lateral_error_mm, depth_error_mm), sum_of_squares


@jit_compile
def estimate_noise(sum_of_squares: float, dof: int) -> float:
    """The residuals' scale, shrunk towards `DEFAULT_NOISE` if there are few degrees of freedom."""
    prior_weight = 2 * (_NOISE_PRIOR_DOF / max(dof, _NOISE_PRIOR_DOF)) ** 2
    return math.sqrt(
        (sum_of_squares + prior_weight * DEFAULT_NOISE**2) / (max(dof, 0) + prior_weight)
    )


@jit_compile
def compute_data_cost(rows: Table, centre: Vector, shape: PupilShape, noise: float) -> float:
    """Twice the negative log likelihood of a bivariate Student's t, up to a constant."""
    cost = 0.0
    for row in rows:
        squared_residual = _compute_squared_residual(row, centre, shape)
        cost += math.log(1 + squared_residual / (_STUDENT_T_DOF * noise**2))
    return (_STUDENT_T_DOF + 2) * cost + 4 * len(rows) * math.log(noise)


@jit_compile
def compute_total_cost(rows: Table, fit: CentreFit, noise: float, prior: Prior) -> float:
    offset = add_scaled(fit.centre, -1.0, prior.centre)
    shape_distance = math.hypot(fit.shape[0] - prior.shape[0], fit.shape[1] - prior.shape[1])
    prior_cost = (
        dot(offset, offset) / prior.centre_sigma_mm**2 + (shape_distance / prior.shape_sigma) ** 2
    )
    return compute_data_cost(rows, fit.centre, fit.shape, noise) + prior_cost


@jit_compile
def _compute_squared_residual(row: Table, centre: Vector, shape: PupilShape) -> float:
    cos, sin = evaluate_block(row, COS_BLOCK, centre), evaluate_block(row, SIN_BLOCK, centre)
    return (cos - shape[0]) ** 2 + (sin - shape[1]) ** 2


@jit_compile
def _add_outer_product(matrix: Matrix, weight: float, vector: Vector) -> Matrix:
    return (
        add_scaled(matrix[0], weight * vector[0], vector),
        add_scaled(matrix[1], weight * vector[1], vector),
        add_scaled(matrix[2], weight * vector[2], vector),
    )


@jit_compile
def _apply_matrix(matrix: Matrix, vector: Vector) -> Vector:
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)
