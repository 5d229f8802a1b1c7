"""The bounded set of pupil observations from which the eye's centre is estimated.

An observation is one row of a table: an ellipse vector, then one residual block for each component
of its unprojected ellipticity. A block is a linear function of the eye's centre.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from pupilserve.bounds import Duration
from pupilserve.calibration import BoundedVector, Number
from pupilserve.gaze.checkpoint_fields import TABLE_SERIALISER, Table, create_table_validator
from pupilserve.gaze.ellipse_vector import (
    ELLIPSE_LENGTH,
    ELLIPTICITY_COS,
    ELLIPTICITY_SIN,
    PUPIL_CENTRE,
    RADIUS,
    EllipseVector,
    X,
    Y,
)
from pupilserve.gaze.optics import CameraModel, unproject_ellipse
from pupilserve.gaze.vectors import ZERO_VECTOR, add_scaled, dot
from pupilserve.jit import jit_compile
from pupilserve.results import Vector

# The columns within a residual block, and the first column of each block.
_BLOCK_LENGTH = 4
_GRADIENT_X, _GRADIENT_Y, _GRADIENT_Z, _INTERCEPT = range(_BLOCK_LENGTH)
COS_BLOCK = ELLIPSE_LENGTH
SIN_BLOCK = COS_BLOCK + _BLOCK_LENGTH
COLUMN_COUNT = SIN_BLOCK + _BLOCK_LENGTH

MAX_OBSERVATIONS = 36
MAX_REFERENCE_OBSERVATIONS = 20
OBSERVATION_INTERVAL_S = 0.25  # about one for each fixation
LINEAR_RANGE_MM = 0.1  # a residual block is accurate this far from its linearisation point
_FINITE_DIFFERENCE_STEP_MM = 0.02

# Distances in the image are in pupil radii. One degree of gaze is about 0.08 radii.
_MAX_AVERAGING_DISTANCE_RADII = 0.06
_MAX_AVERAGED_FRAMES = 30
_REPLACEMENT_DISTANCE_RADII = 0.15  # so that a long fixation yields a single observation


@dataclass(slots=True)
class ObservationBuffer:
    rows: Annotated[
        Table, create_table_validator(COLUMN_COUNT, MAX_OBSERVATIONS), TABLE_SERIALISER
    ] = field(default_factory=lambda: np.empty((0, COLUMN_COUNT)))
    """Oldest first."""
    reference_count: Annotated[int, Field(ge=0, le=MAX_REFERENCE_OBSERVATIONS)] = 0
    """The number of leading rows that are never replaced. Slips are detected relative to them.

    A real eye's residual varies with the gaze direction, but is repeatable in each direction.
    """
    linearisation_point: BoundedVector = ZERO_VECTOR
    mean_ellipse: tuple[Number, Number, Number, Number, Number] = (0.0, 0.0, 0.0, 0.0, 0.0)
    """The running mean of the latest similar ellipses, which becomes the next observation."""
    averaged_frame_count: Annotated[int, Field(ge=0, le=_MAX_AVERAGED_FRAMES)] = 0
    since_observation_s: Duration = 0.0

    def add_ellipse(self, ellipse: EllipseVector, elapsed_s: float) -> bool:
        """Updates `mean_ellipse`, and returns whether `append_observation` is due."""
        self.mean_ellipse, self.averaged_frame_count = _update_running_mean(
            self.mean_ellipse, self.averaged_frame_count, ellipse
        )
        self.since_observation_s += elapsed_s
        return self.since_observation_s >= OBSERVATION_INTERVAL_S

    def append_observation(self, capacity: int) -> int:
        """Appends `mean_ellipse`, and evicts the nearest row within range or, if full, the oldest.

        Returns the evicted row's index, or the previous row count if none was evicted.
        """
        self.rows, evicted_index = _append_row(
            self.rows, self.reference_count, self.mean_ellipse, capacity
        )
        self.since_observation_s = 0.0
        return evicted_index

    def linearise_all(self, camera: CameraModel, eye_centre: Vector) -> None:
        linearise_residuals(self.rows, camera.focal_px, eye_centre)
        self.linearisation_point = eye_centre

    def linearise_newest(self, camera: CameraModel) -> None:
        linearise_residuals(self.rows[-1:], camera.focal_px, self.linearisation_point)

    def select_references(self) -> None:
        """Drops the older of the two closest rows until all remaining rows can be references."""
        centres = self.rows[:, PUPIL_CENTRE]
        distances = np.linalg.norm(centres[:, None] - centres, axis=2)
        distances[np.tril_indices(len(centres))] = np.inf
        indices = list(range(len(centres)))
        while len(indices) > MAX_REFERENCE_OBSERVATIONS:
            del indices[distances[np.ix_(indices, indices)].min(1).argmin()]
        self.rows, self.reference_count = self.rows[indices], len(indices)

    def trim_to_newest(self, count: int) -> None:
        """Drops all but the newest `count` rows, none of which remains a reference."""
        self.rows, self.reference_count = self.rows[max(len(self.rows) - count, 0) :], 0


@jit_compile
def get_ellipse(row: Table) -> EllipseVector:
    return row[X], row[Y], row[RADIUS], row[ELLIPTICITY_COS], row[ELLIPTICITY_SIN]


@jit_compile
def get_gradient(row: Table, block: int) -> Vector:
    return row[block + _GRADIENT_X], row[block + _GRADIENT_Y], row[block + _GRADIENT_Z]


@jit_compile
def evaluate_block(row: Table, block: int, eye_centre: Vector) -> float:
    """The linear approximation of one component of the ellipticity, at `eye_centre`."""
    return float(dot(get_gradient(row, block), eye_centre) + row[block + _INTERCEPT])


@jit_compile
def linearise_residuals(rows: Table, focal_px: float, eye_centre: Vector) -> None:
    """Overwrites each row's residual blocks, using forward differences about `eye_centre`."""
    basis = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    for row in rows:
        ellipse = get_ellipse(row)
        _, diameter_mm, cos, sin = unproject_ellipse(ellipse, focal_px, eye_centre)
        row[COS_BLOCK + _INTERCEPT], row[SIN_BLOCK + _INTERCEPT] = cos, sin
        for dimension in range(3):
            step_centre = add_scaled(eye_centre, _FINITE_DIFFERENCE_STEP_MM, basis[dimension])
            _, step_mm, step_cos, step_sin = unproject_ellipse(ellipse, focal_px, step_centre)
            per_mm = 1 / _FINITE_DIFFERENCE_STEP_MM if diameter_mm > 0 and step_mm > 0 else 0.0
            for block, difference in ((COS_BLOCK, step_cos - cos), (SIN_BLOCK, step_sin - sin)):
                row[block + _GRADIENT_X + dimension] = difference * per_mm
                row[block + _INTERCEPT] -= difference * per_mm * eye_centre[dimension]


@jit_compile
def _update_running_mean(
    mean: EllipseVector, count: int, ellipse: EllipseVector
) -> tuple[EllipseVector, int]:
    """Returns the new mean and count. The mean restarts if `ellipse` is too far from it."""
    x, y, radius, cos, sin = mean
    shift_radii = math.hypot(ellipse[X] - x, ellipse[Y] - y) / ellipse[RADIUS]
    shape_change = math.hypot(ellipse[ELLIPTICITY_COS] - cos, ellipse[ELLIPTICITY_SIN] - sin)
    if not count or shift_radii + shape_change > _MAX_AVERAGING_DISTANCE_RADII:
        return ellipse, 1
    count = min(count + 1, _MAX_AVERAGED_FRAMES)
    return (
        x + (ellipse[X] - x) / count,
        y + (ellipse[Y] - y) / count,
        radius + (ellipse[RADIUS] - radius) / count,
        cos + (ellipse[ELLIPTICITY_COS] - cos) / count,
        sin + (ellipse[ELLIPTICITY_SIN] - sin) / count,
    ), count


@jit_compile
def _append_row(
    rows: Table, reference_count: int, ellipse: EllipseVector, capacity: int
) -> tuple[Table, int]:
    evicted_index = min(reference_count, capacity - 1) if len(rows) >= capacity else len(rows)
    min_distance_px = _REPLACEMENT_DISTANCE_RADII * ellipse[RADIUS]
    for index in range(reference_count, len(rows)):
        distance_px = math.hypot(rows[index, X] - ellipse[X], rows[index, Y] - ellipse[Y])
        if distance_px < min_distance_px:
            evicted_index, min_distance_px = index, distance_px
    new_rows = np.zeros((len(rows) + (evicted_index == len(rows)), COLUMN_COUNT))
    for index in range(len(new_rows) - 1):
        for column in range(COLUMN_COUNT):
            new_rows[index, column] = rows[index + (index >= evicted_index), column]
    for column in range(ELLIPSE_LENGTH):
        new_rows[-1, column] = ellipse[column]
    return new_rows, evicted_index
