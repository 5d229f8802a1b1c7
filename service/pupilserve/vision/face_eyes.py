"""Each eye of a face from its own crop: the pupil's centre, the openness and the visibility."""

import math
from collections.abc import Sequence

import numpy as np

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import EyeCropGeometry, FaceEyeThresholds
from pupilserve.results import Face, FaceEye
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.face_crop import create_eye_crops, get_eye_points
from pupilserve.vision.images import Image
from pupilserve.vision.layout import CLOSED_OPENNESS, LOGITS_PER_OPENNESS, compute_sigmoid

_LOGITS_PER_LOG_ERROR = 4


class FaceEyeEstimator:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._geometry = EyeCropGeometry(**model.metadata.crop)
        self._thresholds = FaceEyeThresholds(**model.metadata.thresholds)

    def estimate_eyes(self, image: Image, faces: Sequence[Face]) -> InferenceGenerator[list[Face]]:
        """`faces` with their eyes measured, in one batch. A hidden eye keeps its position."""
        if not faces:
            return []
        shape, thresholds = self._model.metadata.input_shape, self._thresholds
        crops = [
            crop
            for face in faces
            for crop in create_eye_crops(*get_eye_points(face), shape, self._geometry)
        ]
        batch = np.array([crop.crop_image(image) for crop in crops])
        batch[1::2] = batch[1::2, :, ::-1]  # the network is trained on left eyes only
        outputs = (yield from self._model.infer_batch(batch)).tolist()
        min_logits = []
        for left, right in zip(outputs[::2], outputs[1::2], strict=True):
            right[0] = shape[1] - 1 - right[0]
            if min(left[3], right[3]) >= thresholds.visible_eye_logit:
                min_logits += [thresholds.visible_eye_logit] * 2
            else:
                min_logits += [thresholds.single_visible_eye_logit] * 2
        eyes = list(map(self._create_eye, crops, outputs, min_logits))
        return [
            Face(face.box, left, right, face.confidence)
            for face, left, right in zip(faces, eyes[::2], eyes[1::2], strict=True)
        ]

    def _create_eye(self, crop: CropTransform, output: list[float], min_logit: float) -> FaceEye:
        x, y, openness, eye_logit, log_error_px = output
        visible_logit = eye_logit - min_logit
        open_logit = (openness - CLOSED_OPENNESS) * LOGITS_PER_OPENNESS
        log_precision = math.log(self._thresholds.half_confidence_error_px) - log_error_px
        precise_logit = log_precision * _LOGITS_PER_LOG_ERROR
        confidence = compute_sigmoid(min(visible_logit, open_logit, precise_logit))
        if visible_logit < 0:
            return FaceEye(crop.x, crop.y, confidence)
        return FaceEye(*crop.to_image(x, y), confidence, min(max(openness, 0.0), 1.0))


def get_visible_openness(face: Face) -> list[float]:
    """The openness of each visible eye."""
    return [eye.openness for eye in (face.image_left, face.image_right) if eye.openness is not None]
