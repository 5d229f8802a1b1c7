"""The sampler for the eye state network: crops of one eye of a face."""

import math
from collections.abc import Sequence
from math import nan

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import FaceLabel
from pupilserve.inference.tasks import EyeCropGeometry
from pupilserve.synthetic.camera import degrade_image
from pupilserve.training.data.face_augmentation import (
    add_dark_lens,
    add_glare,
    add_glasses,
    add_occluder,
    add_rendered_eye,
)
from pupilserve.training.data.face_pool import FacePool, LabelledFace
from pupilserve.training.data.rendering import render_pairs
from pupilserve.training.data.sources import (
    DataSources,
    Sample,
    choose_item,
    flip_horizontal,
    mix_samplers,
)
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.face_crop import create_eye_crops
from pupilserve.vision.images import Image
from pupilserve.vision.layout import CLOSED_OPENNESS, EYE_CROP_HEIGHT_PX, EYE_CROP_WIDTH_PX

_SIZE_PX = (EYE_CROP_WIDTH_PX, EYE_CROP_HEIGHT_PX)
# Within these margins of `CLOSED_OPENNESS`, the open or closed label is unknown.
_RENDERED_OPENNESS_MARGIN = 0.03
_LABELLED_OPENNESS_MARGIN = 0.12  # eyelid labels have an error of about one pixel


class FaceEyeSampler:
    """Real and rendered eyes, open, closed or occluded, and regions that a lost track drifts to."""

    def __init__(self, sources: DataSources, geometry: EyeCropGeometry) -> None:
        self._pool, self._geometry = FacePool(sources), geometry
        self._mixture = mix_samplers(
            (0.9, self._pool.create_stratified_sampler(self._sample_eye)),
            (0.07, self._pool.create_stratified_sampler(self._sample_non_eye_region)),
            (0.03, self._sample_background),
        )
        pair_count = 1 + sources.rendered_count // 3
        pairs = render_pairs(pair_count, sources.seed, closed_fraction=0.3, infrared_fraction=0.3)
        self._rendered_eyes = [eye for pair in pairs for eye in pair]

    def __call__(self, rng: Generator) -> Sample:
        return self._mixture(rng)

    def _sample_eye(self, faces: Sequence[LabelledFace], rng: Generator) -> Sample:
        image, label = choose_item(rng, faces)
        side = int(rng.integers(2))
        crop = self._sample_crop(label, side, rng)
        # Head pitch foreshortens the eye vertically.
        height = round(crop.height * math.exp(rng.normal(0.02, 0.08)))
        crop, y_scale = crop._replace(height=height), crop.height / height
        patch = cv2.resize(crop.crop_image(image), _SIZE_PX, interpolation=cv2.INTER_CUBIC)
        eyes = (np.array([crop.to_patch(*eye) for eye in label.eyes]) + 0.5) * (1, y_scale) - 0.5
        pupil, has_position = eyes[side], label.has_pupils or label.is_closed
        openness = 0 if label.is_closed else min(label.openness[side] * y_scale, 1)
        if label.is_closed is not None:
            is_closed = float(label.is_closed)
        elif label.has_pupils and math.isnan(openness):
            is_closed = 0  # a labelled pupil was visible
        else:
            is_closed = _classify_openness(openness, _LABELLED_OPENNESS_MARGIN)
        if rng.random() < (0.1 if label.is_closed or label.has_glasses else 0.33):
            eye = choose_item(rng, self._rendered_eyes)
            eye_axis = (eyes[1] - eyes[0]) * rng.uniform(0.82, 1.12)
            patch, position = add_rendered_eye(patch, pupil, eye_axis, eye, rng)
            pupil, has_position, openness = np.array(position), True, eye[1].openness
            is_closed = _classify_openness(openness, _RENDERED_OPENNESS_MARGIN)
        if side:
            patch, pupil = flip_horizontal(patch, pupil)
        if rng.random() < 0.08:
            occlude_eye = add_dark_lens if rng.random() < 0.5 else add_occluder
            texture = self._pool.backgrounds.sample_patch(*_SIZE_PX, rng)
            return _create_negative(occlude_eye(patch, pupil, texture, rng), rng)
        if rng.random() < 0.4 and not label.has_glasses:
            patch = add_glasses(patch, pupil[None], rng)
        if rng.random() < (0.4 if label.has_glasses else 0.08):
            patch = add_glare(patch, pupil[None], rng)
        return {
            "input": _simulate_camera(patch, rng),
            "pupil": pupil * (1 if has_position else nan),
            "openness": openness,
            "is_closed": is_closed,
            "has_eye": 1,
        }

    def _sample_non_eye_region(self, faces: Sequence[LabelledFace], rng: Generator) -> Sample:
        """A hard negative: a brow, a nostril or a mouth resembles a closed eye."""
        image, label = choose_item(rng, faces)
        crop = self._sample_crop(label, 0, rng)
        offset = rng.uniform((-0.7, -0.7), (1.7, 1.4))  # in eye distances
        if rng.random() < 0.3:
            offset = rng.normal((0, -0.33), (0.12, 0.05))
        x, y = crop.to_image(*(offset * self._geometry.eye_distance_px + np.divide(_SIZE_PX, 2)))
        crop = crop._replace(x=x, y=y)
        eyes = np.array([crop.to_patch(*eye) for eye in label.eyes])
        if ((eyes > -3) & (eyes < np.add(_SIZE_PX, 2))).all(1).any():
            return self._sample_non_eye_region(faces, rng)
        return _create_negative(crop.crop_image(image), rng)

    def _sample_background(self, rng: Generator) -> Sample:
        return _create_negative(self._pool.backgrounds.sample_patch(*_SIZE_PX, rng), rng)

    def _sample_crop(self, label: FaceLabel, side: int, rng: Generator) -> CropTransform:
        """The eye's crop with the U-net's error, or in 25% the error of the previous frame's."""
        crop = create_eye_crops(*label.eyes, geometry=self._geometry)[side]
        shift_px = (
            rng.normal(0, 2.4, 2) if rng.random() < 0.75 else rng.uniform(-1, 1, 2) * (12, 10)
        )
        x, y = np.add(crop[:2], shift_px * crop.scale).tolist()
        scale = crop.scale * math.exp(rng.normal(0, 0.1))
        return crop._replace(x=x, y=y, scale=scale, angle_rad=crop.angle_rad + rng.normal(0, 0.1))


def _classify_openness(openness: float, margin: float) -> float:
    """1 for closed, 0 for open, and NaN within `margin` of the threshold."""
    return float(openness < CLOSED_OPENNESS) if abs(openness - CLOSED_OPENNESS) > margin else nan


def _simulate_camera(patch: Image, rng: Generator) -> Image:
    return degrade_image(patch, rng, 4.0 if rng.random() < 0.2 else 2.2, augmentation_strength=0.7)


def _create_negative(patch: Image, rng: Generator) -> Sample:
    return {
        "input": _simulate_camera(patch, rng),
        "pupil": np.full(2, nan),
        "openness": nan,
        "is_closed": nan,
        "has_eye": 0,
    }
