"""A near-eye image with its ground truth, and VCF's training sample for one crop of it."""

import math
from dataclasses import dataclass, replace
from math import nan
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import EyeLabel
from pupilserve.inference.metadata import Array
from pupilserve.synthetic.camera import degrade_image
from pupilserve.synthetic.eye import PupilGroundTruth
from pupilserve.training.data.sources import Sample, flip_horizontal
from pupilserve.vision.crop import CropTransform, convert_to_uint8
from pupilserve.vision.images import Image
from pupilserve.vision.layout import EYE_HEIGHT_PX

_WIDE_OPENNESS = 0.55
_NARROW_OPENNESS = 0.38  # after blurring, a narrower eye with a visible pupil appears closed


@dataclass(frozen=True)
class Scene:
    """An image and its ground truth. `has_pupil` and `has_eye` are 1, 0 or NaN."""

    image: Image
    has_pupil: float = 0
    has_eye: float = 0
    x: float = nan
    y: float = nan
    semi_major: float = nan
    semi_minor: float = nan
    angle_deg: float = nan
    openness: float = nan
    visible_fraction: float = nan
    centre_tolerance_px: float = 0
    log_size_tolerance: float = 0
    is_label_noisy: bool = False

    @classmethod
    def from_rendering(cls, image: Image, truth: PupilGroundTruth) -> Self:
        has_pupil, openness, visible_fraction = (
            truth.visibility_label,
            truth.openness,
            truth.visible_fraction,
        )
        if has_pupil == 0 and openness > _WIDE_OPENNESS:  # the pupil's position is not inferable
            return cls(image, 0, 1, openness=openness, visible_fraction=visible_fraction)
        ellipse = (truth.x, truth.y, truth.semi_major, truth.semi_minor, truth.angle_deg)
        is_narrow = has_pupil == 1 and openness < _NARROW_OPENNESS
        return cls(
            image, has_pupil, 1, *ellipse, openness, visible_fraction, is_label_noisy=is_narrow
        )

    @classmethod
    def from_label(cls, label: EyeLabel, is_noisy: bool) -> Self:
        image = convert_to_uint8(label.load_image())
        if not label.visible:
            return cls(image, 0, 1, is_label_noisy=is_noisy)
        ellipse = (label.x, label.y, label.semi_major, label.semi_minor, label.angle_deg)
        scene = cls(image, 1, 1, *ellipse)
        if is_noisy:
            return replace(scene, centre_tolerance_px=1.2, log_size_tolerance=0.35)
        return scene


def simulate_overexposure(scene: Scene, rng: Generator) -> Scene:
    """A step in the camera's gain, which may saturate everything except the pupil."""
    if not (scene.visible_fraction > 0.9 and scene.semi_major > 0):
        return scene
    patch = CropTransform(scene.x, scene.y, scene.semi_minor / 4, 16, 16).sample_image(scene.image)
    pupil_intensity, iris_intensity = np.median(patch[6:10, 6:10]), np.median(patch)
    if pupil_intensity > 0.65 * iris_intensity or iris_intensity < 1:
        return scene
    image = cv2.convertScaleAbs(scene.image, alpha=255 / iris_intensity * rng.uniform(0.6, 1.15))
    return replace(scene, image=image, log_size_tolerance=0.05)


def create_sample(
    patch: Image,
    scene: Scene,
    crop: CropTransform,
    rng: Generator,
    max_pixel_size_px: float,
    margin_px: int = 0,
) -> Sample:
    """Augments `patch`, which is `crop` of `scene`, and converts the labels to its coordinates.

    `max_pixel_size_px` limits the simulated loss of resolution. `margin_px` is the width of the
    letterbox padding on the left and on the right.
    """
    centre = np.array(crop.to_patch(scene.x, scene.y))
    angle_rad = math.radians(scene.angle_deg) - crop.angle_rad
    if rng.random() < 0.5:
        (patch, centre), angle_rad = flip_horizontal(patch, centre), -angle_rad
    augmentation_strength = 1.0 if rng.random() < 0.5 else 0.25
    patch = degrade_image(patch, rng, max_pixel_size_px, augmentation_strength)
    if margin_px:
        patch[:, :margin_px] = patch[:, [margin_px]]
        patch[:, -margin_px:] = patch[:, [-margin_px - 1]]
    radius_px = math.sqrt(scene.semi_major * scene.semi_minor) / crop.scale
    _simulate_frame_border(patch, centre, radius_px, rng)

    has_pupil, has_eye = scene.has_pupil, scene.has_eye
    openness, visible_fraction = scene.openness, scene.visible_fraction
    outside_px = max(*-centre, *(centre - (crop.width - 1, crop.height - 1)))
    if outside_px > 0:
        has_pupil = 0 if outside_px > radius_px or not has_pupil else nan
        has_eye, centre, visible_fraction = nan, centre * nan, nan
        openness = nan if openness < _WIDE_OPENNESS else openness
    log_axis_ratio = math.log(scene.semi_major / scene.semi_minor)
    ellipticity = log_axis_ratio * math.cos(2 * angle_rad), log_axis_ratio * math.sin(2 * angle_rad)
    return {
        "input": patch,
        "ellipse": np.array([*centre, math.log(radius_px), *ellipticity]),
        "tolerance": np.array([scene.centre_tolerance_px / crop.scale, scene.log_size_tolerance]),
        "has_pupil": has_pupil,
        "has_eye": has_eye,
        "is_label_noisy": scene.is_label_noisy,
        "openness": openness,
        "visible_fraction": visible_fraction,
    }


def _simulate_frame_border(patch: Image, centre: Array, radius_px: float, rng: Generator) -> None:
    """In 15% of patches, pads one side up to or across the pupil, by replication or with black."""
    if rng.random() > 0.15 or math.isnan(centre[0] + radius_px):
        return
    side_index = int(rng.integers(4))
    height, width = patch.shape
    border_distances_px = (centre[1], width - 1 - centre[0], height - 1 - centre[1], centre[0])
    padding_px = int(border_distances_px[side_index] - radius_px * rng.uniform(0.2, 3))
    padding_px = min(padding_px, EYE_HEIGHT_PX // 3)
    if padding_px > 0:
        rotated = np.rot90(patch, side_index)
        rotated[:padding_px] = rotated[padding_px] if rng.random() < 0.6 else rng.integers(8)
