"""Collects the eye's fixations while calibration targets are displayed.

The targets' units are unknown, so distances between them are fractions of their bounding box.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from pupilserve.calibration import MAX_TARGETS, Number, Point
from pupilserve.gaze.checkpoint_fields import (
    TABLE_SERIALISER,
    NonNegative,
    Table,
    create_table_validator,
)
from pupilserve.gaze.ellipse_vector import ELLIPSE_LENGTH, PUPIL_CENTRE, EllipseVector
from pupilserve.jit import jit_compile

# A fixation is one row of a table: the mean ellipse vector, then these columns.
COLUMN_COUNT = ELLIPSE_LENGTH + 10
(
    _TARGET_X,
    _TARGET_Y,
    _VELOCITY_X,  # of the target, in its units per second
    _VELOCITY_Y,
    DWELL_S,
    END_S,
    SLIP_COUNT,  # the eye model's, during the fixation
    _EYE_CENTRE_X,  # zero until a calibration fit sets it
    _EYE_CENTRE_Y,
    _EYE_CENTRE_Z,
) = range(ELLIPSE_LENGTH, COLUMN_COUNT)
TARGET = slice(_TARGET_X, _TARGET_Y + 1)
VELOCITY = slice(_VELOCITY_X, _VELOCITY_Y + 1)
EYE_CENTRE = slice(_EYE_CENTRE_X, _EYE_CENTRE_Z + 1)

# The pupil stays within the larger of these during a fixation.
_MAX_DISPERSION_RADII = 0.06  # pupil radii; under one degree
_MAX_DISPERSION_PX = 1.0

_SAME_TARGET_FRACTION = 0.08  # still resolves a 13x13 grid
_MIN_JUMP_TO_STEP_RATIO = 4.0  # distinguishes a new target from jitter or smooth motion
_STEP_DECAY_TAU_S = 0.1
_LAGGING_DWELL_WEIGHT = 0.2
_RECENCY_TAU_S = 2.0  # a fixation's score is log(dwell_s) + end_s / _RECENCY_TAU_S
_MIN_REFIT_INTERVAL_S = 0.3  # a flickering marker must not trigger a fit on every frame
_MOVING_REFIT_INTERVAL_S = 2.0


@dataclass(slots=True)
class TargetCollector:
    fixations: Annotated[
        Table, create_table_validator(COLUMN_COUNT, MAX_TARGETS), TABLE_SERIALISER
    ] = field(default_factory=lambda: np.empty((0, COLUMN_COUNT)))
    last_target: tuple[Number, Number] | None = None
    last_target_s: NonNegative = 0.0
    bounding_box: tuple[Number, Number, Number, Number] | None = None
    peak_step: NonNegative = 0.0
    """The exponentially decaying maximum of the target's displacement per frame."""
    has_target_jumped: bool = False
    """Since a fixation was last updated."""
    is_gaze_lagging: bool = False
    """The eye has not moved since the target jumped, so it is probably on the previous target."""
    pending_since_s: NonNegative | None = None
    """The time of the first target frame that no fit has used."""
    has_target_moved: bool = False
    """Smoothly, since `pending_since_s`."""

    def is_fit_due(self, target: Point | None, now_s: float) -> bool:
        """Whether a target has just ended, or has moved for `_MOVING_REFIT_INTERVAL_S`."""
        if self.pending_since_s is None:
            return False
        pending_s = now_s - self.pending_since_s
        if target is None or self._is_jump(target, now_s):
            return pending_s >= _MIN_REFIT_INTERVAL_S
        return self.has_target_moved and pending_s >= _MOVING_REFIT_INTERVAL_S

    def add_sample(
        self,
        ellipse: EllipseVector | None,
        target: Point,
        now_s: float,
        elapsed_s: float,
        slip_count: int,
    ) -> None:
        if self.pending_since_s is None:
            self.pending_since_s, self.has_target_moved = now_s, False
        velocity = self._track_target(target, now_s)
        if ellipse is None:
            return
        is_stationary = is_contiguous = False
        if len(self.fixations):
            last, (x, y, radius, _, _) = self.fixations[-1].tolist(), ellipse
            max_distance_px = max(_MAX_DISPERSION_RADII * radius, _MAX_DISPERSION_PX)
            is_stationary = math.dist((x, y), last[PUPIL_CENTRE]) < max_distance_px
            is_contiguous = last[SLIP_COUNT] == slip_count and now_s - last[END_S] < _RECENCY_TAU_S
        if self.has_target_jumped or not (is_stationary and is_contiguous):
            self.is_gaze_lagging = is_stationary and self.has_target_jumped
            self.has_target_jumped = False
            self._start_fixation(slip_count)
        dwell_s = elapsed_s * (_LAGGING_DWELL_WEIGHT if self.is_gaze_lagging else 1)
        _extend_fixation(self.fixations[-1], (*ellipse, *target, *velocity), dwell_s, now_s)

    def _track_target(self, target: Point, now_s: float) -> Point:
        """Records the target's position, and returns its velocity, which is zero for a jump."""
        velocity, last = (0.0, 0.0), self.last_target or target
        if self._is_jump(target, now_s):
            self.has_target_jumped = True
        elif target != last:
            self.has_target_moved = True
            interval_s = max(now_s - self.last_target_s, 1e-3)
            velocity = (target[0] - last[0]) / interval_s, (target[1] - last[1]) / interval_s
        self.peak_step = max(math.dist(target, last), self._get_decayed_step(now_s))
        self.last_target, self.last_target_s = target, now_s
        self.bounding_box = self._compute_bounding_box(target)
        return velocity

    def _compute_bounding_box(self, target: Point) -> tuple[float, float, float, float]:
        (x, y), (left, top, right, bottom) = target, self.bounding_box or (*target, *target)
        return min(left, x), min(top, y), max(right, x), max(bottom, y)

    def _get_decayed_step(self, now_s: float) -> float:
        return self.peak_step * math.exp(-abs(now_s - self.last_target_s) / _STEP_DECAY_TAU_S)

    def _is_jump(self, target: Point, now_s: float) -> bool:
        if self.last_target is None or target == self.last_target:
            return False
        left, top, right, bottom = self._compute_bounding_box(target)
        return math.dist(target, self.last_target) > max(
            _SAME_TARGET_FRACTION * max(right - left, bottom - top),
            _MIN_JUMP_TO_STEP_RATIO * self._get_decayed_step(now_s),
        )

    def _start_fixation(self, slip_count: int) -> None:
        if len(self.fixations) == MAX_TARGETS:
            self.fixations = np.delete(self.fixations, _find_redundant_fixation(self.fixations), 0)
        fixations = np.zeros((len(self.fixations) + 1, COLUMN_COUNT))
        fixations[:-1], fixations[-1, SLIP_COUNT] = self.fixations, slip_count
        self.fixations = fixations


def select_best_fixations(fixations: Table) -> Table:
    """The highest-scoring fixation at each target position, by greedy non-maximum suppression."""
    if not len(fixations):
        return fixations
    targets = fixations[:, TARGET]
    distances = np.linalg.norm(targets[:, None] - targets, axis=2)
    is_same_target = distances <= _SAME_TARGET_FRACTION * np.ptp(targets, axis=0).max()
    is_candidate, selected_indices = np.ones(len(fixations), bool), []
    for index in np.argsort([-_score_fixation(fixation) for fixation in fixations]):
        if is_candidate[index]:
            selected_indices.append(index)
            is_candidate &= ~is_same_target[index]
    return fixations[sorted(selected_indices)]


@jit_compile
def _score_fixation(fixation: Table) -> float:
    return float(math.log(max(fixation[DWELL_S], 1e-6)) + fixation[END_S] / _RECENCY_TAU_S)


@jit_compile
def _extend_fixation(
    fixation: Table, sample: tuple[float, ...], dwell_s: float, now_s: float
) -> None:
    """Updates the leading columns' mean. Weights increase with time, because the eye settles."""
    fixation[DWELL_S] = max(fixation[DWELL_S], 0.0) + dwell_s
    fixation[END_S] = now_s
    gain = 2 * dwell_s / (fixation[DWELL_S] + dwell_s)
    for column in range(len(sample)):
        fixation[column] += gain * (sample[column] - fixation[column])


@jit_compile
def _find_redundant_fixation(fixations: Table) -> int:
    """The index of the lower-scoring of the two fixations whose targets are closest."""
    redundant_index, min_squared_distance = 0, math.inf
    for i in range(len(fixations)):
        for j in range(i):
            dx = fixations[i, _TARGET_X] - fixations[j, _TARGET_X]
            dy = fixations[i, _TARGET_Y] - fixations[j, _TARGET_Y]
            squared_distance = dx**2 + dy**2
            if squared_distance < min_squared_distance:
                min_squared_distance = squared_distance
                is_lower = _score_fixation(fixations[i]) < _score_fixation(fixations[j])
                redundant_index = i if is_lower else j
    return redundant_index
