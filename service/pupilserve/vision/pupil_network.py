"""Runs a near-eye network on a crop, and converts its output to image coordinates."""

import math
from typing import NamedTuple

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import EyeOutput
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image

_AUGMENTATION_ZOOM = 0.75


class Prediction(NamedTuple):
    ellipse: Ellipse
    error_px: float
    """The network's estimate of its own centre error."""
    pupil_logit: float
    eye_logit: float
    openness: float
    visible_fraction: float
    crop: CropTransform


def predict_crop(model: Model, image: Image, crop: CropTransform) -> InferenceGenerator[Prediction]:
    outputs = yield from model.infer_batch(crop.crop_image(image)[None])
    return _create_prediction(crop, EyeOutput._make(outputs.tolist()[0]))


def predict_with_flip_tta(
    model: Model, image: Image, coarse: Prediction, fine: Prediction
) -> InferenceGenerator[Prediction]:
    """Test-time augmentation: reruns the full-frame `model` centred, zoomed and flipped.

    Returns `fine`, with the two centres averaged by inverse variance and the logits averaged.
    """
    x, y = fine.ellipse[:2]
    crop = coarse.crop._replace(x=x, y=y, scale=_AUGMENTATION_ZOOM * coarse.crop.scale)
    outputs = yield from model.infer_batch(crop.crop_image(image)[None, :, ::-1].copy())
    output = EyeOutput._make(outputs.tolist()[0])
    flipped = _create_prediction(crop, output._replace(x=crop.width - 1 - output.x))
    dx, dy = flipped.ellipse.x - x, flipped.ellipse.y - y
    if math.hypot(dx, dy) < 2 * fine.ellipse.semi_major:
        weight = 1 / (1 + (flipped.error_px / fine.error_px) ** 2)
        x, y = x + weight * dx, y + weight * dy
    # The zoomed crop classifies better than the full frame, so its logit replaces that one.
    pupil_logit = (fine.pupil_logit + flipped.pupil_logit) / 2
    return fine._replace(ellipse=fine.ellipse.move_to(x, y), pupil_logit=pupil_logit)


def _create_prediction(crop: CropTransform, output: EyeOutput) -> Prediction:
    radius = math.exp(output.log_radius) * crop.scale
    elongation = math.exp(math.hypot(output.ellipticity_cos, output.ellipticity_sin) / 2)
    angle_rad = math.atan2(output.ellipticity_sin, output.ellipticity_cos) / 2
    centre = crop.to_image(output.x, output.y)
    return Prediction(
        Ellipse.from_axes(*centre, radius * elongation, radius / elongation, angle_rad),
        math.exp(output.log_error_px) * crop.scale,
        output.pupil_logit,
        output.eye_logit,
        min(max(output.openness, 0.0), 1.0),
        min(max(output.visible_fraction, 0.0), 1.0),
        crop,
    )
