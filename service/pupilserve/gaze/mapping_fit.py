"""Fits a mapping from feature vectors to targets.

Leave-one-out validation selects the model and rejects outliers, which are targets that the eye did
not fixate. Errors are fractions of the diagonal of the targets' bounding box.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pupilserve.calibration import Mapping
from pupilserve.gaze.checkpoint_fields import Table
from pupilserve.gaze.mapper import MIN_DENOMINATOR

MIN_TARGETS = 5
MIN_SPREAD_RATIO = 0.12  # the smallest principal standard deviation over the largest
MAX_ERROR = 0.08  # 3 or 4 degrees on a typical screen, beyond which gaze is unusable

_MIN_QUADRATIC_TARGETS = 8  # six coefficients, one target left out, and one degree of freedom
# An outlier's error exceeds both of these.
_MIN_OUTLIER_ERROR = 0.04
_MIN_OUTLIER_ERROR_RATIO = 4.0  # relative to the other targets' mean error
_COMPLEXITY_PENALTY = 1.3  # the factor by which more terms, an outlier or a lag must cut the error

# Ridge penalties on the perspective coefficients. With few targets, those coefficients may be
# underdetermined once a target is left out.
_MIN_WEAK_RIDGE_TARGETS = 7
_STRONG_RIDGE = 0.1  # any value from 0.03 up suits the Pupil Core recording
_WEAK_RIDGE = 1e-3

_PURSUIT_LAGS_S = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)  # of the eye behind a moving target

# Columns of a design matrix, whose terms are 1, u, v, uu, uv and vv.
_LINEAR_TERMS = slice(1, 3)
_NON_CONSTANT_TERMS = slice(1, None)


class FeatureType(Enum):
    OPTICAL_AXIS = auto()
    """A unit vector."""
    PUPIL_CENTRE = auto()
    """(x, y, 1) in pixels."""


class MappingModel(NamedTuple):
    term_count: int
    perspective: bool
    angular: bool


HOMOGRAPHY = MappingModel(3, perspective=True, angular=False)  # a screen, or a scene camera
ANGULAR = MappingModel(3, perspective=True, angular=True)  # targets in degrees
AFFINE = MappingModel(3, perspective=False, angular=False)
QUADRATIC = MappingModel(6, perspective=False, angular=False)


class CandidateFit(NamedTuple):
    model: MappingModel
    inlier_indices: NDArray[np.intp]
    coefficients: Table
    """Those of x's terms, of y's terms, and of u and v in the denominator."""
    leave_one_out_errors: Table
    """One for each inlier."""
    rank: tuple[bool, float]
    """Whether the fit is invalid, and its penalised error. The lowest is the best."""


class MappingFit(NamedTuple):
    """The best candidate, with the normalisation of its features and targets."""

    candidate: CandidateFit
    projection: Table
    target_mean: Table
    target_diagonal: float

    def to_mapping(self) -> Mapping:
        """Raises `ValidationError` if a coefficient is not finite or is out of range."""
        model, coefficients = self.candidate.model, self.candidate.coefficients
        divisor, numerators = np.array([1, *coefficients[-2:]]), np.zeros((2, QUADRATIC.term_count))
        numerators[:, : model.term_count] = coefficients[:-2].reshape(2, -1) * self.target_diagonal
        numerators[:, : len(divisor)] += self.target_mean[:, None] * divisor
        x, y = numerators.tolist()
        return Mapping(
            projection=self.projection.tolist(),
            angular=model.angular,
            x=x,
            y=y,
            divisor=divisor.tolist(),
        )


def fit_mapping(
    feature_type: FeatureType, features: Table, targets: Table, velocities: Table
) -> MappingFit:
    """`features` is (n, 3). `targets` and their `velocities` per second are (n, 2)."""
    if feature_type is FeatureType.OPTICAL_AXIS:
        projection, models = _compute_mean_axis_rotation(features), [HOMOGRAPHY, ANGULAR]
    else:
        projection, models = _compute_normalising_transform(features), [AFFINE]
    if len(features) >= _MIN_QUADRATIC_TARGETS:
        models.append(QUADRATIC)
    homogeneous = features @ projection.T
    points = homogeneous[:, :2] / homogeneous[:, 2:]

    mean, diagonal = targets.mean(0), float(np.hypot(*np.ptp(targets, axis=0)))
    targets = _correct_pursuit_lag(points, (targets - mean) / diagonal, velocities / diagonal)
    candidates = [_fit_with_outlier_rejection(model, points, targets) for model in models]
    best = min(candidates, key=lambda candidate: candidate.rank)
    return MappingFit(best, projection, mean, diagonal)


def compute_principal_spreads(points: Table) -> list[float]:
    """The standard deviations along the principal axes, largest first."""
    return list(np.linalg.svd(points - points.mean(0), compute_uv=False) / np.sqrt(len(points)))


def _compute_mean_axis_rotation(axes: Table) -> Table:
    """The rotation that takes the mean of `axes` to +z."""
    x, y, z = axes.mean(0)
    rows = np.array([(-z, 0, x), (x * y, -x * x - z * z, y * z), (x, y, z)])
    rotation: Table = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return rotation


def _compute_normalising_transform(centres: Table) -> Table:
    """The similarity transform that gives `centres` a zero mean and a unit extent."""
    (x, y, _), scale = centres.mean(0), 1 / np.ptp(centres, axis=0).max()
    return np.array([(scale, 0, -x * scale), (0, scale, -y * scale), (0, 0, 1)])


def _correct_pursuit_lag(points: Table, targets: Table, velocities: Table) -> Table:
    """Shifts moving targets back in time, if a lag significantly reduces the median residual."""
    if not velocities.any() or len(points) < 2 * _MIN_QUADRATIC_TARGETS:
        return targets
    design = _build_design_matrix(QUADRATIC, points)
    residual_projector = np.eye(len(points)) - design @ np.linalg.pinv(design)
    errors = [
        np.median(np.hypot(*(residual_projector @ (targets - lag_s * velocities)).T))
        for lag_s in _PURSUIT_LAGS_S
    ]
    if min(errors) * _COMPLEXITY_PENALTY < errors[0]:
        return targets - _PURSUIT_LAGS_S[int(np.argmin(errors))] * velocities
    return targets


def _build_design_matrix(model: MappingModel, points: Table) -> Table:
    if model.angular:
        tangents = np.hypot(*points.T)[:, None] + 1e-12
        points = points * np.arctan(tangents) / tangents
    u, v = points.T
    return np.array([np.ones_like(u), u, v, u * u, u * v, v * v][: model.term_count]).T


def _fit_with_outlier_rejection(model: MappingModel, points: Table, targets: Table) -> CandidateFit:
    """Backward elimination of up to a quarter of the targets, as one outlier can mask another."""
    design, inliers = _build_design_matrix(model, points), np.arange(len(points))
    min_count = _MIN_QUADRATIC_TARGETS if model is QUADRATIC else MIN_TARGETS
    min_count = max(min_count, len(inliers) - len(inliers) // 4)
    best, removed_error = None, 0.0
    while True:
        coefficients, errors, training_errors = _fit_leave_one_out(
            model, design[inliers], targets[inliers]
        )
        held_out_errors = errors.diagonal()
        mean_error = held_out_errors.mean()
        # At a corner, the held-out error overstates the error between targets and the training
        # error understates it, so models are ranked by their product.
        penalty = _COMPLEXITY_PENALTY ** (model.term_count / 3 - 2 * len(inliers))
        is_valid = mean_error < MAX_ERROR and _is_well_conditioned(model, targets[inliers])
        rank = (not is_valid, mean_error * training_errors.mean() * penalty)
        min_outlier_error = max(_MIN_OUTLIER_ERROR, _MIN_OUTLIER_ERROR_RATIO * mean_error)
        if best is None or removed_error > min_outlier_error:
            best = CandidateFit(model, inliers, coefficients, held_out_errors, rank)
        if len(inliers) <= min_count or held_out_errors.max() < _MIN_OUTLIER_ERROR:
            return best
        # Remove the target without which the others' sum of squared errors is lowest.
        worst_index = ((errors**2).sum(1) - held_out_errors**2).argmin()
        removed_error, inliers = held_out_errors[worst_index], np.delete(inliers, worst_index)


def _is_well_conditioned(model: MappingModel, targets: Table) -> bool:
    """Targets on a conic, such as a ring, a cross or two rows, underdetermine a quadratic."""
    if model is not QUADRATIC:
        return True
    design = _build_design_matrix(model, (targets - targets.mean(0)) / targets.std(0))
    spreads = compute_principal_spreads(design[:, _NON_CONSTANT_TERMS])
    return spreads[-1] > MIN_SPREAD_RATIO * spreads[0]


def _fit_leave_one_out(
    model: MappingModel, design: Table, targets: Table
) -> tuple[Table, Table, Table]:
    """Solves the normal equations of all leave-one-out fits, and of the full fit, in one batch.

    Returns the full fit's coefficients, a matrix whose [i, j] is the error at target j of the fit
    without target i, and the full fit's error at each target.
    """
    target_count, term_count = design.shape
    x_columns, y_columns, divisor_columns = (
        slice(term_count),
        slice(term_count, -2),
        slice(-2, None),
    )
    linear_terms = design[:, _LINEAR_TERMS]
    # The direct linear transform: numerator - target * (divisor - 1) = target, for each target and
    # axis. A last block of zeros leaves nothing out, and so gives the full fit.
    blocks = np.zeros((target_count + 1, 2, 2 * term_count + 2))
    blocks[:-1, 0, x_columns] = blocks[:-1, 1, y_columns] = design
    if model.perspective:
        blocks[:-1, :, divisor_columns] = -targets[:, :, None] * linear_terms[:, None]
    ridge_weight = _STRONG_RIDGE if target_count < _MIN_WEAK_RIDGE_TARGETS else _WEAK_RIDGE
    ridge = np.diag([0] * 2 * term_count + [ridge_weight * linear_terms.var()] * 2)
    transposed = blocks.transpose(0, 2, 1)
    grams, moments = transposed @ blocks, transposed @ np.vstack([targets, (0, 0)])[:, :, None]
    total_gram, total_moment = grams.sum(0) + ridge + 1e-10 * np.eye(len(ridge)), moments.sum(0)
    solutions = np.linalg.solve(total_gram - grams, total_moment - moments)[:, :, 0]
    divisors = np.maximum(1 + solutions[:, divisor_columns] @ linear_terms.T, MIN_DENOMINATOR)
    dx = solutions[:, x_columns] @ design.T / divisors - targets[:, 0]
    dy = solutions[:, y_columns] @ design.T / divisors - targets[:, 1]
    errors = np.hypot(dx, dy)
    return solutions[-1], errors[:-1], errors[-1]
