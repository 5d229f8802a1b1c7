"""Detection of a slip: a movement of the camera relative to the eye.

A large slip makes every frame an outlier. A small one is a change point in the observations, which
a penalised likelihood-ratio test finds.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from pupilserve.bounds import Duration
from pupilserve.gaze.centre import (
    FIXED_SHAPE_SIGMA,
    IRLS_ITERATIONS,
    CentreFit,
    Prior,
    compute_data_cost,
    compute_total_cost,
    estimate_noise,
    run_irls_step,
)
from pupilserve.gaze.checkpoint_fields import Table
from pupilserve.gaze.ellipse_vector import RADIUS, EllipseVector, X, Y
from pupilserve.gaze.observations import (
    COS_BLOCK,
    MAX_OBSERVATIONS,
    SIN_BLOCK,
    ObservationBuffer,
    evaluate_block,
)
from pupilserve.jit import jit_compile
from pupilserve.results import Vector

NOMINAL_SLIP_MM = 1.5

_OUTLIER_NOISE_MULTIPLE = 6.0  # a larger residual is a wrong ellipse or a slip
_OUTLIER_MARGIN_PX = 0.3  # one frame is noisier than an observation, which is a mean
_MIN_SLIP_OUTLIER_DURATION_S = 1.0  # longer than a blink or a transient reflection

_SPLIT_COUNTS = (3, 5, 8, 12, 16)  # the candidate numbers of observations after the change point
_MIN_COST_REDUCTION = 30.0  # in total, from fitting a second centre
# On two real videos, 3 often gives a false positive, and 9 misses a slip of 1 mm.
_MIN_COST_REDUCTION_PER_OBSERVATION = 5.0


class ChangePoint(NamedTuple):
    newer_count: int
    """The number of observations after the slip."""
    before: CentreFit
    after: CentreFit


def is_inlier(
    ellipse: EllipseVector, residual_cos: float, residual_sin: float, noise: float
) -> bool:
    """Whether one frame's residual ellipticity is consistent with the eye's centre."""
    max_residual = _OUTLIER_NOISE_MULTIPLE * noise + _OUTLIER_MARGIN_PX / ellipse[RADIUS]
    return math.hypot(residual_cos, residual_sin) < max_residual


@dataclass(slots=True)
class SlipDetector:
    outlier_duration_s: Duration = 0.0
    """An up-down counter: outlier frames add their duration, and inlier frames subtract theirs."""
    recent_observation_count: Annotated[int, Field(ge=0, le=MAX_OBSERVATIONS)] = 0
    """The number of buffered observations since `outlier_duration_s` last rose from zero."""

    def record_outlier(self, elapsed_s: float) -> bool:
        """Returns whether the outliers have now lasted long enough to be a slip."""
        if not self.outlier_duration_s:
            self.recent_observation_count = 0
        self.outlier_duration_s += elapsed_s
        return self.outlier_duration_s >= _MIN_SLIP_OUTLIER_DURATION_S

    def record_inlier(self, elapsed_s: float) -> None:
        self.outlier_duration_s = max(self.outlier_duration_s - elapsed_s, 0.0)

    def record_observation(self, evicted_index: int, previous_count: int) -> None:
        """Counts an appended observation, unless it evicted one that was already counted."""
        if not previous_count - self.recent_observation_count <= evicted_index < previous_count:
            self.recent_observation_count = min(self.recent_observation_count + 1, MAX_OBSERVATIONS)

    @staticmethod
    def find_change_point(
        observations: ObservationBuffer, joint_fit: CentreFit, prior: Prior
    ) -> ChangePoint | None:
        """The split for which two centres fit best, if significantly better than `joint_fit`."""
        newer_count, before, after = _find_best_split(
            observations.rows, observations.reference_count, joint_fit, prior
        )
        return ChangePoint(newer_count, before, after) if newer_count else None


@jit_compile
def _find_best_split(
    rows: Table, reference_count: int, joint_fit: CentreFit, prior: Prior
) -> tuple[int, CentreFit, CentreFit]:
    best_split, max_reduction = (0, joint_fit, joint_fit), _MIN_COST_REDUCTION
    for newer_count in _SPLIT_COUNTS:
        if len(rows) - newer_count >= max(reference_count, _SPLIT_COUNTS[0]):
            reduction, mean_reduction, before, after = _fit_split(
                rows, reference_count, newer_count, joint_fit, prior
            )
            if reduction > max_reduction and mean_reduction > _MIN_COST_REDUCTION_PER_OBSERVATION:
                best_split, max_reduction = (newer_count, before, after), reduction
    return best_split


@jit_compile
def _fit_split(
    rows: Table, reference_count: int, newer_count: int, joint_fit: CentreFit, prior: Prior
) -> tuple[float, float, CentreFit, CentreFit]:
    """Fits a separate centre to the newest `newer_count` rows.

    Returns the total cost reduction relative to `joint_fit`, the mean reduction for a newer row
    relative to the older rows' centre, and the fits to the older and the newer rows.
    """
    older_rows, newer_rows = rows[:-newer_count], rows[-newer_count:]
    before, after, noise, slip_prior = joint_fit, joint_fit, joint_fit.noise, prior
    for _ in range(IRLS_ITERATIONS):
        before, older_squares = run_irls_step(older_rows, before, noise, prior)
        slip_prior = Prior(before.centre, NOMINAL_SLIP_MM, before.shape, FIXED_SHAPE_SIGMA)
        after, newer_squares = run_irls_step(newer_rows, after, noise, slip_prior)
        noise = estimate_noise(older_squares + newer_squares, 2 * len(rows) - 6)
    newer_cost = compute_total_cost(newer_rows, after, noise, slip_prior)
    reduction = joint_fit.cost - compute_total_cost(older_rows, before, noise, prior) - newer_cost
    no_slip_cost = compute_data_cost(newer_rows, before.centre, before.shape, noise)
    if reference_count:
        references = rows[:reference_count]
        reference_cost = _compute_reference_cost(references, newer_rows, before.centre, noise)
        no_slip_cost = min(no_slip_cost, reference_cost)
    return reduction, (no_slip_cost - newer_cost) / newer_count, before, after


@jit_compile
def _compute_reference_cost(references: Table, rows: Table, centre: Vector, noise: float) -> float:
    """The cost of `rows` if each has the shape of its nearest reference in the image."""
    cost = 0.0
    for index in range(len(rows)):
        nearest, min_squared_distance = references[0], math.inf
        for reference in references:
            dx, dy = reference[X] - rows[index, X], reference[Y] - rows[index, Y]
            squared_distance = dx**2 + dy**2
            if squared_distance < min_squared_distance:
                nearest, min_squared_distance = reference, squared_distance
        cos = evaluate_block(nearest, COS_BLOCK, centre)
        sin = evaluate_block(nearest, SIN_BLOCK, centre)
        cost += compute_data_cost(rows[index : index + 1], centre, (cos, sin), noise)
    return cost
