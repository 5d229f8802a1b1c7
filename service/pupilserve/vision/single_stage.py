"""The detector of the VCF paper: one network on the full frame, followed by the edge fit."""

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import EyeStateThresholds
from pupilserve.vision.edge import EdgeFit
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image
from pupilserve.vision.pupil_detector import (
    EyeDetection,
    PupilDetector,
    create_detection,
    select_search_crop,
)
from pupilserve.vision.pupil_network import predict_crop
from pupilserve.vision.refine import refine_ellipse


class SingleStageDetector(PupilDetector):
    """Reports a pupil whatever its logit, as the paper's network is not trained on closed eyes."""

    def __init__(self, model: Model) -> None:
        self.models, self._model = (model,), model
        self.state_thresholds = EyeStateThresholds(**model.metadata.thresholds)

    def detect_pupil(
        self, image: Image, near: Ellipse | None = None, tracked: EdgeFit | None = None
    ) -> InferenceGenerator[EyeDetection]:
        crop = select_search_crop(self._model, image, near)
        prediction = yield from predict_crop(self._model, image, crop)
        return create_detection(image, prediction, refine_ellipse(image, prediction, tracked))

    def detect_near_prior(
        self, image: Image, expected: Ellipse, near: Ellipse | None, tracked: EdgeFit | None
    ) -> InferenceGenerator[EyeDetection]:
        return self.detect_pupil(image, near, tracked)
