"""Forecast errors of the motion model and of baseline predictors, on the same windows."""

import math
from collections.abc import Sequence

import numpy as np

from pupilserve.datasets.labels import MotionLabel
from pupilserve.evaluation.scores import Scores
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.generators import run_inference
from pupilserve.inference.metadata import Array
from pupilserve.vision.layout import MOTION_HISTORY, MOTION_HORIZON

_DAMPING_BY_BASELINE = {"hold": 0.0, "damped_velocity": 0.6, "constant_velocity": 1.0}


def extract_windows(
    trajectories: Sequence[Array], horizon: int = MOTION_HORIZON
) -> tuple[Array, Array]:
    """Every sliding window with no blink, as history [N, 8, 3] and future [N, horizon, 2].

    The timestamps of a history are relative to its last frame.
    """
    length = MOTION_HISTORY + horizon
    windows = np.concatenate(
        [
            trajectory[np.arange(len(trajectory) - length + 1)[:, None] + np.arange(length)]
            for trajectory in trajectories
        ]
    )
    windows = windows[np.isfinite(windows).all((1, 2))]
    windows[:, :, 2] -= windows[:, MOTION_HISTORY - 1, 2:].copy()
    return windows[:, :MOTION_HISTORY].astype("f"), windows[:, MOTION_HISTORY:, :2]


def score_motion(labels: Sequence[MotionLabel], engine: EmbeddedEngine) -> Scores:
    history, future = extract_windows([label.trajectory for label in labels])
    if not len(history):
        return {"windows": 0, "lstm_error_px": math.nan}
    position = history[:, -1:, :2]
    velocity, steps = position - history[:, -2:-1, :2], np.arange(1, MOTION_HORIZON + 1)
    model = engine.repository.get_model("motion_forecast")
    forecasts = {"lstm": run_inference(model.infer_batch(history), engine.run_model)}
    for name, damping in _DAMPING_BY_BASELINE.items():
        forecasts[name] = position + velocity * np.cumsum(damping**steps)[:, None]
    return {"windows": len(history)} | {
        f"{name}_error_px": float(np.linalg.norm(forecast - future, axis=2).mean())
        for name, forecast in forecasts.items()
    }
