"""Pairs of eyes at webcam or driver-camera resolution, and their compositing onto real faces."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.synthetic.eye import Eye, PupilGroundTruth
from pupilserve.synthetic.style import Pose, Style
from pupilserve.synthetic.texture import compute_coverage, sample_log_uniform
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.images import Image

SIDE_PX, IRIS_PX = 112, 12.0
PATCH_CENTRE = ((SIDE_PX - 1) / 2, (SIDE_PX - 1) / 2)

EyePair = list[tuple[Image, PupilGroundTruth]]


def render_pair(rng: Generator, lid_opening: float, is_infrared: bool) -> EyePair:
    """Two eyes with mirrored shapes and the same gaze direction. `lid_opening` is 0 to 1."""
    style = _sample_style(rng, is_infrared)
    # Most gaze offsets are small, because people turn the head for large ones.
    gaze_sigma = (0.22, 0.12) if rng.random() < 0.65 else (0.6, 0.24)
    gaze_x, gaze_y = np.clip(rng.normal(0, gaze_sigma), -1.3, 1.3).tolist()
    pose = Pose(gaze_x, gaze_y, sample_log_uniform(rng, 0.25, 0.62), lid_opening)
    first_eye = Eye(style, int(rng.integers(2**31))).render_frame(pose)
    mirrored_style = replace(style, slant_x=-style.slant_x)
    mirrored_pose = replace(pose, gaze_x=-gaze_x)
    image, truth = Eye(mirrored_style, int(rng.integers(2**31))).render_frame(mirrored_pose)
    truth = replace(truth, x=SIDE_PX - 1 - truth.x, angle_deg=180 - truth.angle_deg)
    return [first_eye, (cv2.flip(image, 1), truth)]


def blend_eye(patch: Image, eye_image: Image, crop: CropTransform) -> Image:
    """Composites `eye_image` over the eye in `patch`, matched to the surrounding illumination.

    `crop` is the region of `eye_image` that corresponds to `patch`.
    """
    alpha = crop.sample_image(_get_alpha_mask())
    foreground = crop.sample_image(eye_image).astype("f") + 1
    border_weights = 4 * alpha * (1 - alpha) + 1e-6
    kernel_size = (2 * round(2 * IRIS_PX / crop.scale) + 1,) * 2
    patch_illumination, foreground_illumination = (
        cv2.blur(cv2.blur(image * border_weights, kernel_size), kernel_size)
        for image in (patch, foreground)
    )
    relit_foreground = foreground * patch_illumination / foreground_illumination
    composite: Image = cv2.convertScaleAbs(patch + alpha * (relit_foreground - patch))
    return composite


@cache
def _get_alpha_mask() -> Image:
    dy, dx = (np.indices((SIDE_PX, SIDE_PX), "f") - PATCH_CENTRE[0]) / IRIS_PX
    return compute_coverage(1 - np.hypot(dx / 3.3, dy / 1.85), 0.45)


def _sample_style(rng: Generator, is_infrared: bool) -> Style:
    uniform, style = rng.uniform, Style.sample_style(rng)
    if not is_infrared:
        skin = uniform(0.4, 0.8)
        iris = skin * sample_log_uniform(rng, 0.1, 0.7)
        style = replace(
            style,
            skin_intensity=skin,
            sclera_intensity=max(skin * uniform(0.55, 1.35), 1.3 * iris),
            iris_intensity=iris,
            pupil_intensity=iris * uniform(0.25, 0.95),
            lid_margin_opacity=uniform(0.3, 0.9),
            glint_count=int(rng.integers(3)),
            reflection_count=0,
        )
    slant_x = float(np.clip(rng.normal(0, 0.2), -0.6, 0.6))
    return replace(
        style,
        width_px=SIDE_PX,
        height_px=SIDE_PX,
        iris_radius_px=IRIS_PX,
        # A real iris is about 11.7 mm wide and 10.6 mm high. A circle biases its centre upwards.
        iris_aspect_ratio=uniform(0.85, 0.96),
        roll_rad=rng.normal(0, 0.07),
        slant_x=slant_x,
        slant_y=rng.normal(0, 0.1),
        half_width=uniform(2.0, 2.8) * math.sqrt(1 - slant_x**2),
        upper_lid=uniform(0.3, 1.05),
        lower_lid=uniform(0.55, 1.1),
        corner_offset_y=uniform(0, 0.55),
        skin_texture=style.skin_texture / 2,
        lash_length=uniform(0.15, 0.6),
        mascara=uniform(0.4, 1) * (rng.random() < 0.28),
        glint_count=min(style.glint_count, 2),
        glare_scale=uniform(1, 2.6),
        blur_px=sample_log_uniform(rng, 0.6, 2.6),
    )
