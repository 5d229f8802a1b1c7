"""A schematic rendered face with exact pupil positions, for the demo and for tests."""

import numpy as np

from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from pupilserve.synthetic.texture import blend_intensity, blur_image, compute_coverage
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

_HEIGHT_PX, _WIDTH_PX = 480, 640
_SKIN_INTENSITY = 0.68
_EYE_STYLE = Style(
    width_px=96,
    height_px=96,
    iris_radius_px=10,
    roll_rad=0,
    half_width=2.4,
    upper_lid=0.75,
    lower_lid=0.85,
    skin_intensity=_SKIN_INTENSITY,
    sclera_intensity=0.85,
    iris_intensity=0.25,
    lid_margin_opacity=0.7,
    lash_band_opacity=0.5,
    lash_length=0.3,
    brow_opacity=0.8,
    glint_count=1,
)
# Ellipses in drawing order: x, y, both semi-axes and edge softness in pixels, then intensity.
_ELLIPSES = (
    (320, 500, 230, 110, 4, 0.25),  # shoulders
    (320, 380, 62, 70, 4, 0.5),  # neck
    (320, 175, 125, 130, 8, 0.12),  # hair
    (320, 232, 108, 142, 6, 0.52),  # head
    (320, 224, 96, 126, 30, _SKIN_INTENSITY),
    (303, 246, 6, 24, 18, 0.58),  # nose
    (337, 246, 6, 24, 18, 0.58),
    (320, 250, 8, 20, 12, 0.78),
    (320, 275, 24, 7, 10, 0.5),
    (307, 273, 7, 4, 5, 0.2),
    (333, 273, 7, 4, 5, 0.2),
    (320, 314, 40, 12, 6, 0.46),  # mouth
    (320, 312, 42, 2, 3, 0.18),
    (320, 336, 22, 4, 12, 0.54),
)


def render_face(
    gaze_x: float = 0.3, lid_openings: tuple[float, float] = (1, 1)
) -> tuple[Image, list[Point]]:
    """Returns a greyscale uint8 image, and the pupil centres from left to right.

    `gaze_x` is in iris radii. `lid_openings` has a value for each eye, from 0 (closed) to 1.
    """
    rows, columns = np.indices((_HEIGHT_PX, _WIDTH_PX), "f")

    def rasterise_ellipse(
        x: float, y: float, half_width: float, half_height: float, softness_px: float
    ) -> Image:
        normalised_radius = np.hypot((columns - x) / half_width, (rows - y) / half_height)
        return compute_coverage((1 - normalised_radius) * min(half_width, half_height), softness_px)

    image = 0.85 - rows / 2_000
    for *ellipse, intensity in _ELLIPSES:
        blend_intensity(image, rasterise_ellipse(*ellipse), intensity)
    pupils, top = [], 152
    for left, lid_opening in zip((222, 322), lid_openings, strict=True):
        eye_image, truth = Eye(_EYE_STYLE, seed=1).render_frame(
            Pose(gaze_x=gaze_x, lid_opening=lid_opening)
        )
        window = np.s_[top : top + _EYE_STYLE.height_px, left : left + _EYE_STYLE.width_px]
        coverage = rasterise_ellipse(left + 48, top + 38, 38, 34, 16)[window]
        blend_intensity(image[window], coverage, eye_image / np.float32(255))
        pupils.append((left + truth.x, top + truth.y))
    return (blur_image(image, 0.6).clip(0, 1) * 255).astype(np.uint8), pupils
