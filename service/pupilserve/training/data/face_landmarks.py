"""The sampler for the attention U-net: aligned face crops with both pupils, and backgrounds."""

import math
from collections.abc import Sequence
from math import nan

import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import FaceLabel
from pupilserve.inference.metadata import Array
from pupilserve.inference.tasks import FaceCropGeometry
from pupilserve.synthetic.camera import degrade_image
from pupilserve.training.data.face_augmentation import (
    FACE_MASK_PROBABILITY,
    add_face_mask,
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
from pupilserve.vision.face_crop import create_face_crop
from pupilserve.vision.images import Image
from pupilserve.vision.layout import FACE_PX


class FaceLandmarkSampler:
    def __init__(self, sources: DataSources, geometry: FaceCropGeometry) -> None:
        self._pool, self._geometry = FacePool(sources), geometry
        self._mixture = mix_samplers(
            (0.85, self._pool.create_stratified_sampler(self._sample_face)),
            (0.15, self._sample_background),
        )
        pair_count = 1 + sources.rendered_count // 3
        self._rendered_pairs = render_pairs(
            pair_count, sources.seed, closed_fraction=0.12, infrared_fraction=0.15
        )

    def __call__(self, rng: Generator) -> Sample:
        return self._mixture(rng)

    def _sample_face(self, faces: Sequence[LabelledFace], rng: Generator) -> Sample:
        image, label = choose_item(rng, faces)
        crop = self._sample_crop(label, rng)
        patch = crop.crop_image(image)
        pupils = np.array([crop.to_patch(*eye) for eye in label.eyes])
        is_visible = np.full(2, 0 if label.is_closed else 1 if label.has_pupils else nan, float)
        has_position = label.has_pupils or label.is_closed
        if rng.random() < 0.4 and not (label.is_closed or label.has_glasses):
            eye_axis, has_position = (pupils[1] - pupils[0]) * rng.uniform(0.8, 1.12), True
            for side, eye in enumerate(choose_item(rng, self._rendered_pairs)):
                patch, pupils[side] = add_rendered_eye(patch, pupils[side], eye_axis, eye, rng)
                is_visible[side] = eye[1].visibility_label
        if rng.random() < 0.5:
            (patch, pupils), is_visible = flip_horizontal(patch, pupils[::-1]), is_visible[::-1]
        if rng.random() < FACE_MASK_PROBABILITY:
            patch = add_face_mask(patch, pupils, rng)
        if rng.random() < 0.4 and not label.has_glasses:
            patch = add_glasses(patch, pupils, rng)
        if rng.random() < (0.4 if label.has_glasses else 0.08):
            patch = add_glare(patch, pupils, rng)
        if rng.random() < 0.07:
            for side in choose_item(rng, [(0,), (1,), (0, 1)]):
                patch = self._add_occluder(patch, pupils[side], rng)
                is_visible[side] = 0
        if rng.random() < 0.1:  # a hand or a microphone
            patch = self._add_occluder(patch, rng.uniform((0, 80), FACE_PX), rng)
        is_visible[((pupils < 0) | (pupils > FACE_PX - 1)).any(1)] = 0
        patch = degrade_image(
            patch, rng, 4.5 if rng.random() < 0.15 else 2.0, augmentation_strength=0.5
        )
        return {
            "input": patch,
            "pupils": pupils * (1 if has_position else nan),
            "is_visible": is_visible,
            "has_face": 1,
        }

    def _sample_crop(self, label: FaceLabel, rng: Generator) -> CropTransform:
        crop = create_face_crop(*label.eyes, geometry=self._geometry)
        jitter = 1 if rng.random() < 0.8 else 2.6  # a caller's box is less accurately aligned
        x, y = crop.to_image(*((FACE_PX - 1) / 2 + rng.normal(0, 2.6 * jitter, 2)))
        scale = crop.scale * math.exp(rng.normal(0, 0.07 * jitter))
        angle_rad = crop.angle_rad + rng.normal(0, 0.1 * jitter)
        return crop._replace(x=x, y=y, scale=scale, angle_rad=angle_rad)

    def _add_occluder(self, patch: Image, centre: Array, rng: Generator) -> Image:
        texture = self._pool.backgrounds.sample_patch(FACE_PX, FACE_PX, rng)
        return add_occluder(patch, centre, texture, rng)

    def _sample_background(self, rng: Generator) -> Sample:
        patch = self._pool.backgrounds.sample_patch(FACE_PX, FACE_PX, rng)
        return {
            "input": degrade_image(patch, rng, 4.5),
            "pupils": np.full((2, 2), nan),
            "is_visible": np.zeros(2),
            "has_face": 0,
        }
