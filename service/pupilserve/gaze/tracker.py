"""Runs one eye's gaze stages on each frame: the eye model, target collection and the mapper."""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, ValidationError

from pupilserve.bounds import Seconds
from pupilserve.calibration import MAX_TARGETS, Calibration, FrameSize, Point
from pupilserve.errors import InvalidInputError
from pupilserve.gaze.calibrator import CalibrationError, InsufficientTargetsError, fit_calibration
from pupilserve.gaze.checkpoint_fields import NonNegative
from pupilserve.gaze.ellipse_vector import to_ellipse_vector
from pupilserve.gaze.eye_model import EyeModel, ModelState
from pupilserve.gaze.mapper import GazeMapper
from pupilserve.gaze.optics import CameraModel
from pupilserve.gaze.targets import EYE_CENTRE, SLIP_COUNT, TargetCollector
from pupilserve.results import Gaze, Pupil, Vector

_MAX_TARGET_COORDINATE = 1e9  # in any units
_MAX_FRAME_DURATION_S = 0.25  # limits the weight of the first frame after a gap
_MAX_CLOCK_STEP_S = 60.0
_DEFAULT_FRAME_INTERVAL_S = 1 / 60  # used if the timestamp does not increase
_MIN_CENTRE_CONFIDENCE = 0.6  # for calibrating with a pupil whose size is not valid


class GazeEstimate(NamedTuple):
    """The fields of the same names in `Result`."""

    optical_axis: Vector | None = None
    diameter_mm: float | None = None
    eye_centre_mm: Vector | None = None
    gaze: Gaze | None = None
    calibration: Calibration | None = None
    calibration_problem: str | None = None


@dataclass(slots=True)
class GazeTracker:
    model: EyeModel | None = None
    collector: TargetCollector = field(default_factory=TargetCollector)
    mapper: GazeMapper | None = None
    last_fit_error: Annotated[str, Field(max_length=500)] | None = None
    frame_size: FrameSize | None = None
    last_at_s: Seconds | None = None
    monotonic_s: NonNegative = 0.0

    @classmethod
    def from_options(cls, focal_px: float | None, calibration: Calibration | None) -> Self:
        """`focal_px` defaults to the calibration's. With neither, there is no eye model."""
        focal_px = focal_px or (calibration.focal_px if calibration else None)
        model = EyeModel(CameraModel(float(focal_px))) if focal_px else None
        if model and calibration and calibration.focal_px:
            model.fix_shape(calibration.pupil_shape)
        return cls(model, mapper=GazeMapper(calibration) if calibration else None)

    @property
    def calibration(self) -> Calibration | None:
        mapper = self._get_refitted_tracker().mapper
        return mapper.calibration if mapper else None

    @property
    def calibration_problem(self) -> str | None:
        return self._get_refitted_tracker().last_fit_error

    def validate_frame(self, frame_size: tuple[int, int], target: Point | None = None) -> None:
        """Raises `InvalidInputError` if `add_frame` would. It does not change the state."""
        if target is not None and not (abs(target[0]) <= _MAX_TARGET_COORDINATE >= abs(target[1])):
            raise InvalidInputError(
                f"a target's x and y must lie within ±{_MAX_TARGET_COORDINATE:g}"
            )
        if not self.mapper:
            return
        calibration, model = self.mapper.calibration, self.model
        if calibration.frame_size != frame_size:
            raise InvalidInputError(
                "the calibration is for frames of {}x{}, and this one is {}x{}".format(
                    *calibration.frame_size, *frame_size
                )
            )
        if model and calibration.focal_px not in (None, model.camera.focal_px):
            raise InvalidInputError(
                f"the calibration is for a focal length of {calibration.focal_px:g} px, "
                f"not {model.camera.focal_px:g}"
            )

    def add_frame(
        self,
        pupil: Pupil | None,
        size_valid: bool,
        at_s: float,
        frame_size: tuple[int, int],
        target: Point | None = None,
    ) -> GazeEstimate:
        self.validate_frame(frame_size, target)
        if frame_size != self.frame_size:
            self._set_frame_size(frame_size)
        elapsed_s = self._advance_clock(at_s)
        target = None if target is None else (float(target[0]), float(target[1]))
        ellipse = to_ellipse_vector(pupil, frame_size) if pupil else None

        axis = diameter_mm = centre = gaze = calibration = error = None
        if self.collector.is_fit_due(target, self.monotonic_s):
            calibration, error = self._refit_calibration()
        if model := self.model:
            previous_state = model.state
            if ellipse and (output := model.add_ellipse(ellipse, size_valid, elapsed_s)):
                (axis, diameter_mm), centre = output, model.centre
            elif not (
                model.state is ModelState.SEARCHING or model.slip_detector.outlier_duration_s
            ):
                centre = model.centre
            # The last fit may have failed only because the centre was unknown.
            needs_refit = self.last_fit_error and not self.mapper and not target
            if needs_refit and centre and previous_state is ModelState.SEARCHING:
                calibration, error = self._refit_calibration()
        if target:
            is_usable = pupil and (size_valid or _has_reliable_centre(pupil, frame_size))
            sample, slip_count = ellipse if is_usable else None, model.slip_count if model else 0
            self.collector.add_sample(sample, target, self.monotonic_s, elapsed_s, slip_count)
        if pupil and (mapper := self.mapper):
            gaze = mapper.map_features(mapper.select_features(pupil, axis))
        return GazeEstimate(axis, diameter_mm, centre, gaze, calibration, error)

    def _set_frame_size(self, frame_size: tuple[int, int]) -> None:
        """A change of size invalidates all state that is in pixels."""
        if self.frame_size:
            self.collector, self.last_fit_error = TargetCollector(), None
            self.model = self.model and EyeModel(self.model.camera)
        self.frame_size = frame_size

    def _advance_clock(self, at_s: float) -> float:
        """Returns the frame's duration in seconds."""
        interval_s = 0.0 if self.last_at_s is None else at_s - self.last_at_s
        interval_s = interval_s if interval_s > 1e-5 else _DEFAULT_FRAME_INTERVAL_S
        self.last_at_s = float(at_s)
        if interval_s > _MAX_FRAME_DURATION_S:
            self.monotonic_s += min(interval_s, _MAX_CLOCK_STEP_S)
            return _MAX_FRAME_DURATION_S
        self.monotonic_s += interval_s
        return interval_s

    def _get_refitted_tracker(self) -> Self:
        """The state if the current target ended now. `self` is not modified."""
        if self.collector.pending_since_s is None:
            return self
        collector = replace(self.collector, fixations=self.collector.fixations.copy())
        tracker = replace(self, collector=collector)
        tracker._refit_calibration()
        return tracker

    def _refit_calibration(self) -> tuple[Calibration | None, str | None]:
        """Returns the new calibration, or else the error message."""
        model, fixations = self.model, self.collector.fixations
        self.collector.pending_since_s = None
        if model and model.state is not ModelState.SEARCHING:
            # Fixations from before a slip retain the centre that was recorded for them.
            is_current = fixations[:, SLIP_COUNT] == model.slip_count
            model = model.create_locked_copy(may_refit_shape=bool(is_current.all()))
            fixations[is_current, EYE_CENTRE] = model.centre
        try:
            with np.errstate(all="ignore"):
                calibration = fit_calibration(fixations, self.frame_size or (1, 1), model)
        except InsufficientTargetsError as error:  # a loaded calibration remains in use
            self.last_fit_error = str(error)
        except CalibrationError as error:
            self.mapper, self.last_fit_error = None, str(error)
        except (np.linalg.LinAlgError, ValidationError):
            self.mapper = None
            self.last_fit_error = "the fit is bad: the eye did not follow the targets"
        else:
            self.model, self.mapper, self.last_fit_error = model, GazeMapper(calibration), None
            return calibration, None
        return None, self.last_fit_error


def _has_reliable_centre(pupil: Pupil, frame_size: tuple[int, int]) -> bool:
    margin_px = min(pupil.x, pupil.y, frame_size[0] - 1 - pupil.x, frame_size[1] - 1 - pupil.y)
    return pupil.confidence >= _MIN_CENTRE_CONFIDENCE and margin_px >= pupil.semi_minor


def compile_kernels() -> None:
    """Runs synthetic pupils through every kernel, so that no real frame waits for compilation."""
    tracker = GazeTracker.from_options(283, None)
    for index in range(MAX_TARGETS + 1):
        x, y = 12.0 * (index % 7 - 3), 12.0 * (index % 5 - 2)
        minor = 20 * (1 - (x * x + y * y) / 110**2) ** 0.5
        angle_deg = float(np.degrees(np.arctan2(x, -y)))
        pupil = Pupil(96 + x, 96 + y, (20 * minor) ** 0.5, 20.0, minor, angle_deg, 1.0)
        tracker.add_frame(pupil, True, index / 4, (192, 192), (x, y))
