"""The state machine that finds one eye's centre, locks it, and finds it again after a slip."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Annotated, Self

from pydantic import Field

from pupilserve.calibration import BoundedVector, PupilShape
from pupilserve.gaze.centre import (
    DEFAULT_NOISE,
    FIXED_SHAPE_SIGMA,
    WEAK_PRIOR,
    CentreFit,
    Prior,
    compute_initial_centres,
    estimate_eye_centre,
    fit_linearised_centre,
)
from pupilserve.gaze.ellipse_vector import EllipseVector
from pupilserve.gaze.observations import LINEAR_RANGE_MM, MAX_OBSERVATIONS, ObservationBuffer
from pupilserve.gaze.optics import PUPIL_OFFSET_MM, CameraModel
from pupilserve.gaze.slip import NOMINAL_SLIP_MM, SlipDetector, is_inlier
from pupilserve.gaze.smoothing import DiameterSmoother
from pupilserve.results import Vector

_MAX_SEARCH_OBSERVATIONS = 16  # bounds the cost for a camera that never yields a centre
_MIN_OBSERVATIONS = 4  # with fewer, an outlier is undetectable

# The limits of a valid fit.
_MAX_RELATIVE_DEPTH_ERROR = 0.05  # also the diameter's relative standard error
_MAX_LATERAL_ERROR_MM = 1.0  # 5 degrees of the axis, comparable to a person's unknown angle kappa
_MAX_NOISE = 0.03  # twice that of the noisiest real video
_MAX_PUPIL_ELLIPTICITY = 0.1
_MAX_NOISE_PER_OBSERVATION = 0.003  # a few random ellipses loosely fit some eye by chance
_AMBIGUITY_COST_MARGIN = 6.0  # a likelihood ratio of 20

_POST_SLIP_SHAPE_SIGMA = 0.003  # a slip does not change the shape, but its estimate may be poor
_MAX_OUTPUT_OUTLIER_DURATION_S = 0.25  # beyond this, even an inlier frame has no output


class ModelState(Enum):
    SEARCHING = "searching"
    """The centre is unknown, at the start or after a large slip. Frames have no output."""
    TRACKING = "tracking"
    """The centre follows each valid fit."""
    LOCKED = "locked"
    """The centre is constant until a slip.

    A calibration compensates for its centre's error, so a refined centre would bias the gaze.
    """


@dataclass(slots=True)
class EyeModel:
    camera: CameraModel
    state: ModelState = ModelState.SEARCHING
    centre: BoundedVector = WEAK_PRIOR.centre
    """The centre with which frames are unprojected. It is undefined while `SEARCHING`."""
    best_centre: BoundedVector = WEAK_PRIOR.centre
    """The latest estimate, which differs from `centre` while `LOCKED`."""
    shape: PupilShape = WEAK_PRIOR.shape
    noise: Annotated[float, Field(ge=1e-4, le=1)] = DEFAULT_NOISE
    prior: Prior = WEAK_PRIOR
    has_slip_prior: bool = False
    """`prior` is centred on the estimate from before a slip, until the buffer is full again."""
    is_shape_fixed: bool = False
    """A calibration depends on the shape. Another shape would shift the centre, and so the gaze."""
    slip_count: Annotated[int, Field(ge=0, le=2**53)] = 0
    observations: ObservationBuffer = field(default_factory=ObservationBuffer)
    slip_detector: SlipDetector = field(default_factory=SlipDetector)
    smoother: DiameterSmoother = field(default_factory=DiameterSmoother)

    def fix_shape(self, shape: PupilShape) -> None:
        self.prior = self.prior._replace(shape=shape, shape_sigma=FIXED_SHAPE_SIGMA)
        self.is_shape_fixed = True

    def add_ellipse(
        self, ellipse: EllipseVector, size_valid: bool, elapsed_s: float
    ) -> tuple[Vector, float | None] | None:
        """Returns the optical axis and the diameter in mm. Only a valid size updates the centre."""
        if size_valid and self.observations.add_ellipse(ellipse, elapsed_s):
            self._add_observation()
        if self.state is ModelState.SEARCHING:
            return None
        axis, diameter_mm, cos, sin = self.camera.unproject_ellipse(ellipse, self.centre)
        detector, (shape_cos, shape_sin) = self.slip_detector, self.shape
        is_consistent = is_inlier(ellipse, cos - shape_cos, sin - shape_sin, self.noise)
        if not is_consistent:
            self.smoother.in_gap = True
            if size_valid:
                self._handle_outlier(elapsed_s)
                return None
        elif size_valid and detector.outlier_duration_s:
            detector.record_inlier(elapsed_s)
        if not diameter_mm or detector.outlier_duration_s > _MAX_OUTPUT_OUTLIER_DURATION_S:
            return None
        return axis, self.smoother.apply_offset(diameter_mm, elapsed_s) if is_consistent else None

    def create_locked_copy(self, may_refit_shape: bool) -> Self:
        """A copy to calibrate with, locked at the best centre and with its shape fixed."""
        model = replace(
            self,
            observations=replace(self.observations, rows=self.observations.rows.copy()),
            slip_detector=replace(self.slip_detector),
            smoother=replace(self.smoother),
        )
        if may_refit_shape and not self.has_slip_prior:
            model.prior = WEAK_PRIOR
            if _is_valid_fit(fit := model._estimate_centre(self.best_centre, self.noise)):
                model.best_centre, model.shape = fit.centre, fit.shape
            model.observations.linearise_all(self.camera, model.best_centre)
        model.fix_shape(model.shape)
        model._set_centre(model.best_centre)
        model._lock_centre()
        return model

    def _add_observation(self) -> None:
        observations, is_searching = self.observations, self.state is ModelState.SEARCHING
        capacity = _MAX_SEARCH_OBSERVATIONS if is_searching else MAX_OBSERVATIONS
        previous_count = len(observations.rows)
        evicted_index = observations.append_observation(capacity)
        self.slip_detector.record_observation(evicted_index, previous_count)
        if self.has_slip_prior and len(observations.rows) == capacity:
            self.prior, self.has_slip_prior = WEAK_PRIOR, False
            if self.is_shape_fixed:
                self.fix_shape(self.shape)
        if not is_searching:
            self._refine_centre()
            is_full = len(observations.rows) == capacity
            if self.state is ModelState.TRACKING and self.is_shape_fixed and is_full:
                self._lock_centre()
        elif self.has_slip_prior or len(observations.rows) >= _MIN_OBSERVATIONS:
            self._search_centre()

    def _search_centre(self) -> None:
        """A multi-start search, because an ellipse is consistent with two opposite tilts."""
        rows = self.observations.rows
        starts = (self.best_centre, *compute_initial_centres(rows[-1], self.camera.focal_px))
        fits = [self._estimate_centre(start, _MAX_NOISE) for start in starts]
        best = min(fits, key=lambda fit: fit.cost)
        if not best.cost < math.inf:
            return
        self.best_centre = best.centre
        is_ambiguous = any(
            fit.cost < best.cost + _AMBIGUITY_COST_MARGIN
            and math.dist(fit.centre, best.centre) > 1 + 2 * best.depth_error_mm
            for fit in fits
        )
        is_spurious = best.noise > _MAX_NOISE_PER_OBSERVATION * max(len(rows), _MIN_OBSERVATIONS)
        if _is_valid_fit(best) and not (is_ambiguous or is_spurious):
            self.observations.linearise_all(self.camera, best.centre)
            self.shape, self.noise = best.shape, best.noise
            self._set_centre(best.centre)

    def _refine_centre(self) -> None:
        observations = self.observations
        observations.linearise_newest(self.camera)
        fit = fit_linearised_centre(
            observations.rows, self.best_centre, self.shape, self.noise, self.prior
        )
        if slip := self.slip_detector.find_change_point(observations, fit, self.prior):
            newer_count, before, fit = slip
            distance_mm = math.dist(before.centre, fit.centre)
            self._register_slip(newer_count, before.centre, before.shape, distance_mm)
        is_linear = math.dist(fit.centre, observations.linearisation_point) < 2 * LINEAR_RANGE_MM
        if slip or not is_linear:
            fit = self._estimate_centre(fit.centre, self.noise)
            point = fit.centre if _is_valid_fit(fit) else self.best_centre
            observations.linearise_all(self.camera, point)
        if _is_valid_fit(fit):
            self.best_centre, self.shape, self.noise = fit.centre, fit.shape, fit.noise
            if self.state is ModelState.TRACKING:
                self._set_centre(fit.centre)
        elif slip:
            self.state = ModelState.SEARCHING

    def _estimate_centre(self, start: Vector, noise: float) -> CentreFit:
        rows = self.observations.rows
        return estimate_eye_centre(rows, self.camera.focal_px, start, noise, self.prior)

    def _handle_outlier(self, elapsed_s: float) -> None:
        if self.slip_detector.record_outlier(elapsed_s):
            newer_count = self.slip_detector.recent_observation_count
            self._register_slip(newer_count, self.best_centre, self.shape, NOMINAL_SLIP_MM)
            self.state = ModelState.SEARCHING

    def _register_slip(
        self, newer_count: int, old_centre: Vector, shape: PupilShape, distance_mm: float
    ) -> None:
        """Unlocks the centre, and replaces the observations from before the slip with a prior."""
        self.observations.trim_to_newest(newer_count)
        self.prior = Prior(
            old_centre,
            max(min(distance_mm, NOMINAL_SLIP_MM), LINEAR_RANGE_MM),
            shape if math.hypot(*shape) < _MAX_PUPIL_ELLIPTICITY else self.shape,
            FIXED_SHAPE_SIGMA if self.is_shape_fixed else _POST_SLIP_SHAPE_SIGMA,
        )
        self.state, self.has_slip_prior = ModelState.TRACKING, True
        self.slip_count += 1
        self.slip_detector.outlier_duration_s = 0.0

    def _lock_centre(self) -> None:
        self.observations.select_references()
        self.state = ModelState.LOCKED

    def _set_centre(self, centre: Vector) -> None:
        """Enters `TRACKING` at `centre`, with no step in the diameter."""
        smoother, was_searching = self.smoother, self.state is ModelState.SEARCHING
        old_centre = self.prior.centre if was_searching else self.centre
        self.state, self.centre = ModelState.TRACKING, centre
        smoother.in_gap |= was_searching
        if smoother.in_gap:
            smoother.absorb_step(old_centre[2] - PUPIL_OFFSET_MM, centre[2] - PUPIL_OFFSET_MM)
        else:
            ellipse = self.observations.mean_ellipse
            _, old_diameter_mm, _, _ = self.camera.unproject_ellipse(ellipse, old_centre)
            _, new_diameter_mm, _, _ = self.camera.unproject_ellipse(ellipse, centre)
            smoother.absorb_step(old_diameter_mm, new_diameter_mm)


def _is_valid_fit(fit: CentreFit) -> bool:
    # The depth error of a slip prior passes, so the old distance is used until the gaze varies.
    max_depth_error_mm = max(_MAX_RELATIVE_DEPTH_ERROR * fit.centre[2], 1.01 * NOMINAL_SLIP_MM)
    return (
        fit.depth_error_mm < max_depth_error_mm
        and fit.lateral_error_mm < _MAX_LATERAL_ERROR_MM
        and fit.noise < _MAX_NOISE
        and math.hypot(*fit.shape) < _MAX_PUPIL_ELLIPTICITY
    )
