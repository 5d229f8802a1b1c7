"""Both pupils of each face in an image: the face detector, the U-net, then the eye network."""

import math
from collections.abc import Sequence

from pupilserve.errors import InvalidInputError, TooLargeError
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import ModelRepository
from pupilserve.results import Box, Face, FaceEye
from pupilserve.vision.face_crop import get_eye_points
from pupilserve.vision.face_detector import FaceDetector, apply_nms
from pupilserve.vision.face_eyes import FaceEyeEstimator, get_visible_openness
from pupilserve.vision.face_landmarks import FaceLandmarkEstimator
from pupilserve.vision.images import Image

MAX_FACES = 100
_UNET_WEIGHT = 0.5  # 0.3 to 0.5 score alike on BioID and on MUCT's val rows


class FaceLocator:
    def __init__(self, repository: ModelRepository) -> None:
        self.models = (
            repository.get_model("face_detection"),
            repository.get_model("face_landmarks"),
            repository.get_model("eye_state"),
        )
        self._detector = FaceDetector(self.models[0])
        self.landmark_estimator = FaceLandmarkEstimator(self.models[1])
        self.eye_estimator = FaceEyeEstimator(self.models[2])

    def locate_faces(
        self,
        image: Image,
        boxes: Sequence[Sequence[float]] | None = None,
        min_face_px: float | None = None,
    ) -> InferenceGenerator[list[Face]]:
        """Every face, largest first. Each of `boxes` gives a face, whatever its confidence."""
        if boxes is not None:
            _validate_face_count(len(boxes))
            priors = [_create_prior(image, Box.from_sequence(box)) for box in boxes]
            faces = yield from self.landmark_estimator.estimate_landmarks(image, priors)
        else:
            faces = yield from self.search_faces(image, min_face_px)
        refined_faces = yield from self.eye_estimator.estimate_eyes(image, faces)
        faces = list(map(self._fuse_estimates, faces, refined_faces))
        if boxes is None:
            min_confidence = self.landmark_estimator.thresholds.occluded_face_confidence
            faces = [
                face
                for face in faces
                if get_visible_openness(face) or face.confidence > min_confidence
            ]
        return sorted(faces, key=lambda face: -face.box.width * face.box.height)

    def search_faces(
        self, image: Image, min_face_px: float | None = None
    ) -> InferenceGenerator[list[Face]]:
        """The faces from the detector and the U-net, without the eye network."""
        candidates = yield from self._detector.find_candidates(image, min_face_px)
        candidates = yield from self._detector.confirm_candidates(image, candidates)
        _validate_face_count(len(candidates))
        faces = yield from self.landmark_estimator.estimate_landmarks(image, candidates)
        is_face = self.landmark_estimator.is_face
        return apply_nms([face for face in faces if is_face(face) and _is_within_box(face)], min)

    def _fuse_estimates(self, coarse: Face, fine: Face) -> Face:
        """Averages the points of the two networks, whose errors are partly independent."""
        is_plausible = coarse.confidence > self.landmark_estimator.thresholds.retry_confidence
        left, right = (
            FaceEye(
                fine_eye.x + _UNET_WEIGHT * (coarse_eye.x - fine_eye.x),
                fine_eye.y + _UNET_WEIGHT * (coarse_eye.y - fine_eye.y),
                min(fine_eye.confidence, coarse.confidence),
                fine_eye.openness if is_plausible else None,
            )
            for coarse_eye, fine_eye in (
                (coarse.image_left, fine.image_left),
                (coarse.image_right, fine.image_right),
            )
        )
        return Face(coarse.box, left, right, coarse.confidence)


def _is_within_box(face: Face) -> bool:
    """From a false box, the U-net can converge to the eyes of a neighbouring face."""
    (left, right), box = get_eye_points(face), face.box
    offset_px = math.dist(((left[0] + right[0]) / 2, (left[1] + right[1]) / 2), box.centre)
    return math.dist(left, right) < 0.7 * box.width and offset_px < 0.5 * box.width


def _validate_face_count(face_count: int) -> None:
    if face_count > MAX_FACES:
        raise TooLargeError(f"the image has at least {face_count} faces; the limit is {MAX_FACES}")


def _create_prior(image: Image, box: Box) -> Face:
    """A face with its eyes at their typical positions in `box`."""
    row_count, column_count = image.shape[:2]
    x, y, width, height = box
    is_valid_size = all(1 <= side <= 4 * max(row_count, column_count) for side in (width, height))
    if not (is_valid_size and -width < x < column_count and -height < y < row_count):
        raise InvalidInputError(
            f"{box} must have a size, and lie on the {column_count}x{row_count} image"
        )
    # Detectors give square or tall boxes, and the area varies less between them than the width.
    half_distance_px = 0.205 * math.sqrt(width * height)
    left, right = (
        FaceEye(x + width / 2 + sign * half_distance_px, y + 0.39 * height, 0) for sign in (-1, 1)
    )
    return Face(box, left, right, 0)
