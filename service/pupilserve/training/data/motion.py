"""The sampler for the motion model: windows of recorded and simulated eye movements."""

import math
from functools import partial

import numpy as np
from numpy.random import Generator

from pupilserve.datasets.labels import MotionLabel
from pupilserve.inference.metadata import Array
from pupilserve.synthetic.movement import simulate_pursuit, simulate_saccades
from pupilserve.synthetic.texture import sample_log_uniform
from pupilserve.training.data.sources import (
    DataSources,
    Sample,
    Sampler,
    choose_item,
    mix_samplers,
    sample_angle_rad,
)
from pupilserve.vision.layout import MOTION_HISTORY, MOTION_HORIZON

_WINDOW_LENGTH = MOTION_HISTORY + MOTION_HORIZON
_SIMULATED_FRAME_COUNT = 120
_STRIDES = (1, 1, 1, 1, 2, 3)  # skipping frames simulates a lower frame rate
_FRAME_CENTRE_PX = np.array([320, 240])


def create_motion_sampler(sources: DataSources) -> Sampler:
    rng = np.random.default_rng(sources.seed)
    simulated = [_simulate_trajectory(rng) for _ in range(sources.rendered_count)]
    labels = sources.get_labels(MotionLabel)
    recorded = [label.trajectory for label in labels if _has_complete_window(label.trajectory)]
    return mix_samplers(
        (0.6, partial(_sample_window, simulated, (1,))),
        (0.4 * bool(recorded), partial(_sample_window, recorded, _STRIDES)),
    )


def _has_complete_window(trajectory: Array) -> bool:
    """Whether `trajectory` has enough consecutive valid frames for a window at every stride."""
    required_count = _WINDOW_LENGTH * max(_STRIDES)
    valid_counts = np.convolve(np.isfinite(trajectory[:, 0]), np.ones(required_count), "full")
    return bool(valid_counts.max(initial=0) >= required_count)


def _simulate_trajectory(rng: Generator) -> Array:
    """Rows of (x, y, time_s) in a 640x480 frame: pursuit or fixation, with saccades and noise."""
    times_s = np.arange(_SIMULATED_FRAME_COUNT) / sample_log_uniform(rng, 30, 300)
    positions = np.zeros((_SIMULATED_FRAME_COUNT, 2))
    if rng.random() < 0.8:
        pursuit = simulate_pursuit(rng, times_s, sample_log_uniform(rng, 0.7, 10))
        positions += pursuit * sample_log_uniform(rng, 5, 150)
    if rng.random() < 0.6:
        amplitude_range_px = (2, sample_log_uniform(rng, 5, 100))
        positions += simulate_saccades(rng, times_s, (150, 110), amplitude_range_px)
    noise = rng.normal(0, sample_log_uniform(rng, 0.005, 0.6), positions.shape)
    if rng.random() < 0.4:  # a tracker's errors are often correlated over several frames
        kernel = np.hanning(rng.integers(4, 12))
        noise = np.apply_along_axis(np.convolve, 0, noise, kernel, "same")
    return np.column_stack([positions + noise + _FRAME_CENTRE_PX, times_s])


def _sample_window(trajectories: list[Array], strides: tuple[int, ...], rng: Generator) -> Sample:
    trajectory, stride = choose_item(rng, trajectories), choose_item(rng, strides)
    window = np.full(1, math.nan)
    while np.isnan(window).any():
        start = rng.integers(len(trajectory) - (_WINDOW_LENGTH - 1) * stride)
        window = trajectory[start::stride][:_WINDOW_LENGTH].copy()
    history, future = window[:MOTION_HISTORY], window[MOTION_HISTORY:]
    window[:, 2] -= history[-1, 2]
    angle_rad = sample_angle_rad(rng)
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    rotation = np.array([[cos, sin], [-sin, cos]])
    window[:, :2] = (window[:, :2] - _FRAME_CENTRE_PX) @ rotation + _FRAME_CENTRE_PX
    if rng.random() < 0.1:  # a dropped frame
        dropped_index = rng.integers(1, MOTION_HISTORY - 2)
        history[1 : dropped_index + 1] = history[:dropped_index].copy()
    if rng.random() < 0.2:  # a new track, whose short history is padded
        first_index = rng.integers(1, MOTION_HISTORY - 1)
        history[:first_index] = history[first_index]
    # The loss is in pixels, so slow and smooth movement needs a higher weight to be learned.
    speed_px = np.abs(np.diff(history[:, :2], axis=0)).mean()
    return {"input": history, "future": future[:, :2], "weight": (speed_px + 0.2) ** -0.4}
