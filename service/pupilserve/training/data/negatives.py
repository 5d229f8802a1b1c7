"""Images with no eye, which a near-eye network must not classify as a closed eye."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import FaceLabel
from pupilserve.synthetic.distractors import render_distractors
from pupilserve.synthetic.texture import (
    blur_image,
    generate_smooth_noise,
    paint_disc,
    sample_log_uniform,
)
from pupilserve.training.data.rendering import render_clutter
from pupilserve.training.data.sources import DataSources, choose_item, sample_angle_rad
from pupilserve.vision.crop import CropTransform, Point
from pupilserve.vision.images import Image
from pupilserve.vision.layout import EYE_WIDTH_PX


class NegativePool:
    def __init__(self, sources: DataSources, faces: Sequence[tuple[Image, FaceLabel]]) -> None:
        self.clutter = render_clutter(1 + sources.rendered_count // 10, sources.seed)
        rng = np.random.default_rng(sources.seed)
        self._distractors = [
            render_distractors(rng, (240, 320)) for _ in range(1 + sources.rendered_count // 4)
        ]
        self._faces = [(image, label) for image, label in faces if len(label.boxes) < 2]

    def sample_patch(self, crop: CropTransform, rng: Generator) -> Image:
        """A patch of the size of `crop`."""
        patch = self._sample_fragment(crop, rng)
        # A portrait's background is small and blurred. A collage is as cluttered as a real room.
        for _ in range(rng.integers(2, 14) * (rng.random() < 0.2)):
            width, height = (
                int(size * sample_log_uniform(rng, 0.15, 0.8)) for size in patch.shape[::-1]
            )
            top, left = rng.integers(crop.height - height), rng.integers(crop.width - width)
            fragment = self._sample_fragment(crop._replace(width=width, height=height), rng)
            patch[top : top + height, left : left + width] = fragment
        return patch

    def _sample_fragment(self, crop: CropTransform, rng: Generator) -> Image:
        if self._faces and rng.random() < 0.4:
            return self._sample_non_eye_region(crop, rng)
        image = choose_item(rng, self._distractors if rng.random() < 0.8 else self.clutter)
        x, y = sample_dark_point(image, rng, (160, 120), 90)
        return crop._replace(x=x, y=y, scale=sample_log_uniform(rng, 0.6, 2.2)).crop_image(image)

    def _sample_non_eye_region(self, crop: CropTransform, rng: Generator) -> Image:
        """Background, hair, clothes or a mouth, or a face too small to resolve its pupils."""
        is_distant = crop.width >= EYE_WIDTH_PX and rng.random() < 0.08
        extent_range = (6, 12) if is_distant else (0.4, 3)  # in eye distances
        while True:
            image, label = choose_item(rng, self._faces)
            eye_distance_px = math.dist(*label.eyes)
            extent_px = eye_distance_px * sample_log_uniform(rng, *extent_range)
            if rng.random() < 0.5:
                x, y = sample_dark_point(image, rng)
            else:
                x, y = rng.uniform(0, image.shape[1]), rng.uniform(0, image.shape[0])
            crop = crop._replace(x=x, y=y, scale=extent_px / crop.width)
            if rng.random() < 0.3:
                crop = crop._replace(angle_rad=sample_angle_rad(rng))
            eye_radius_px = 0.2 * eye_distance_px
            if is_distant or not any(_is_in_crop(crop, eye, eye_radius_px) for eye in label.eyes):
                return crop.crop_image(image)


def render_blank_image(shape: tuple[int, ...], rng: Generator) -> Image:
    """A dark, saturated or uniform image, with faint JPEG artefacts and a few bright spots."""
    intensity = choose_item(rng, (rng.uniform(0, 20), rng.uniform(20, 240), rng.uniform(240, 262)))
    texture = generate_smooth_noise(rng, shape, sample_log_uniform(rng, 2, 30))
    image = intensity + texture * rng.uniform(0.1, 0.8)
    image += generate_smooth_noise(rng, shape, max(shape)) * sample_log_uniform(rng, 0.1, 10)
    spot_count = rng.integers(4) * (intensity < 20)
    for x, y in rng.uniform(0, shape[::-1], (spot_count, 2)).tolist():
        paint_disc(image, x, y, rng.uniform(0.5, 2.5), rng.uniform(20, 255))
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 100))]
    encoded = cv2.imencode(".jpg", image.clip(0, 255).astype(np.uint8), jpeg_options)[1]
    return blur_image(np.asarray(cv2.imdecode(encoded, 0)), sample_log_uniform(rng, 0.2, 1.5))


def sample_dark_point(
    image: Image, rng: Generator, centre: Point = (0, 0), max_offset_px: float = math.inf
) -> Point:
    """The darkest of up to 29 random pixels within `max_offset_px` of `centre` on each axis."""
    max_coordinates = np.array(image.shape[::-1]) - 1
    low, high = (
        np.clip(np.add(centre, sign * max_offset_px), 0, max_coordinates) for sign in (-1, 1)
    )
    columns, rows = rng.uniform(low, high, (rng.integers(1, 30), 2)).astype(int).T
    darkest_index = image[rows, columns].argmin()
    return float(columns[darkest_index]), float(rows[darkest_index])


def _is_in_crop(crop: CropTransform, point: Point, radius_px: float) -> bool:
    """Whether `point` is in `crop`, or less than `radius_px` image pixels outside it."""
    (x, y), margin_px = crop.to_patch(*point), radius_px / crop.scale
    return -margin_px < x < crop.width + margin_px and -margin_px < y < crop.height + margin_px
