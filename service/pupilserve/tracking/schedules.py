"""The two near-eye schedules that do not track the edge: `detect`, and the paper's `fixed`."""

import math
from dataclasses import dataclass, field

from pupilserve.bounds import Fraction
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.observation import Observation
from pupilserve.tracking.eye_history import EyeHistory
from pupilserve.tracking.motion import OpenLoopPredictor
from pupilserve.tracking.options import TrackingOptions
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.images import Image
from pupilserve.vision.pupil_detector import is_search_local

_MAX_SAME_EYE_RADII = 4


@dataclass(slots=True)
class DetectSchedule:
    """Searches every full frame, and again around the last pupil if that search left the eye."""

    eye: EyeHistory = field(default_factory=EyeHistory)

    def reset_motion(self) -> None:
        """This schedule has no motion state."""

    def process_frame(
        self, image: Image, at_s: float, options: TrackingOptions, detectors: Detectors
    ) -> InferenceGenerator[Observation]:
        detector = detectors.pupil_detector
        detection = yield from detector.detect_pupil(image)
        if prior := self.eye.get_search_prior(image, at_s):
            distance_px = math.dist(detection.edge.ellipse[:2], prior[:2])
            is_missed = not detection.pupil or distance_px > _MAX_SAME_EYE_RADII * prior.semi_major
            if is_missed and is_search_local(detector.models[0], image, prior):
                detection = yield from detector.detect_pupil(image, prior)
        return self.eye.add_detection(detection, at_s, detector.state_thresholds)


@dataclass(slots=True)
class FixedSchedule:
    """Two detections, then open-loop predictions with the last size, openness and confidence."""

    detect: DetectSchedule = field(default_factory=DetectSchedule)
    predictor: OpenLoopPredictor = field(default_factory=OpenLoopPredictor)
    confidence: Fraction = 0.0
    openness: Fraction | None = None

    def reset_motion(self) -> None:
        self.predictor.reset()

    def process_frame(
        self, image: Image, at_s: float, options: TrackingOptions, detectors: Detectors
    ) -> InferenceGenerator[Observation]:
        if previous := self.detect.eye.last_ellipse:
            model = detectors.motion_model
            points = yield from self.predictor.predict_points(model, at_s, options.predictions)
            if points:
                predicted_pupil = previous.move_to(*points[0]).to_pupil(self.confidence)
                return Observation("predicted", "open", self.openness, predicted_pupil)
        observation = yield from self.detect.process_frame(image, at_s, options, detectors)
        pupil = observation.pupil if observation.state == "open" else None
        self.confidence, self.openness = pupil.confidence if pupil else 0.0, observation.openness
        self.predictor.record_detection(at_s, [(pupil.x, pupil.y)] if pupil else None)
        return observation
