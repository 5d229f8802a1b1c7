"""Forecasts the positions of tracked points from their history, with the LSTM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.vision.crop import Point
from pupilserve.vision.layout import MOTION_HISTORY, MOTION_HORIZON

MotionSample = tuple[float, Sequence[Point]]
"""A timestamp in seconds, and the position of each tracked point."""


class Forecast(NamedTuple):
    """For each point, a path that starts at `start_s` and has one position every `step_s`."""

    start_s: float
    step_s: float
    paths: list[list[Sequence[float]]]

    def interpolate_points(self, timestamp_s: float) -> list[Point]:
        """The points at any `timestamp_s` after `start_s`, as frames can be unevenly spaced."""
        step_count = min((timestamp_s - self.start_s) / self.step_s, 2 * MOTION_HORIZON)
        index = min(int(step_count), MOTION_HORIZON - 1)
        fraction, points = step_count - index, []
        for path in self.paths:
            (x, y), (next_x, next_y) = path[index], path[index + 1]
            points.append((x + fraction * (next_x - x), y + fraction * (next_y - y)))
        return points


def forecast_motion(model: Model, history: Sequence[MotionSample]) -> InferenceGenerator[Forecast]:
    """`history` has 2 to `MOTION_HISTORY` samples with increasing timestamps."""
    last_s, last_points = history[-1]
    padded = [history[0]] * (MOTION_HISTORY - len(history)) + list(history)
    values = [
        value
        for index in range(len(last_points))
        for at_s, points in padded
        for value in (*points[index], at_s - last_s)
    ]
    futures = yield from model.infer_batch(np.array(values, "f").reshape(-1, MOTION_HISTORY, 3))
    paths = [[point, *future] for point, future in zip(last_points, futures.tolist(), strict=True)]
    return Forecast(last_s, last_s - history[-2][0], paths)
