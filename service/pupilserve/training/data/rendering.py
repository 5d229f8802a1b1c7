"""Pools of synthetic images, rendered once for a run because rendering is slower than training."""

import math

import numpy as np
from numpy.random import Generator
from tqdm import trange

from pupilserve.synthetic.distractors import render_clutter_scene
from pupilserve.synthetic.eye import Eye, PupilGroundTruth
from pupilserve.synthetic.remote_eye import EyePair, render_pair
from pupilserve.synthetic.style import Pose, Style
from pupilserve.synthetic.texture import sample_log_uniform
from pupilserve.vision.images import Image


def render_eyes(count: int, seed: int) -> list[tuple[Image, PupilGroundTruth]]:
    rng = np.random.default_rng(seed)
    eyes = []
    for _ in trange(count, desc="rendering", disable=None):
        style = Style.sample_style(rng)
        eyes.append(Eye(style, int(rng.integers(2**31))).render_frame(_sample_pose(style, rng)))
    return eyes


def render_pairs(
    count: int, seed: int, closed_fraction: float, infrared_fraction: float
) -> list[EyePair]:
    """Pairs of eyes as a remote camera images them."""
    rng, pairs = np.random.default_rng(seed), []
    for _ in trange(count, desc="rendering pairs", disable=None):
        is_closed = rng.random() < closed_fraction
        lid_openings = (0, rng.uniform(0, 0.2)) if is_closed else (1, rng.uniform(0.4, 1))
        lid_opening = float(rng.choice(lid_openings))
        pairs.append(render_pair(rng, lid_opening, rng.random() < infrared_fraction))
    return pairs


def render_clutter(count: int, seed: int) -> list[Image]:
    rng = np.random.default_rng(seed)
    return [render_clutter_scene(rng, (240, 320)) for _ in range(count)]


def _sample_pose(style: Style, rng: Generator) -> Pose:
    if rng.random() < 0.08:  # fully open, with a gaze so eccentric that the pupil may be hidden
        direction_rad, amplitude = rng.uniform(0, math.tau), rng.uniform(0.75, 1.2)
        gaze_x, gaze_y = style.half_width * math.cos(direction_rad), 2.1 * math.sin(direction_rad)
        return Pose(amplitude * gaze_x, amplitude * gaze_y, sample_log_uniform(rng, 0.18, 0.6))
    lid_openings = [0, rng.uniform(0, 0.25), rng.uniform(0.25, 0.9), 1]
    return Pose(
        gaze_x=float(np.clip(rng.normal(0, 0.28), -0.65, 0.65)) * style.half_width,
        gaze_y=rng.normal(0, 0.27) if rng.random() < 0.85 else rng.uniform(-0.8, 0),
        pupil_radius=sample_log_uniform(rng, 0.18, 0.72),
        lid_opening=float(rng.choice(lid_openings, p=[0.23, 0.1, 0.25, 0.42])),
    )
