"""The position history of tracked points, and the paper's open-loop prediction from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

from pydantic import Field

from pupilserve.bounds import Position, Seconds
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.observation import MIN_INTERVAL_S
from pupilserve.vision.crop import Point
from pupilserve.vision.layout import MOTION_HISTORY, MOTION_HORIZON
from pupilserve.vision.motion import forecast_motion

_MAX_FORECAST_INTERVAL_S = 60
_Points = Annotated[Sequence[Position], Field(min_length=1, max_length=2)]


@dataclass(slots=True)
class MotionHistory:
    """The latest positions of one or two points."""

    samples: Annotated[list[tuple[Seconds, _Points]], Field(max_length=MOTION_HISTORY)] = field(
        default_factory=list
    )

    def add_sample(self, at_s: float, points: Sequence[Point]) -> None:
        self.samples.append((at_s, points))
        del self.samples[:-MOTION_HISTORY]

    def clear(self) -> None:
        self.samples.clear()

    def is_fast(self, step_px: float, interval_s: float) -> bool:
        """Whether the last step was longer than `step_px`, and took less than `interval_s`."""
        if len(self.samples) < 2:
            return False
        (previous_s, previous), (last_s, last) = self.samples[-2:]
        return last_s - previous_s < interval_s and math.dist(previous[0], last[0]) > step_px

    def can_forecast(self, at_s: float) -> bool:
        times_s = [*(sample[0] for sample in self.samples), at_s]
        return (
            len(self.samples) >= 2
            and len({len(points) for _, points in self.samples}) == 1
            and all(
                MIN_INTERVAL_S < later - earlier < _MAX_FORECAST_INTERVAL_S
                for earlier, later in pairwise(times_s)
            )
        )

    def predict_points(self, model: Model, at_s: float) -> InferenceGenerator[list[Point]]:
        return (yield from forecast_motion(model, self.samples)).interpolate_points(at_s)


@dataclass(slots=True)
class OpenLoopPredictor:
    """Two detections, then a run of predictions that are not checked against the frames."""

    motion: MotionHistory = field(default_factory=MotionHistory)
    prediction_count: Annotated[int, Field(ge=0, le=30)] = 0

    def reset(self) -> None:
        self.motion.clear()
        self.prediction_count = 0

    def predict_points(
        self, model: Model, at_s: float, max_predictions: int
    ) -> InferenceGenerator[list[Point] | None]:
        """The predicted points, or None if a detection is due."""
        if self.prediction_count >= max_predictions or not self.motion.can_forecast(at_s):
            return None
        points = yield from self.motion.predict_points(model, at_s)
        self.prediction_count += 1
        if self.prediction_count % MOTION_HORIZON == 0:  # the next forecast starts from here
            self.motion.add_sample(at_s, points)
        return points

    def record_detection(self, at_s: float, points: Sequence[Point] | None) -> None:
        if self.prediction_count or not points:
            self.reset()  # predicted samples must not inform the next run
        if points:
            self.motion.add_sample(at_s, points)
