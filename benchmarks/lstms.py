"""The paper's nine LSTMs against a Kalman predictor, over horizons of 1 to 6 frames."""

from functools import partial

import numpy as np

from benchmarks.data import load_labels
from benchmarks.tables import format_number, format_table
from benchmarks.variants import train_variant
from pupilserve.evaluation.motion import extract_windows
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY, ModelRepository

STEP_COUNT = 2_000
HORIZONS = range(1, 7)
STRIDES = {"Full rate": 1, "1/3 rate": 3}
PRESETS = [
    f"paper-{centre_count}-{unit_count}"
    for unit_count in (25, 50, 100)
    for centre_count in (2, 3, 4)
]
KALMAN_NOISE_RATIOS = (0.01, 0.1, 1, 10, 100)


def predict_with_kalman(history, noise_ratio):
    """A constant-velocity filter. `noise_ratio` is acceleration over measurement variance."""
    transition, noise_gain = np.array([[1, 1], [0, 1]]), np.array([[0.5], [1]])
    process_noise = noise_ratio * noise_gain @ noise_gain.T
    first_centre = history[:, 0, :2]
    state, covariance = np.stack([first_centre, 0 * first_centre], 1), np.diag([1, 1e4])
    for centre in history[:, 1:, :2].swapaxes(0, 1):
        state = transition @ state
        covariance = transition @ covariance @ transition.T + process_noise
        gain = covariance[:, :1] / (covariance[0, 0] + 1)
        state = state + gain * (centre - state[:, 0])[:, None]
        covariance = covariance - gain @ covariance[:1]
    return state[:, :1] + state[:, 1:] * np.array(HORIZONS)[:, None]


def predict_with_lstm(model_directory, history):
    """Six frames from two autoregressive calls, as in `fixed` mode."""
    engine = EmbeddedEngine(ModelRepository(model_directory))
    prediction = engine.run_model("lstm", history)
    times_s = -history[:, -2:-1, 2:] * np.array([[1], [2], [3]], "f")
    next_history = np.concatenate([history[:, 3:], np.concatenate([prediction, times_s], 2)], 1)
    return np.concatenate([prediction, engine.run_model("lstm", next_history)], 1)


def score_predictor(predict, labels, stride):
    """For each horizon, the percentage of the predicted frames up to it that are within 5 px."""
    history, future = extract_windows(
        [label.trajectory[::stride] for label in labels], len(HORIZONS)
    )
    is_within_5_px = np.linalg.norm(predict(history) - future, axis=2) <= 5
    return [100 * is_within_5_px[:, :horizon].mean() for horizon in HORIZONS]


def tune_kalman():
    """The predictor with the best validation score at a horizon of 3 frames."""
    labels = load_labels("motion", "val")
    candidates = [partial(predict_with_kalman, noise_ratio=ratio) for ratio in KALMAN_NOISE_RATIOS]
    return max(candidates, key=lambda predict: score_predictor(predict, labels, 1)[2])


def create_row(title, predict, labels):
    scores = [
        score for stride in STRIDES.values() for score in score_predictor(predict, labels, stride)
    ]
    return [title, *map(format_number, scores)]


def run_benchmark():
    predictors = {
        preset: partial(predict_with_lstm, train_variant("lstm", preset, "motion", STEP_COUNT))
        for preset in PRESETS
    }
    predictors["Kalman"] = tune_kalman()
    predictors["fast (bundled)"] = partial(predict_with_lstm, BUNDLED_MODEL_DIRECTORY)
    header = [
        "Predictor",
        *(f"{rate}, horizon {horizon}" for rate in STRIDES for horizon in HORIZONS),
    ]
    test_labels, tables = load_labels("motion"), {}
    for dataset in ("lpw", "3et-plus"):
        labels = [label for label in test_labels if label.name.startswith(dataset)]
        rows = [create_row(title, predict, labels) for title, predict in predictors.items()]
        tables[f"lstms-{dataset}"] = format_table(header, rows)
    return tables
