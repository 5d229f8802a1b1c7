"""One stream of frames: validation, then a pipeline, the gaze stage and the event detectors."""

import math
from typing import NamedTuple

from pupilserve.calibration import Calibration
from pupilserve.errors import InvalidInputError
from pupilserve.gaze.tracker import GazeEstimate, GazeTracker
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.observation import MAX_INTERVAL_S, MIN_INTERVAL_S, Observation
from pupilserve.results import Result, Source
from pupilserve.tracking.checkpoint import FORMAT, TrackState, read_checkpoint, write_checkpoint
from pupilserve.tracking.options import TrackingOptions
from pupilserve.tracking.pipelines import Schedule, create_pipeline
from pupilserve.tracking.roi import crop_region
from pupilserve.vision.crop import Point
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.images import Image, validate_image

_NO_GAZE = GazeEstimate()


class _Frame(NamedTuple):
    image: Image
    """The region of interest only."""
    size: tuple[int, int]
    timestamp_s: float
    interval_s: float
    target: Point | None


class Track:
    """The state of one stream. It yields its inference requests, so it runs on any engine.

    Its state changes only after a frame's last inference, so a failed frame can be retried.
    """

    def __init__(
        self, detectors: Detectors, options: TrackingOptions, checkpoint: bytes | None = None
    ) -> None:
        self._options, self._pipeline = options, create_pipeline(detectors, options)
        schedule_type = self._pipeline.schedule_types[options.mode]
        self._state: TrackState[Schedule] = TrackState(FORMAT, schedule_type())
        if checkpoint is not None:
            self._state = read_checkpoint(checkpoint, schedule_type)
        elif options.focal_px or options.calibration:
            self._state.gaze = GazeTracker.from_options(options.focal_px, options.calibration)

    @property
    def next_frame(self) -> int:
        return self._state.next_frame

    @next_frame.setter
    def next_frame(self, frame: int) -> None:
        self._state.next_frame = frame

    @property
    def calibration(self) -> Calibration | None:
        return self._state.gaze.calibration if self._state.gaze else None

    @property
    def calibration_problem(self) -> str | None:
        return self._state.gaze.calibration_problem if self._state.gaze else None

    def list_models(self) -> list[Model]:
        """The models that this track can run."""
        return self._pipeline.list_models()

    def save_checkpoint(self) -> bytes:
        """A track with the same options, restored from this, gives identical results."""
        return write_checkpoint(self._state)

    def process_frame(
        self, image: Image, timestamp_s: float, target: Point | None = None
    ) -> InferenceGenerator[Result]:
        """The result for the next frame. An invalid frame gives a `rejected` result."""
        state = self._state
        try:
            frame = self._validate_frame(image, timestamp_s, target)
            is_continuous = MIN_INTERVAL_S < frame.interval_s <= MAX_INTERVAL_S
            if frame.size != state.last_size or not is_continuous:
                state.schedule.reset_motion()
                state.last_centre = None
            observation = yield from self._pipeline.observe_frame(
                state.schedule, frame.image, float(timestamp_s)
            )
            result = self._process_observation(observation, frame)
        except InvalidInputError as error:
            return self.skip_frame(timestamp_s, "rejected", str(error))
        state.last_s, state.last_size = float(timestamp_s), frame.size
        state.next_frame += 1
        return result

    def skip_frame(self, timestamp_s: float, source: Source, error: str | None = None) -> Result:
        """The result for a dropped or rejected frame."""
        self._state.next_frame += 1
        return Result(self._state.next_frame - 1, timestamp_s, source, error=error)

    def _validate_frame(self, image: Image, timestamp_s: float, target: Point | None) -> _Frame:
        state, roi = self._state, self._options.roi
        if not math.isfinite(timestamp_s):
            raise InvalidInputError(f"timestamp_s must be a finite number, not {timestamp_s}")
        image = validate_image(image)
        size = (image.shape[1], image.shape[0])
        if target is not None:
            target = self._validate_target(target)
        if state.gaze or target:
            (state.gaze or GazeTracker()).validate_frame(size, target)
        interval_s = math.nan if state.last_s is None else float(timestamp_s) - state.last_s
        image = crop_region(image, roi) if roi else image
        return _Frame(image, size, timestamp_s, interval_s, target)

    def _validate_target(self, target: Point) -> Point:
        if not self._pipeline.supports_gaze:
            raise InvalidInputError("a face stream has no gaze, so it takes no targets")
        try:
            x, y = map(float, target)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"a target is (x, y), not {target!r:.60}") from error
        return x, y

    def _process_observation(self, observation: Observation, frame: _Frame) -> Result:
        state, options, at_s = self._state, self._options, float(frame.timestamp_s)
        pupil, gaze = observation.pupil, self._estimate_gaze(observation, frame)
        eyelids = state.eyelids.add_observation(
            observation, at_s, frame.interval_s, options.perclos_window_s
        )
        previous, centre = state.last_centre, (pupil.x, pupil.y) if pupil else None
        speed_px_s = math.dist(centre, previous) / frame.interval_s if centre and previous else None
        state.last_centre, diameter_mm = centre, gaze.diameter_mm
        if pupil and options.mm_per_px:
            diameter_mm = 2 * pupil.semi_major * options.mm_per_px
        return Result(
            state.next_frame,
            frame.timestamp_s,
            observation.source,
            pupil,
            observation.face,
            state=observation.state,
            openness=observation.openness,
            perclos=eyelids.perclos,
            speed_px_s=speed_px_s,
            diameter_mm=diameter_mm,
            closure=eyelids.closure,
            size_valid=observation.size_valid,
            closed_for_s=eyelids.closed_for_s,
            optical_axis=gaze.optical_axis,
            eye_centre_mm=gaze.eye_centre_mm,
            gaze=gaze.gaze,
            calibration=gaze.calibration,
            calibration_problem=gaze.calibration_problem,
            new_person=observation.new_person,
        )

    def _estimate_gaze(self, observation: Observation, frame: _Frame) -> GazeEstimate:
        state = self._state
        if frame.target and not state.gaze:
            state.gaze = GazeTracker()
        if not state.gaze:
            return _NO_GAZE
        pupil = observation.pupil if observation.state == "open" else None
        at_s = float(frame.timestamp_s)
        return state.gaze.add_frame(pupil, observation.size_valid, at_s, frame.size, frame.target)
