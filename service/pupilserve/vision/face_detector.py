"""Candidate faces in an image, each with approximate eye positions."""

import math
from collections.abc import Callable

import numpy as np

from pupilserve.errors import InvalidInputError
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import FaceDetectionGeometry, FaceDetectionThresholds
from pupilserve.results import Box, Face, FaceEye
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.face_crop import compute_roll_rad, get_eye_points
from pupilserve.vision.images import Image

# The image's long side over the width of the smallest face.
_DEFAULT_SIZE_RATIO = 20
_MAX_SIZE_RATIO = 100
_MIN_FACE_PX = 12
_PYRAMID_RATIO = 3.6
_COARSEST_SIDE_PX = 81  # at this size, even a face that fills the image is within the trained range
_SMALL_FACE_PX = 20
# The finer pyramid level covers narrower faces. At a coarse level they are mostly false positives.
_MIN_COARSE_FACE_PX = 20
_MAX_UPRIGHT_ROLL_RAD = 0.15  # the range that the U-net was trained on
_NMS_OVERLAP = 0.5


class FaceDetector:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._geometry = FaceDetectionGeometry(**model.metadata.crop)
        self._thresholds = FaceDetectionThresholds(**model.metadata.thresholds)

    def find_candidates(
        self, image: Image, min_face_px: float | None
    ) -> InferenceGenerator[list[Face]]:
        """Searches an image pyramid from fine to coarse. Returns faces by descending score."""
        row_count, column_count = image.shape[:2]
        long_side = max(row_count, column_count)
        scale = _resolve_min_face_px(long_side, min_face_px) / self._geometry.min_face_width_px
        candidates: list[Face] = []
        min_width_px = 0
        while True:
            width, height = (
                max(96, 16 * math.ceil(round(side / scale) / 16))
                for side in (column_count, row_count)
            )
            crop = CropTransform((column_count - 1) / 2, (row_count - 1) / 2, scale, width, height)
            outputs = (yield from self._model.infer_batch(crop.crop_image(image)[None]))[0]
            candidates += [
                _create_face(crop, output)
                for output in outputs[outputs[:, 0] > self._thresholds.small_face_score].tolist()
                if self._is_candidate(output, min_width_px)
            ]
            if long_side / scale <= _COARSEST_SIDE_PX:
                return apply_nms(candidates, max)
            scale, min_width_px = scale * _PYRAMID_RATIO, _MIN_COARSE_FACE_PX

    def confirm_candidates(
        self, image: Image, candidates: list[Face]
    ) -> InferenceGenerator[list[Face]]:
        """Reruns the detector on an upright close-up of each low-scoring or rolled candidate.

        This rejects most false positives and aligns the rest, at a fifth of the U-net's cost.
        """
        confirmed = [face for face in candidates if self._is_confident(face)]
        crops = [self._create_close_up(face) for face in candidates if not self._is_confident(face)]
        if not crops:
            return confirmed
        batch = np.array([crop.crop_image(image) for crop in crops])
        detections = yield from self._model.infer_batch(batch)
        for crop, outputs in zip(crops, detections[:, :4].tolist(), strict=True):
            if output := next(filter(self._is_close_up_match, outputs), None):
                confirmed.append(_create_face(crop, output))
        return apply_nms(confirmed, max)

    def _is_candidate(self, output: list[float], min_width_px: float) -> bool:
        score, width_px = output[0], output[3]
        small, large = self._thresholds.small_face_score, self._thresholds.large_face_score
        min_score = small + min(width_px / _SMALL_FACE_PX - 1, 1) * (large - small)
        return score > min_score and width_px > min_width_px

    def _is_confident(self, face: Face) -> bool:
        is_upright = abs(compute_roll_rad(*get_eye_points(face))) < _MAX_UPRIGHT_ROLL_RAD
        return is_upright and face.confidence > self._thresholds.confident_score

    def _create_close_up(self, face: Face) -> CropTransform:
        scale = face.box.width / self._geometry.close_up_face_width_px
        side_px = round(self._geometry.close_up_side_px)
        roll_rad = compute_roll_rad(*get_eye_points(face))
        return CropTransform(*face.box.centre, scale, side_px, side_px, roll_rad)

    def _is_close_up_match(self, output: list[float]) -> bool:
        score, x, y, width = output[:4]
        centre_px = self._geometry.close_up_side_px / 2
        half_width_px = self._geometry.close_up_face_width_px / 2
        is_centred = math.hypot(x - centre_px, y - centre_px) < half_width_px
        return score > self._thresholds.close_up_score and is_centred and width > half_width_px


def apply_nms(faces: list[Face], select_area: Callable[[float, float], float]) -> list[Face]:
    """Non-maximum suppression. Returns faces by descending confidence.

    Overlap is the intersection over `select_area` of the two areas: `max` suppresses only
    duplicates, and `min` also suppresses a box inside another.
    """
    retained: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.confidence):
        overlaps = (_compute_overlap(face.box, other.box, select_area) for other in retained)
        if all(overlap < _NMS_OVERLAP for overlap in overlaps):
            retained.append(face)
    return retained


def _resolve_min_face_px(long_side: int, requested_px: float | None) -> float:
    if requested_px is None:
        return max(long_side / _DEFAULT_SIZE_RATIO, _MIN_FACE_PX)
    lower_limit_px = max(long_side / _MAX_SIZE_RATIO, _MIN_FACE_PX)
    if not lower_limit_px <= requested_px <= long_side:
        raise InvalidInputError(
            f"min_face_px must be from {lower_limit_px:g} to {long_side} for this image,"
            f" not {requested_px:g}"
        )
    return requested_px


def _create_face(crop: CropTransform, output: list[float]) -> Face:
    score, x, y, width, height, left_x, left_y, right_x, right_y = output
    (x, y), width, height = crop.to_image(x, y), width * crop.scale, height * crop.scale
    box = Box(x - width / 2, y - height / 2, width, height)
    left, right = crop.to_image(left_x, left_y), crop.to_image(right_x, right_y)
    return Face(box, FaceEye(*left, 0), FaceEye(*right, 0), score)


def _compute_overlap(a: Box, b: Box, select_area: Callable[[float, float], float]) -> float:
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(width, 0) * max(height, 0) / select_area(a.width * a.height, b.width * b.height)
