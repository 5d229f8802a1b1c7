"""Samplers for the near-eye networks: full frames, and crops around a pupil."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import EyeLabel, FaceLabel
from pupilserve.inference.tasks import PupilCropGeometry
from pupilserve.synthetic.remote_eye import IRIS_PX, PATCH_CENTRE, SIDE_PX, blend_eye
from pupilserve.synthetic.texture import blur_image, paint_disc, sample_log_uniform
from pupilserve.training.data.eye_scenes import Scene, create_sample, simulate_overexposure
from pupilserve.training.data.negatives import NegativePool, render_blank_image, sample_dark_point
from pupilserve.training.data.rendering import render_eyes, render_pairs
from pupilserve.training.data.sources import (
    DataSources,
    Sample,
    Sampler,
    choose_item,
    mix_samplers,
    sample_angle_rad,
    translate_crop,
)
from pupilserve.vision.crop import CropTransform, Point, convert_to_uint8
from pupilserve.vision.face_crop import compute_roll_rad
from pupilserve.vision.images import Image
from pupilserve.vision.layout import EYE_WIDTH_PX, IRIS_PER_EYE_DISTANCE

_MAX_LABELLED_COUNT = 15_000  # all of these images are in memory
_MIN_SEMI_MAJOR_PX = 2.0  # in a zoomed-out full frame
_PUPIL_RADIUS_PER_EYE_DISTANCE = 0.04


class _NearEyeSampler(ABC):
    """A mixture of rendered eyes, labelled eyes, eyes in face images, and negatives.

    A subclass defines how each is cropped.
    """

    def __init__(self, sources: DataSources, input_shape: tuple[int, ...]) -> None:
        self._height, self._width = input_shape
        eyes = render_eyes(sources.rendered_count, sources.seed)
        self._rendered_scenes = [Scene.from_rendering(*eye) for eye in eyes]
        pair_count = 1 + sources.rendered_count // 3
        pairs = render_pairs(pair_count, sources.seed, closed_fraction=0.42, infrared_fraction=0.65)
        self._remote_scenes = [Scene.from_rendering(*eye) for pair in pairs for eye in pair]
        labels = sources.get_labels(EyeLabel)
        self._labelled_scenes = [
            Scene.from_label(label, sources.has_noisy_labels)
            for label in labels[:: 1 + len(labels) // _MAX_LABELLED_COUNT]
        ]
        faces = [
            (convert_to_uint8(label.load_image()), label)
            for label in sources.get_labels(FaceLabel)
            if math.isfinite(label.eyes[0][0])
        ]
        self._open_faces = [(image, label) for image, label in faces if label.has_pupils]
        self._closed_faces = [(image, label) for image, label in faces if label.is_closed]
        self._negatives = NegativePool(sources, faces)
        labelled_weight = (0.14 if sources.has_noisy_labels else 0.85) * bool(labels)
        self._mixture = mix_samplers(
            (0.52, partial(self._sample_scene, self._rendered_scenes)),
            (0.24, self._sample_remote_eye),
            (labelled_weight, partial(self._sample_scene, self._labelled_scenes)),
            (0.035 * bool(self._open_faces), self._sample_open_face_eye),
            (0.035 * bool(self._closed_faces), self._sample_closed_face_eye),
            *self._list_negative_samplers(),
        )

    def __call__(self, rng: Generator) -> Sample:
        return self._mixture(rng)

    @abstractmethod
    def _list_negative_samplers(self) -> list[tuple[float, Sampler]]:
        """The mixture's components that have no pupil, with their weights."""

    @abstractmethod
    def _crop_near_eye(self, scene: Scene, point: Point, rng: Generator) -> Sample:
        """A sample around `point` of an image of one eye."""

    @abstractmethod
    def _crop_face_eye(
        self, scene: Scene, point: Point, eye_distance_px: float, rng: Generator
    ) -> Sample:
        """A sample around the eye at `point` of an image of a face."""

    def _sample_margin_px(self, rng: Generator) -> int:
        """The width of the letterbox padding on the left and on the right."""
        return 0

    def _sample_rotated_crop(self, scale: float, rng: Generator) -> CropTransform:
        angle_rad = rng.normal(0, 0.22) + math.pi * (rng.random() < 0.15)
        if rng.random() < 0.15:
            angle_rad = sample_angle_rad(rng)
        return CropTransform(0, 0, scale, self._width, self._height, angle_rad)

    def _sample_scene(self, scenes: Sequence[Scene], rng: Generator) -> Sample:
        scene = choose_item(rng, scenes)
        if rng.random() < 0.04:
            scene = simulate_overexposure(scene, rng)
        return self._crop_near_eye(scene, _select_eye_point(scene, rng), rng)

    def _sample_remote_eye(self, rng: Generator) -> Sample:
        """Most are blended into a real face, so real skin, brows and glasses do not imply open."""
        scene = choose_item(rng, self._remote_scenes)
        if self._open_faces and rng.random() < 0.65:
            image, label = choose_item(rng, self._open_faces)
            pupils = (label.left, label.right)
            scale = IRIS_PER_EYE_DISTANCE * math.dist(*pupils) / IRIS_PX
            face_crop = CropTransform(
                *choose_item(rng, pupils), scale, SIDE_PX, SIDE_PX, compute_roll_rad(*pupils)
            )
            identity_crop = CropTransform(*PATCH_CENTRE, 1, SIDE_PX, SIDE_PX)
            blended = blend_eye(face_crop.crop_image(image), scene.image, identity_crop)
            scene = replace(scene, image=blended)
        return self._crop_near_eye(scene, _select_eye_point(scene, rng), rng)

    def _sample_open_face_eye(self, rng: Generator) -> Sample:
        image, label = choose_item(rng, self._open_faces)
        point, eye_distance_px = choose_item(rng, label.eyes), math.dist(*label.eyes)
        radius_px = _PUPIL_RADIUS_PER_EYE_DISTANCE * eye_distance_px
        scene = Scene(image, 1, 1, *point, radius_px, radius_px, 0, is_label_noisy=True)
        scene = replace(scene, centre_tolerance_px=0.012 * eye_distance_px, log_size_tolerance=0.35)
        return self._crop_face_eye(scene, point, eye_distance_px, rng)

    def _sample_closed_face_eye(self, rng: Generator) -> Sample:
        image, label = choose_item(rng, self._closed_faces)
        scene = Scene(image, 0, 1, openness=0, visible_fraction=0)
        return self._crop_face_eye(scene, choose_item(rng, label.eyes), math.dist(*label.eyes), rng)

    def _sample_negative(self, rng: Generator) -> Sample:
        crop = self._sample_rotated_crop(1, rng)
        patch = self._negatives.sample_patch(crop, rng)
        sample = create_sample(patch, Scene(patch), crop, rng, 3.0, self._sample_margin_px(rng))
        if rng.random() < 0.15:
            # No augmentation: noise and exposure would mask the low contrast that makes it hard.
            sample["input"] = render_blank_image(patch.shape, rng)
        return sample


class FullFrameSampler(_NearEyeSampler):
    """Letterboxed frames, with the pupil at any position and size."""

    def _list_negative_samplers(self) -> list[tuple[float, Sampler]]:
        return [(0.3, self._sample_negative)]

    def _sample_margin_px(self, rng: Generator) -> int:
        """A portrait or square frame fills only the central columns of the input."""
        return round(self._width * (1 - choose_item(rng, [1, 1, 1, 0.93, 0.7, 0.7, 0.52])) / 2)

    def _crop_near_eye(self, scene: Scene, point: Point, rng: Generator) -> Sample:
        scale = CropTransform.from_image(scene.image, self._width, self._height).scale
        scale *= sample_log_uniform(rng, 0.48, 1.55)
        if scene.has_pupil == 1 and rng.random() < 0.12:  # the eye is a small part of the frame
            max_scale = scene.semi_major / _MIN_SEMI_MAJOR_PX
            scale = max(scale, min(scale * rng.uniform(1.5, 3), max_scale))
        scale = max(scale, scene.semi_major / (0.38 * self._height))  # unchanged by a NaN
        return self._crop_frame(scene, point, scale, rng)

    def _crop_face_eye(
        self, scene: Scene, point: Point, eye_distance_px: float, rng: Generator
    ) -> Sample:
        scale = eye_distance_px * rng.uniform(0.7, 1.2) / self._width
        return self._crop_frame(scene, point, scale, rng)

    def _crop_frame(self, scene: Scene, point: Point, scale: float, rng: Generator) -> Sample:
        margin_px = self._sample_margin_px(rng)
        x = margin_px + (self._width - 2 * margin_px - 1) * rng.beta(1.8, 1.8)
        y = (self._height - 1) * rng.beta(1.8, 1.8)
        if scene.openness > 0.6 and scene.semi_major > 0 and rng.random() < 0.03:
            outside_px = scene.semi_major / scale * rng.uniform(0, 2)  # the pupil leaves the frame
            y = choose_item(rng, (-outside_px, self._height + outside_px))
        crop = translate_crop(self._sample_rotated_crop(scale, rng), point, x, y)
        patch = crop.crop_image(scene.image)
        if max(scene.image.shape) < 0.7 * scale * self._width and rng.random() < 0.7:
            patch = self._replace_padding(patch, scene.image, crop, rng)
        if rng.random() < 0.33:
            radius_px = scene.semi_major / scale if scene.semi_major > 0 else self._height / 10
            self._add_clutter(patch, x, y, radius_px * rng.uniform(2.5, 6), rng)
        max_pixel_size_px = 3.0 * self._width / EYE_WIDTH_PX
        return create_sample(patch, scene, crop, rng, max_pixel_size_px, margin_px)

    def _replace_padding(
        self, patch: Image, image: Image, crop: CropTransform, rng: Generator
    ) -> Image:
        """Replaces the replicated border of `image` in `patch` with a negative, or with black."""
        row_count, column_count = image.shape
        corners = ((0, 0), (column_count, 0), (column_count, row_count), (0, row_count))
        outline = np.array([crop.to_patch(*corner) for corner in corners], np.int32)
        alpha = cv2.fillConvexPoly(np.zeros(patch.shape, "f"), outline, 1)
        background = self._negatives.sample_patch(self._sample_rotated_crop(1, rng), rng)
        background = background * rng.choice([0, 0.5, 1, 1])
        alpha = blur_image(alpha, sample_log_uniform(rng, 0.4, 5))
        blended: Image = cv2.convertScaleAbs(background + alpha * (patch - background.astype("f")))
        return blended

    def _add_clutter(
        self, patch: Image, x: float, y: float, clear_radius_px: float, rng: Generator
    ) -> None:
        """Shades `patch` in place away from (x, y), as hair, a nose or a headset's parts do."""
        clutter = choose_item(rng, self._negatives.clutter)
        clutter = cv2.resize(clutter, patch.shape[::-1]).astype("f")
        gain = 1 + (clutter - clutter.mean()) * np.float32(rng.uniform(0.3, 2.5) / 255)
        paint_disc(gain, x, y, 1.5 * clear_radius_px, 1, clear_radius_px)
        cv2.multiply(patch, gain, patch, dtype=cv2.CV_8U)


class PupilCropSampler(_NearEyeSampler):
    """Square crops as the cascade makes them from `geometry`, with the first stage's errors."""

    def __init__(
        self, sources: DataSources, input_shape: tuple[int, ...], geometry: PupilCropGeometry
    ) -> None:
        super().__init__(sources, input_shape)
        self._geometry = geometry

    def _list_negative_samplers(self) -> list[tuple[float, Sampler]]:
        return [(0.1, self._sample_negative), (0.04, self._sample_pupil_interior)]

    def _crop_near_eye(self, scene: Scene, point: Point, rng: Generator) -> Sample:
        semi_major = scene.semi_major if scene.semi_major > 0 else len(scene.image) / 14
        # The first stage's false positives are dark regions, such as the lashes of a closed eye.
        if rng.random() < 0.06:
            point = sample_dark_point(scene.image, rng)
        elif scene.has_pupil == 0 and rng.random() < 0.8:
            point = sample_dark_point(scene.image, rng, point, 3 * semi_major)
        return self._crop_pupil(scene, point, semi_major, rng)

    def _crop_face_eye(
        self, scene: Scene, point: Point, eye_distance_px: float, rng: Generator
    ) -> Sample:
        radius_px = _PUPIL_RADIUS_PER_EYE_DISTANCE * eye_distance_px
        if scene.has_pupil == 0:
            point = sample_dark_point(scene.image, rng, point, 2 * radius_px)
        return self._crop_pupil(scene, point, radius_px * rng.uniform(1.2, 2), rng)

    def _crop_pupil(self, scene: Scene, point: Point, semi_major: float, rng: Generator) -> Sample:
        is_aligned = rng.random() < 0.62
        patch_semi_major_px = self._geometry.semi_major_px * math.exp(rng.normal(0, 0.1))
        if not is_aligned:
            patch_semi_major_px = sample_log_uniform(rng, 4, 26)
        x, y = (self._width - 1) / 2 + rng.normal(0, 2.2 if is_aligned else 7, 2)
        crop = self._sample_rotated_crop(semi_major / patch_semi_major_px, rng)
        crop = translate_crop(crop, point, x, y)
        return create_sample(crop.crop_image(scene.image), scene, crop, rng, 4.0)

    def _sample_pupil_interior(self, rng: Generator) -> Sample:
        """A crop scaled for a far smaller pupil contains only the interior, and is a negative."""
        pools = [self._rendered_scenes, self._labelled_scenes or self._rendered_scenes]
        scene = choose_item(rng, choose_item(rng, pools))
        if not (scene.has_pupil == 1 and scene.semi_minor > 0):
            return self._sample_negative(rng)
        scale = scene.semi_minor / sample_log_uniform(rng, 0.55 * self._width, 2 * self._width)
        x, y = rng.normal((scene.x, scene.y), scene.semi_minor / 3)
        crop = self._sample_rotated_crop(scale, rng)._replace(x=x, y=y)
        negative = Scene(scene.image, has_pupil=0, has_eye=math.nan)
        return create_sample(crop.crop_image(scene.image), negative, crop, rng, 4.0)


def _select_eye_point(scene: Scene, rng: Generator) -> Point:
    """The pupil's centre, or a random point near the image's centre if that is unknown."""
    if not math.isnan(scene.x):
        return scene.x, scene.y
    row_count, column_count = scene.image.shape
    return column_count * rng.uniform(0.3, 0.7), row_count * rng.uniform(0.3, 0.7)
