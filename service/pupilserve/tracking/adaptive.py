"""The default schedule: the edge fit measures every frame, and a network runs only when needed."""

from dataclasses import dataclass, field

from pupilserve.bounds import Seconds
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.observation import Observation
from pupilserve.results import EyeState
from pupilserve.tracking.eye_history import EyeHistory
from pupilserve.tracking.keyframe import Keyframe
from pupilserve.tracking.motion import MotionHistory
from pupilserve.tracking.options import TrackingOptions
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.eyelid_motion import sample_sector_intensities
from pupilserve.vision.images import Image
from pupilserve.vision.pixels import Pixels, as_pixel_view
from pupilserve.vision.pupil_detector import EyeDetection, PupilDetector
from pupilserve.vision.refine import MIN_INLIER_RATIO, is_size_valid

_SEARCH_INTERVAL_S = 3.0  # without a full search, the crop could lock onto a dark spot
_EDGELESS_SEARCH_INTERVAL_S = 0.5  # nothing else verifies a pupil with no edge
_MIN_FORECAST_STEP_RADII = 0.6  # a shorter step is within the edge fit's capture range
_MAX_FORECAST_INTERVAL_S = 0.02  # at a lower frame rate, a saccade ends before it can be forecast
_OCCLUDED_MONITOR_RADII = 0.6  # puts the innermost sectors where the pupil would reappear
_EMPTY_MONITOR_FRACTION = 1 / 12  # of the frame, so that the outermost sectors reach its sides


@dataclass(slots=True)
class AdaptiveSchedule:
    eye: EyeHistory = field(default_factory=EyeHistory)
    motion: MotionHistory = field(default_factory=MotionHistory)
    keyframe: Keyframe | None = None
    searched_at_s: Seconds = 0.0

    def reset_motion(self) -> None:
        self.keyframe = None
        self.motion.clear()

    def process_frame(
        self, image: Image, at_s: float, options: TrackingOptions, detectors: Detectors
    ) -> InferenceGenerator[Observation]:
        keyframe, previous, pixels = self.keyframe, self.eye.last_ellipse, as_pixel_view(image)
        detector = detectors.pupil_detector
        if not (keyframe and previous and keyframe.confidence is not None):
            if keyframe and keyframe.is_still_occluded(pixels, at_s):
                self.eye.record_state(keyframe.state, at_s)
                return Observation("predicted", keyframe.state, keyframe.openness)
            prior = self.eye.get_search_prior(image, at_s)
            detection = yield from detector.detect_pupil(image, prior)
            return self._set_keyframe(pixels, detection, at_s, detector)

        expected, edge, search_interval_s = previous, None, _EDGELESS_SEARCH_INTERVAL_S
        min_step_px = _MIN_FORECAST_STEP_RADII * previous.mean_radius
        is_fast = self.motion.is_fast(min_step_px, _MAX_FORECAST_INTERVAL_S)
        if is_fast and self.motion.can_forecast(at_s):
            points = yield from self.motion.predict_points(detectors.motion_model, at_s)
            expected = previous.move_to(*points[0])
        if keyframe.inlier_ratio >= MIN_INLIER_RATIO:
            edge, search_interval_s = keyframe.track_edge(pixels, expected), _SEARCH_INTERVAL_S
            size_valid = is_size_valid(edge, keyframe.visible_fraction)
            if keyframe.validate_tracked_fit(pixels, edge, size_valid, previous, at_s):
                self._record_ellipse(edge.ellipse, keyframe.state, at_s)
                confidence = keyframe.confidence * min(edge.inlier_ratio / keyframe.inlier_ratio, 1)
                pupil = edge.ellipse.to_pupil(confidence)
                return Observation(
                    "predicted", keyframe.state, keyframe.openness, pupil, size_valid
                )
            expected = edge.ellipse if edge.inlier_ratio >= MIN_INLIER_RATIO else expected
        if at_s - self.searched_at_s < search_interval_s:
            detection = yield from detector.detect_near_prior(image, expected, previous, edge)
        else:
            detection = yield from detector.detect_pupil(image, previous, edge)
        return self._set_keyframe(pixels, detection, at_s, detector)

    def _record_ellipse(self, ellipse: Ellipse, state: EyeState, at_s: float) -> None:
        self.eye.last_ellipse = ellipse
        self.eye.record_state(state, at_s)
        self.motion.add_sample(at_s, ((ellipse.x, ellipse.y),))

    def _set_keyframe(
        self, pixels: Pixels, detection: EyeDetection, at_s: float, detector: PupilDetector
    ) -> Observation:
        observation = self.eye.add_detection(detection, at_s, detector.state_thresholds)
        ellipse = detection.edge.ellipse
        if detection.is_from_search:
            self.searched_at_s = at_s
        if detection.pupil:
            self.motion.add_sample(at_s, ((ellipse.x, ellipse.y),))
        else:
            self.motion.clear()
            ellipse = self._select_monitored_circle(pixels, observation.state, ellipse, at_s)
        self.keyframe = Keyframe(
            at_s,
            observation.state,
            observation.openness,
            detection.visible_fraction,
            detection.pupil.confidence if detection.pupil else None,
            ellipse,
            detection.edge.inlier_ratio,
            detection.edge.contrast,
            sample_sector_intensities(pixels, *ellipse[:3]),
        )
        return observation

    def _select_monitored_circle(
        self, pixels: Pixels, state: EyeState, estimate: Ellipse, at_s: float
    ) -> Ellipse:
        """The circle around which eyelid motion is measured while no pupil is visible."""
        prior = self.eye.get_search_prior(pixels, at_s)
        if prior or state == "closed":
            x, y, radius, _, _ = prior or estimate
            return Ellipse(x, y, _OCCLUDED_MONITOR_RADII * radius, 0.0, 0.0)
        row_count, column_count = pixels.shape[:2]
        radius = _EMPTY_MONITOR_FRACTION * max(row_count, column_count)
        return Ellipse(column_count / 2, row_count / 2, radius, 0.0, 0.0)
