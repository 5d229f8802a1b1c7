"""Both eyes of a face from one aligned crop, by the attention U-net."""

import math

import numpy as np

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import FaceCropGeometry, FaceLandmarkThresholds
from pupilserve.results import Face, FaceEye
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.face_crop import create_face_crop, get_eye_points
from pupilserve.vision.images import Image
from pupilserve.vision.layout import compute_sigmoid

_MAX_ALIGNED_OFFSET_EYE_DISTANCES = 0.17
_MIN_EYE_DISTANCE_FACE_WIDTHS = 0.15
_MAX_ITERATIONS = 3


class FaceLandmarkEstimator:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._geometry = FaceCropGeometry(**model.metadata.crop)
        self.thresholds = FaceLandmarkThresholds(**model.metadata.thresholds)

    def estimate_landmarks(
        self, image: Image, priors: list[Face]
    ) -> InferenceGenerator[list[Face]]:
        """One face for each of `priors`, in one batch. Misaligned crops are realigned and rerun."""
        faces, pending = list(priors), dict(enumerate(priors))
        for _ in range(_MAX_ITERATIONS):
            predictions = yield from self._predict_faces(image, list(pending.values()))
            for (index, prior), face in zip(list(pending.items()), predictions, strict=True):
                faces[index] = face
                if next_prior := self._get_next_prior(prior, face):
                    pending[index] = next_prior
                else:
                    del pending[index]
        return faces

    def is_face(self, face: Face) -> bool:
        """Also rejects two points on one eye, which the U-net gives if the other is not visible."""
        min_distance_px = _MIN_EYE_DISTANCE_FACE_WIDTHS * face.box.width
        has_two_eyes = math.dist(*get_eye_points(face)) > min_distance_px
        return has_two_eyes and face.confidence > self.thresholds.face_confidence

    def _get_next_prior(self, prior: Face, face: Face) -> Face | None:
        if self.is_face(face):
            return None if _is_crop_aligned(prior, face) else face
        if face.confidence < self.thresholds.retry_confidence:
            return None
        # One eye may have been outside the crop, so the next crop is wider.
        left, right = np.array(get_eye_points(prior))
        offset = (right - left) / 5
        left, right = (left - offset).tolist(), (right + offset).tolist()
        return Face(prior.box, FaceEye(left[0], left[1], 0), FaceEye(right[0], right[1], 0), 0)

    def _predict_faces(self, image: Image, priors: list[Face]) -> InferenceGenerator[list[Face]]:
        if not priors:
            return []
        shape = self._model.metadata.input_shape
        crops = [create_face_crop(*get_eye_points(face), shape, self._geometry) for face in priors]
        batch = np.array([crop.crop_image(image) for crop in crops])
        outputs = (yield from self._model.infer_batch(batch)).tolist()
        return [
            Face(
                prior.box,
                _create_eye(crop, left),
                _create_eye(crop, right),
                compute_sigmoid(left[3]),
            )
            for prior, crop, (left, right) in zip(priors, crops, outputs, strict=True)
        ]


def _create_eye(crop: CropTransform, output: list[float]) -> FaceEye:
    x, y, eye_logit, face_logit = output
    return FaceEye(*crop.to_image(x, y), compute_sigmoid(min(eye_logit, face_logit)))


def _is_crop_aligned(prior: Face, face: Face) -> bool:
    expected, actual = get_eye_points(prior), get_eye_points(face)
    max_offset_px = _MAX_ALIGNED_OFFSET_EYE_DISTANCES * math.dist(*actual)
    return max(map(math.dist, expected, actual)) < max_offset_px
