"""Augmentations of a face image: rendered eyes, glasses, face masks and occluders."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.inference.metadata import Array
from pupilserve.synthetic.eye import PupilGroundTruth
from pupilserve.synthetic.remote_eye import IRIS_PX, PATCH_CENTRE, blend_eye
from pupilserve.synthetic.texture import blur_image, generate_smooth_noise, sample_log_uniform
from pupilserve.training.data.sources import translate_crop
from pupilserve.vision.crop import CropTransform, Point
from pupilserve.vision.images import Image
from pupilserve.vision.layout import FACE_EYE_DISTANCE_PX, IRIS_PER_EYE_DISTANCE

FACE_MASK_PROBABILITY = 0.25
_FRACTION_BITS = 4  # OpenCV draws at sub-pixel positions from fixed-point coordinates


def add_rendered_eye(
    patch: Image,
    position: Array,
    eye_axis: Array,
    eye: tuple[Image, PupilGroundTruth],
    rng: Generator,
) -> tuple[Image, Point]:
    """Blends `eye` in at `position`, and returns the patch and the pupil's label.

    Real images have blurred eyes and model-generated labels. A rendered eye is sharp, exactly
    labelled and sometimes closed. `eye_axis`, the vector between the eyes, sets its size and roll.
    """
    (image, truth), (height, width) = eye, patch.shape
    scale = IRIS_PX / (IRIS_PER_EYE_DISTANCE * math.hypot(*eye_axis))
    crop = CropTransform(0, 0, scale, width, height, -math.atan2(eye_axis[1], eye_axis[0]))
    crop = translate_crop(crop, PATCH_CENTRE, *(position + rng.normal(0, 0.5, 2)))
    # Datasets label a closed eye just above its lashes, which is below the occluded pupil.
    label_offset_px = 0.35 * IRIS_PX * max(1 - truth.visible_fraction / 0.4, 0)
    return blend_eye(patch, image, crop), crop.to_patch(truth.x, truth.y + label_offset_px)


def add_occluder(patch: Image, centre: Array, texture: Image, rng: Generator) -> Image:
    mask = np.zeros_like(patch)
    axes = rng.uniform(24, 52, 2).tolist()
    cv2.ellipse(mask, ((centre + rng.normal(0, 2, 2)).tolist(), axes, 0), 255, -1)
    occluder = (texture - texture.mean()) * rng.uniform(0, 0.8) + 255 * rng.random() ** 2
    return np.where(mask > 0, occluder.clip(0, 255).astype(np.uint8), patch)


def add_face_mask(image: Image, pupils: Array, rng: Generator) -> Image:
    """A surgical mask, a respirator or a scarf.

    Its coordinates are in eye distances, with the origin at the midpoint of `pupils`.
    """
    top_y, chin_y = rng.uniform(0.2, 0.7), rng.uniform(1.6, 2.6 if rng.random() < 0.25 else 2.1)
    half_width, cheek_y = rng.uniform(0.8, 1.35), top_y + rng.uniform(0, 0.35)
    jaw = (half_width * rng.uniform(0.8, 1), 0.7 * chin_y)
    half_outline = [(0.12, top_y), (half_width, cheek_y), jaw, (0.4, chin_y)]
    if rng.random() < 0.25:
        half_outline = [(half_width, top_y), (half_width, chin_y)]
    outline = np.array(half_outline + [(-x, y) for x, y in half_outline[::-1]])
    outline += rng.normal(0, 0.03, outline.shape)
    outline[:, 0] += rng.normal(0, 0.08)
    dx, dy = pupils[1] - pupils[0]

    def to_fixed_point(points: Array) -> list[Array]:
        image_points = points @ [(dx, dy), (-dy, dx)] + pupils.mean(0)
        return list((2**_FRACTION_BITS * image_points).astype(np.int32))

    def draw_lines(canvas: Image, lines: Array, intensity: float) -> None:
        polylines = to_fixed_point(lines)
        cv2.polylines(canvas, polylines, False, intensity, 1, cv2.LINE_AA, _FRACTION_BITS)

    intensity = float(rng.choice([rng.uniform(0, 40), rng.uniform(170, 255), rng.uniform(0, 255)]))
    result, cloth_mask = image.copy(), np.zeros_like(image)
    if rng.random() < 0.5:
        straps = [[(x * half_width, cheek_y), (x * (half_width + 0.25), 0.1)] for x in (-1, 1)]
        draw_lines(result, np.array(straps), intensity)
    cloth = np.full_like(image, intensity)
    if rng.random() < 0.7:
        fold_size_px = math.hypot(dx, dy) * sample_log_uniform(rng, 0.1, 1.5)
        folds = generate_smooth_noise(rng, image.shape, fold_size_px)
        cloth = cv2.convertScaleAbs(intensity + folds * (intensity + 40) * rng.uniform(0, 0.2))
        pleat_ys = rng.uniform(top_y, chin_y, rng.integers(1, 5))
        pleats = [[(-half_width, y), (0, y + 0.08), (half_width, y)] for y in pleat_ys]
        draw_lines(cloth, np.array(pleats), intensity * rng.uniform(0.7, 1))
    cv2.fillPoly(cloth_mask, to_fixed_point(outline[None]), 1, cv2.LINE_8, _FRACTION_BITS)
    return cv2.copyTo(cloth, cloth_mask, result)


def add_glasses(patch: Image, pupils: Array, rng: Generator) -> Image:
    """Rims, haze and reflections, which are underrepresented in images of celebrities."""
    rims, lens_mask = patch.copy(), np.zeros_like(patch)
    axes = (rng.uniform((0.65, 0.42), (0.95, 0.8)) * FACE_EYE_DISTANCE_PX).tolist()
    rim_intensity, rim_width_px = int(255 * rng.random() ** 3), int(rng.choice([1, 1, 2, 3]))
    offset_px = rng.normal((0, 3), (3, 4.5))  # glasses slip down the nose
    for pupil in pupils:
        lens = ((pupil + offset_px).tolist(), axes, 0)
        cv2.ellipse(rims, lens, rim_intensity, rim_width_px, cv2.LINE_AA)
        cv2.ellipse(lens_mask, lens, 255, -1)
    opacity, brightness = rng.uniform(0.1, 1), float(patch.mean())
    blended = cv2.addWeighted(rims, opacity, patch, 1 - opacity, 0)
    haze, tint = 0.6 * rng.random() ** 2, rng.uniform(0.6, 1.4)
    hazy = blended + lens_mask * np.float32(haze / 255) * (brightness * tint - blended)
    reflections = _render_reflections(patch.shape, pupils, rng)
    return cv2.convertScaleAbs(hazy + reflections * (brightness + 30))


def add_dark_lens(patch: Image, pupil: Array, scene: Image, rng: Generator) -> Image:
    """An opaque lens of sunglasses, which reflects `scene`."""
    lens_mask, brightness = np.zeros_like(patch), float(np.percentile(patch, 80))
    axes = (rng.uniform((0.6, 0.38), (1, 0.85)) * FACE_EYE_DISTANCE_PX).tolist()
    lens = (rng.normal(pupil, 2.5).tolist(), axes, rng.normal(0, 10))
    cv2.ellipse(lens_mask, lens, 1, -1)
    reflection = (scene - scene.mean()) / (scene.std() + 1) * sample_log_uniform(rng, 0.01, 0.15)
    gradient = np.linspace(-1, 1, len(patch))[:, None] * rng.normal(0, 0.08)
    glass = (sample_log_uniform(rng, 0.05, 0.7) + reflection + gradient).clip(0) * brightness
    glass += _render_reflections(patch.shape, pupil[None], rng) * brightness * rng.random() ** 2
    result = cv2.copyTo(cv2.convertScaleAbs(glass), lens_mask, patch.copy())
    cv2.ellipse(result, lens, int(255 * rng.random() ** 3), int(rng.integers(1, 4)), cv2.LINE_AA)
    return blur_image(result, sample_log_uniform(rng, 0.4, 1.6))


def add_glare(patch: Image, pupils: Array, rng: Generator) -> Image:
    """A lamp's reflection in the lenses, large and bright enough to occlude part of an eye."""
    mask = np.zeros_like(patch)
    offset_px, width_px = rng.normal((0, -1), (8, 5.5)), rng.uniform(7, 24)
    for pupil in pupils:
        if rng.random() < 0.8:
            axes = [width_px, width_px * rng.uniform(0.5, 1.1)]
            ellipse = ((pupil + rng.normal(offset_px, 3)).tolist(), axes, rng.normal(0, 25))
            cv2.ellipse(mask, ellipse, 255, -1, cv2.LINE_AA)
    alpha = blur_image(mask * np.float32(rng.uniform(0.8, 2) / 255), rng.uniform(0.5, 1.5))
    intensity = rng.uniform(patch.max(), 255)
    result: Image = cv2.convertScaleAbs(patch + alpha.clip(0, 1) * (intensity - patch))
    return result


def _render_reflections(shape: tuple[int, ...], pupils: Array, rng: Generator) -> Image:
    """Both lenses reflect the same lamps, screens and windows, at about the same offsets."""
    reflections = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(6)):
        offset_px, angle_deg = rng.normal((0, -4), (7, 5.5)), rng.normal(0, 25)
        axes = [sample_log_uniform(rng, 1.5, 16), sample_log_uniform(rng, 1.5, 12)]
        is_round, max_intensity = rng.random() < 0.5, sample_log_uniform(rng, 25, 255)
        for pupil in pupils:
            box = ((pupil + rng.normal(offset_px, 2.5)).tolist(), axes, angle_deg)
            intensity = max_intensity * rng.uniform(0.4, 1)
            if is_round:
                cv2.ellipse(reflections, box, intensity, -1, cv2.LINE_AA)
            else:
                cv2.fillConvexPoly(reflections, cv2.boxPoints(box).astype(np.int32), intensity)
    noise = generate_smooth_noise(rng, shape, rng.uniform(1.5, 4))
    gain = np.maximum(1 + noise * rng.uniform(0, 0.6), 0)
    return blur_image(reflections * gain / 150, sample_log_uniform(rng, 0.4, 1.4))
