"""The schedule for faces, in every mode: tracks one person, and classifies the eye state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import AfterValidator

from pupilserve.bounds import Seconds
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.observation import Observation
from pupilserve.results import Box, EyeState, Face, Source
from pupilserve.tracking.motion import OpenLoopPredictor
from pupilserve.tracking.options import TrackingOptions
from pupilserve.tracking.track_region import TrackRegion
from pupilserve.vision.crop import Point
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.face_crop import get_eye_points
from pupilserve.vision.face_eyes import get_visible_openness
from pupilserve.vision.face_locator import FaceLocator
from pupilserve.vision.images import Image
from pupilserve.vision.layout import CLOSED_OPENNESS

_VERIFY_INTERVAL_S = 0.3  # the eye network alone cannot verify that two eye-like spots are a face
_MAX_STEP_EYE_DISTANCES = 0.12  # after a longer step, the crop cuts off part of the eye
_TRACK_TIMEOUT_S = 3.0  # longer than a glance over the shoulder
_RETURN_SEARCH_INTERVAL_S = 0.5
_ORIGINAL_REGION_TIMEOUT_S = 60.0
_MAX_COORDINATE_PX = 1e6


def _validate_face(face: Face) -> Face:
    eyes = (face.image_left, face.image_right)
    lengths_px = [*face.box, *(value for eye in eyes for value in (eye.x, eye.y))]
    fractions = [face.confidence, *(v for eye in eyes for v in (eye.confidence, eye.openness or 0))]
    is_bounded = all(abs(px) <= _MAX_COORDINATE_PX for px in lengths_px) and min(face.box[2:]) > 0
    if not (is_bounded and all(0 <= fraction <= 1 for fraction in fractions)):
        raise ValueError("a face's coordinate, size, confidence or openness is out of range")
    return face


@dataclass(slots=True)
class FaceSchedule:
    face: Annotated[Face, AfterValidator(_validate_face)] | None = None
    """The last measured face, or None after a loss or a discontinuity."""
    region: TrackRegion | None = None
    original_region: TrackRegion | None = None
    """The region of the person who was lost, while another person is tracked."""
    lost_since_s: Seconds | None = None
    verified_at_s: Seconds = 0.0
    searched_at_s: Seconds = 0.0
    predictor: OpenLoopPredictor = field(default_factory=OpenLoopPredictor)

    def reset_motion(self) -> None:
        """The region is retained, so the same person is re-acquired."""
        self.face = None
        self.predictor.reset()

    def process_frame(
        self, image: Image, at_s: float, options: TrackingOptions, detectors: Detectors
    ) -> InferenceGenerator[Observation]:
        locator, previous, face, is_new_person = detectors.face_locator, self.face, None, False
        if previous and options.mode == "fixed":
            model = detectors.motion_model
            points = yield from self.predictor.predict_points(model, at_s, options.predictions)
            if points and len(points) == 2:
                return _create_observation("predicted", _move_face(previous, points))
        is_search_due = (
            self.original_region and abs(at_s - self.searched_at_s) >= _RETURN_SEARCH_INTERVAL_S
        )
        if previous and options.mode == "adaptive" and not is_search_due:
            is_verified = abs(at_s - self.verified_at_s) < _VERIFY_INTERVAL_S
            if is_verified and (face := (yield from _track_eyes(locator, image, previous))):
                self._record_face(face, image, at_s)
                return _create_observation("detected", face)
        if previous and options.mode != "detect":
            face = yield from _track_landmarks(locator, image, previous)
        if not face or is_search_due:
            faces = yield from locator.locate_faces(image)
            face, is_new_person = self._select_face(faces, face, image, at_s)
            self.searched_at_s = at_s
        self.verified_at_s = at_s
        self._record_face(face, image, at_s)
        if options.mode == "fixed":
            eye_points = get_eye_points(face) if face and not is_new_person else None
            self.predictor.record_detection(at_s, eye_points)
        return _create_observation("detected", face, is_new_person)

    def _select_face(
        self, faces: list[Face], tracked: Face | None, image: Image, at_s: float
    ) -> tuple[Face | None, bool]:
        """The face to track after a search, and whether it is another person's."""
        if not self.region:
            return (faces[0] if faces else None), False
        match = self.region.match_face(faces, image)
        if original := self.original_region:
            returned = original.match_face(faces, image)
            if returned or abs(at_s - original.updated_at_s) > _ORIGINAL_REGION_TIMEOUT_S:
                self.original_region = None
            if returned and returned is not match:
                self.region = None
                return returned, True
        if face := tracked or match:
            return face, False
        lost_s = 0 if self.lost_since_s is None else at_s - self.lost_since_s
        if faces and lost_s >= _TRACK_TIMEOUT_S:
            self.original_region = self.original_region or replace(self.region, updated_at_s=at_s)
            self.region = None
            return faces[0], True
        return None, False

    def _record_face(self, face: Face | None, image: Image, at_s: float) -> None:
        self.face = face
        if face:
            self.region = TrackRegion.from_face(face, image, at_s, self.region)
            self.lost_since_s = None
        elif self.lost_since_s is None or at_s < self.lost_since_s:
            self.lost_since_s = at_s


def _create_observation(source: Source, face: Face | None, new_person: bool = False) -> Observation:
    """The state is that of the more open visible eye, so a wink is not a closure."""
    openness = max(get_visible_openness(face), default=None) if face else None
    state: EyeState = "lost"
    if openness is not None:
        state = "closed" if openness < CLOSED_OPENNESS else "open"
    return Observation(source, state, openness, face=face, new_person=new_person)


def _track_eyes(
    locator: FaceLocator, image: Image, previous: Face
) -> InferenceGenerator[Face | None]:
    """The face from the eye network alone, if both eyes are visible near their last positions."""
    if len(get_visible_openness(previous)) < 2:
        return None
    (face,) = yield from locator.eye_estimator.estimate_eyes(image, [previous])
    previous_points, points = get_eye_points(previous), get_eye_points(face)
    max_step_px = _MAX_STEP_EYE_DISTANCES * math.dist(*previous_points)
    is_near = max(map(math.dist, previous_points, points)) < max_step_px
    return _update_box(face, previous) if is_near and len(get_visible_openness(face)) == 2 else None


def _track_landmarks(
    locator: FaceLocator, image: Image, previous: Face
) -> InferenceGenerator[Face | None]:
    (face,) = yield from locator.landmark_estimator.estimate_landmarks(image, [previous])
    if not locator.landmark_estimator.is_face(face):
        return None
    (face,) = yield from locator.eye_estimator.estimate_eyes(image, [face])
    # From a misaligned crop, the U-net can converge to a neighbouring face.
    region = TrackRegion.from_face(previous, image, 0)
    return region.match_face([_update_box(face, previous)], image)


def _move_face(face: Face, points: Sequence[Point]) -> Face:
    left, right = (
        replace(eye, x=x, y=y)
        for eye, (x, y) in zip((face.image_left, face.image_right), points, strict=True)
    )
    return _update_box(Face(face.box, left, right, face.confidence), face)


def _update_box(face: Face, previous: Face) -> Face:
    """`face` with the box of `previous`, translated and scaled with the eyes."""
    (left, right), (last_left, last_right) = get_eye_points(face), get_eye_points(previous)
    scale = max(math.dist(left, right), 1) / max(math.dist(last_left, last_right), 1)
    x = (left[0] + right[0]) / 2 + scale * (previous.box.x - (last_left[0] + last_right[0]) / 2)
    y = (left[1] + right[1]) / 2 + scale * (previous.box.y - (last_left[1] + last_right[1]) / 2)
    box = Box(x, y, scale * previous.box.width, scale * previous.box.height)
    return Face(box, face.image_left, face.image_right, face.confidence)
