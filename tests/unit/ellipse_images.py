"""Analytically drawn ellipses, whose parameters are exact and independent of `synthetic`."""

import math

import numpy as np

from pupilserve.vision.ellipse import Ellipse

WIDTH_PX, HEIGHT_PX = 320, 240
PUPIL = Ellipse(150.0, 110.0, 20.0, 0.0, 0.0)
BLANK = np.full((HEIGHT_PX, WIDTH_PX), 128, np.uint8)
PUPIL_INTENSITY, BACKGROUND_INTENSITY = 30, 130

_Y, _X = np.indices((HEIGHT_PX, WIDTH_PX))


def draw_ellipse(
    x=PUPIL.x,
    y=PUPIL.y,
    semi_major=PUPIL.mean_radius,
    semi_minor=None,
    angle_deg=0.0,
    intensity=PUPIL_INTENSITY,
    background=None,
):
    """A uint8 image with an edge about 2 px wide.

    The default background has a slight gradient, so that it is not cropped as a blank border.
    """
    if background is None:
        background = BACKGROUND_INTENSITY + (_X - PUPIL.x + _Y - PUPIL.y) / 30
    semi_minor = semi_minor or semi_major
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    u = (cos * (_X - x) + sin * (_Y - y)) / semi_major
    v = (cos * (_Y - y) - sin * (_X - x)) / semi_minor
    radius = np.hypot(u, v) + 1e-9
    # The first-order signed distance to the outline: the level set's value over its gradient.
    distance_px = (radius - 1) * radius / (np.hypot(u / semi_major, v / semi_minor) + 1e-12)
    coverage = 0.5 - np.tanh(distance_px) / 2
    return np.round(background + coverage * (np.float64(intensity) - background)).astype(np.uint8)


def occlude_rows(image, row_count, intensity=200):
    """A copy with the top `row_count` rows covered, as by an eyelid."""
    occluded = image.copy()
    occluded[:row_count] = intensity
    return occluded
