"""Background images with no face, from uniform to as cluttered as a real room."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import EyeLabel, FaceLabel
from pupilserve.synthetic.texture import sample_log_uniform
from pupilserve.training.data.rendering import render_clutter
from pupilserve.training.data.sources import DataSources, choose_item, sample_angle_rad
from pupilserve.vision.crop import CropTransform, convert_to_uint8
from pupilserve.vision.images import Image

_COLLAGE_PX = 224


class BackgroundPool:
    def __init__(self, sources: DataSources, faces: Sequence[tuple[Image, FaceLabel]]) -> None:
        """The labels of `faces` must have a box for every face in the image."""
        self._faces = faces
        count, rng = 1 + sources.rendered_count // 5, np.random.default_rng(sources.seed)
        self._clutter = render_clutter(count, sources.seed)
        # Close-ups of eyes, skin and fur are hard negatives: they contain parts of a face.
        eye_labels = sources.get_labels(EyeLabel)[::4]
        self._clutter += [convert_to_uint8(label.load_image()) for label in eye_labels]
        self._collages = [self._create_collage(rng) for _ in range(count)]

    def sample_patch(self, width: int, height: int, rng: Generator) -> Image:
        if rng.random() < 0.5:
            return self._sample_fragment(width, height, rng)
        x, y = rng.uniform(0.3, 0.7, 2) * _COLLAGE_PX
        scale = sample_log_uniform(rng, 0.25, 1.5) if rng.random() < 0.5 else rng.uniform(0.8, 1.5)
        crop = CropTransform(x, y, scale, width, height, sample_angle_rad(rng))
        return crop.crop_image(choose_item(rng, self._collages))

    def _create_collage(self, rng: Generator) -> Image:
        """Many fragments, dense and sharp, unlike the small, blurred background of a portrait."""
        collage = self._sample_fragment(_COLLAGE_PX, _COLLAGE_PX, rng)
        sizes = [int(sample_log_uniform(rng, 14, 130)) for _ in range(rng.integers(15, 80))]
        for size in sorted(sizes, reverse=True):
            mask = np.zeros((size, size), np.uint8)
            if rng.random() < 0.5:
                axes = (size - 1, size * rng.uniform(0.3, 1))
                cv2.ellipse(mask, ((size / 2, size / 2), axes, rng.uniform(0, 180)), 1, -1)
            else:
                corners = rng.integers(size, size=(6, 2), dtype=np.int32)
                cv2.fillConvexPoly(mask, cv2.convexHull(corners), 1)
            top, left = rng.integers(_COLLAGE_PX - size, size=2)
            window = collage[top : top + size, left : left + size]
            np.copyto(window, self._sample_fragment(size, size, rng), where=mask > 0)
        return cv2.GaussianBlur(collage, (3, 3), 0.6)

    def _sample_fragment(self, width: int, height: int, rng: Generator) -> Image:
        """Clutter, or a region of a face image that is off every face or far smaller than one."""
        if self._faces and rng.random() < 0.7:
            image, label = choose_item(rng, self._faces)
            boxes, min_extent_fraction = label.boxes, 0.08
        else:
            image, boxes, min_extent_fraction = choose_item(rng, self._clutter), (), 0.25
        extent_px = min(image.shape) * sample_log_uniform(rng, min_extent_fraction, 0.7)
        x, y = rng.uniform(0.1, 0.9, 2) * image.shape[::-1]
        for left, top, box_width, box_height in boxes:
            distance_px = math.dist((x, y), (left + box_width / 2, top + box_height / 2))
            if extent_px > 0.4 * box_width and distance_px < 0.5 * extent_px + 0.15 * box_width:
                return self._sample_fragment(width, height, rng)
        crop = CropTransform(x, y, extent_px / width, width, height, sample_angle_rad(rng))
        return crop.crop_image(image)
