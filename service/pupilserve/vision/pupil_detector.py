"""The interface of a near-eye pupil detector, and the parts that its implementations share."""

import math
from typing import NamedTuple, Protocol

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import EyeStateThresholds
from pupilserve.results import Pupil
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.crop_selection import select_full_frame_crop, select_local_crop
from pupilserve.vision.edge import EdgeFit
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image
from pupilserve.vision.layout import compute_sigmoid
from pupilserve.vision.pixels import as_pixel_view
from pupilserve.vision.pupil_network import Prediction
from pupilserve.vision.refine import create_empty_fit, is_size_valid

# Confidence decays with the predicted error on this scale, as a fraction of the frame's long side,
# so that it is independent of the resolution.
_ERROR_SCALE_FRACTION = 0.04


class EyeDetection(NamedTuple):
    pupil: Pupil | None
    edge: EdgeFit
    """With no pupil, its ellipse is the network's estimate of the occluded one."""
    eye_logit: float
    openness: float
    visible_fraction: float
    is_from_search: bool
    """The full-frame network ran, and not only the crop network."""

    @property
    def size_valid(self) -> bool:
        return self.pupil is not None and is_size_valid(self.edge, self.visible_fraction)


class PupilDetector(Protocol):
    """In each method, `tracked` is an edge fit to this image from the previous frame's ellipse."""

    models: tuple[Model, ...]
    """The full-frame model comes first."""
    state_thresholds: EyeStateThresholds

    def detect_pupil(
        self, image: Image, near: Ellipse | None = None, tracked: EdgeFit | None = None
    ) -> InferenceGenerator[EyeDetection]:
        """Searches the full frame, or one eye's extent around `near`."""

    def detect_near_prior(
        self, image: Image, expected: Ellipse, near: Ellipse | None, tracked: EdgeFit | None
    ) -> InferenceGenerator[EyeDetection]:
        """Checks the `expected` position if that is cheaper, and falls back to `detect_pupil`."""


def select_search_crop(model: Model, image: Image, near: Ellipse | None) -> CropTransform:
    """The input of the full-frame `model`: the full frame, or one eye's extent around `near`."""
    pixels, (height, width) = as_pixel_view(image), model.metadata.input_shape
    full_frame = select_full_frame_crop(pixels, width, height)
    return select_local_crop(pixels, full_frame, near) if near else full_frame


def is_search_local(model: Model, image: Image, near: Ellipse) -> bool:
    """Whether a search around `near` covers less than the full frame."""
    full_frame = select_search_crop(model, image, None)
    return select_local_crop(as_pixel_view(image), full_frame, near) != full_frame


def create_detection(
    image: Image, prediction: Prediction, edge: EdgeFit, is_from_search: bool = True
) -> EyeDetection:
    if not edge.ellipse.is_centred_in(image):
        return create_empty_detection(prediction)
    relative_error = prediction.error_px / (_ERROR_SCALE_FRACTION * max(image.shape[:2]))
    confidence = compute_sigmoid(prediction.pupil_logit) * math.exp(-relative_error)
    eyelids = (prediction.eye_logit, prediction.openness, prediction.visible_fraction)
    return EyeDetection(edge.ellipse.to_pupil(confidence), edge, *eyelids, is_from_search)


def create_empty_detection(prediction: Prediction) -> EyeDetection:
    eyelids = (prediction.eye_logit, prediction.openness, prediction.visible_fraction)
    return EyeDetection(None, create_empty_fit(prediction.ellipse), *eyelids, is_from_search=True)
