"""The default detector: a network on the full frame, a second on a crop, and the edge fit."""

import math

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import CascadeThresholds, EyeStateThresholds, PupilCropGeometry
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.crop_selection import MIN_SCALE, select_zoomed_crop
from pupilserve.vision.edge import EdgeFit
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image
from pupilserve.vision.pupil_detector import (
    EyeDetection,
    PupilDetector,
    create_detection,
    create_empty_detection,
    select_search_crop,
)
from pupilserve.vision.pupil_network import Prediction, predict_crop, predict_with_flip_tta
from pupilserve.vision.refine import (
    HIGH_INLIER_RATIO,
    SMALL_RADIUS_PX,
    VALID_INLIER_RATIO,
    create_empty_fit,
    refine_ellipse,
)

_CONFIRMING_INLIER_RATIO = 0.6  # above this, the edge fit substitutes for the full-frame network
# These three are in crop pixels, or relative to the crop's scale.
_MAX_EDGELESS_ERROR_PX = 1.0
_MAX_ALIGNED_OFFSET_PX = 5.0
_MAX_ALIGNED_SCALE_RATIO = 1.3


class CascadeDetector(PupilDetector):
    def __init__(self, search_model: Model, crop_model: Model) -> None:
        self.models = (search_model, crop_model)
        self.state_thresholds = EyeStateThresholds(**search_model.metadata.thresholds)
        self._search_model, self._crop_model = search_model, crop_model
        self._thresholds = CascadeThresholds(**crop_model.metadata.thresholds)
        self._geometry = PupilCropGeometry(**crop_model.metadata.crop)

    def detect_pupil(
        self, image: Image, near: Ellipse | None = None, tracked: EdgeFit | None = None
    ) -> InferenceGenerator[EyeDetection]:
        return self._search_frame(image, near, tracked, None)

    def detect_near_prior(
        self, image: Image, expected: Ellipse, near: Ellipse | None, tracked: EdgeFit | None
    ) -> InferenceGenerator[EyeDetection]:
        thresholds = self._thresholds
        fine, edge = yield from self._predict_and_fit(image, expected, tracked)
        is_confident = (
            fine.pupil_logit > thresholds.confident_pupil_logit
            and fine.visible_fraction > thresholds.confident_visible_fraction
        )
        is_confirmed = (
            fine.pupil_logit > thresholds.visible_pupil_logit
            and edge.inlier_ratio > _CONFIRMING_INLIER_RATIO
        )
        is_glint = tracked is not None and tracked.contrast > 0 > edge.contrast
        if (is_confident or is_confirmed) and not is_glint and edge.ellipse.is_centred_in(image):
            return create_detection(image, fine, edge, is_from_search=False)
        cached = None if is_glint else (fine, edge)
        return (yield from self._search_frame(image, near, tracked, cached))

    def _search_frame(
        self,
        image: Image,
        near: Ellipse | None,
        tracked: EdgeFit | None,
        cached: tuple[Prediction, EdgeFit] | None,
    ) -> InferenceGenerator[EyeDetection]:
        """`cached` is a second-stage result, which is reused if the search leads to its crop."""
        model, thresholds = self._search_model, self._thresholds
        coarse = yield from predict_crop(model, image, select_search_crop(model, image, near))
        zoomed_crop = select_zoomed_crop(coarse.crop, coarse.ellipse)
        if zoomed_crop and coarse.pupil_logit > thresholds.candidate_pupil_logit:
            coarse = yield from predict_crop(model, image, zoomed_crop)
        if (
            coarse.pupil_logit < thresholds.candidate_pupil_logit
            or coarse.eye_logit < thresholds.candidate_eye_logit
        ):
            return create_empty_detection(coarse)
        if coarse.pupil_logit > thresholds.confident_pupil_logit:
            edge = refine_ellipse(image, coarse, tracked)
            if edge.inlier_ratio > HIGH_INLIER_RATIO:  # more accurate than the second stage
                return create_detection(image, coarse, edge)
        if not (cached and self._is_crop_aligned(cached[0].crop, coarse.ellipse)):
            cached = yield from self._predict_and_fit(image, coarse.ellipse, tracked)
        fine, edge = cached
        # The stages are complementary: the first lacks resolution, and the second lacks context.
        fused = fine._replace(pupil_logit=(coarse.pupil_logit + fine.pupil_logit) / 2)
        is_candidate = fine.pupil_logit > thresholds.augmentation_pupil_logit
        if is_candidate and not self._is_confident(fused, edge):
            fused = yield from predict_with_flip_tta(model, image, coarse, fine)
            if not edge.inlier_ratio:
                edge = edge._replace(ellipse=fused.ellipse)
            elif edge.inlier_ratio < VALID_INLIER_RATIO:
                edge = refine_ellipse(image, fused)
        if self._is_pupil_visible(coarse, fused, edge):
            return create_detection(image, fused, edge)
        return create_empty_detection(coarse)

    def _is_pupil_visible(self, coarse: Prediction, fused: Prediction, edge: EdgeFit) -> bool:
        """Accepts if the eye logit and the pupil logit both pass their thresholds.

        With a high inlier ratio, it accepts on the pupil logit alone, or on a confident eye with a
        large ellipse and a full-frame pupil logit above `low_contrast_pupil_logit`.
        """
        thresholds = self._thresholds
        is_eye = (
            coarse.eye_logit > thresholds.confident_eye_logit
            or fused.eye_logit > thresholds.confident_crop_eye_logit
        )
        is_pupil = fused.pupil_logit > thresholds.visible_pupil_logit
        is_low_contrast_pupil = (
            is_eye
            and edge.ellipse.mean_radius > SMALL_RADIUS_PX
            and coarse.pupil_logit > thresholds.low_contrast_pupil_logit
        )
        has_complete_edge = edge.inlier_ratio > HIGH_INLIER_RATIO
        return (is_eye and is_pupil) or (has_complete_edge and (is_pupil or is_low_contrast_pupil))

    def _is_confident(self, prediction: Prediction, edge: EdgeFit) -> bool:
        if edge.inlier_ratio >= VALID_INLIER_RATIO:
            return prediction.pupil_logit > self._thresholds.confident_pupil_logit
        is_precise = prediction.error_px < _MAX_EDGELESS_ERROR_PX * prediction.crop.scale
        return is_precise and prediction.pupil_logit > self._thresholds.edgeless_pupil_logit

    def _predict_and_fit(
        self, image: Image, expected: Ellipse, tracked: EdgeFit | None
    ) -> InferenceGenerator[tuple[Prediction, EdgeFit]]:
        """Runs the second stage, and again if its crop was misaligned and the fit is poor."""
        for _ in range(2):
            fine = yield from predict_crop(self._crop_model, image, self._create_crop(expected))
            if fine.pupil_logit < self._thresholds.candidate_pupil_logit:
                return fine, create_empty_fit(fine.ellipse)
            edge, expected = refine_ellipse(image, fine, tracked), fine.ellipse
            if self._is_crop_aligned(fine.crop, expected) or edge.inlier_ratio > HIGH_INLIER_RATIO:
                break
        return fine, edge

    def _create_crop(self, pupil: Ellipse) -> CropTransform:
        height, width = self._crop_model.metadata.input_shape
        scale = max(pupil.semi_major / self._geometry.semi_major_px, MIN_SCALE)
        return CropTransform(pupil.x, pupil.y, scale, width, height)

    def _is_crop_aligned(self, crop: CropTransform, pupil: Ellipse) -> bool:
        """Whether `pupil` is near the centre of `crop`, at about the nominal size."""
        ideal = self._create_crop(pupil)
        return (
            math.hypot(ideal.x - crop.x, ideal.y - crop.y) < _MAX_ALIGNED_OFFSET_PX * crop.scale
            and 1 / _MAX_ALIGNED_SCALE_RATIO < ideal.scale / crop.scale < _MAX_ALIGNED_SCALE_RATIO
        )
