"""The motion history and the open-loop predictor, with a constant-velocity forecast."""

import numpy as np
import pytest

from pupilserve.tracking.motion import MotionHistory, OpenLoopPredictor
from tests.unit.scripted_engine import ScriptedEngine


@pytest.fixture
def engine(tmp_path):
    return ScriptedEngine(tmp_path)


def get_true_points(at_s):
    return [(100 + 10 * at_s, 50 - 4 * at_s)]


def create_history(*times_s):
    history = MotionHistory()
    for at_s in times_s:
        history.add_sample(at_s, get_true_points(at_s))
    return history


def predict_points(engine, predictor, at_s, max_predictions=3):
    generator = predictor.predict_points(engine.detectors.motion_model, at_s, max_predictions)
    return engine.run_generator(generator)


def test_network_input_is_padded_and_has_times_relative_to_the_last_sample(engine):
    history = MotionHistory()
    history.add_sample(1.8e9, [(1, 2), (11, 12)])
    history.add_sample(1.8e9 + 0.25, [(3, 4), (13, 14)])
    points = engine.run_generator(
        history.predict_points(engine.detectors.motion_model, 1.8e9 + 0.5)
    )
    left, right = (sample.tensor.tolist() for sample in engine.requests[0].samples)
    assert left == [[1, 2, -0.25]] * 7 + [[3, 4, 0]]
    assert right == [[11, 12, -0.25]] * 7 + [[13, 14, 0]]
    assert points == [(5, 6), (15, 16)]


@pytest.mark.parametrize(("at_s", "effective_s"), [(1.5, 1.5), (3.25, 3.25), (6, 6), (50, 7)])
def test_forecast_is_interpolated_and_extrapolated_to_twice_its_horizon(engine, at_s, effective_s):
    generator = create_history(0, 1).predict_points(engine.detectors.motion_model, at_s)
    assert np.allclose(engine.run_generator(generator), get_true_points(effective_s))


def test_history_retains_the_last_eight_samples():
    assert [at_s for at_s, _ in create_history(*range(11)).samples] == list(range(3, 11))


@pytest.mark.parametrize(
    ("times_s", "at_s", "expected"),
    [
        ((0, 1), 2, True),
        ((1,), 2, False),
        ((0, 1), 1, False),
        ((1, 0), 2, False),
        ((0, 1), 61, False),
    ],
)
def test_forecast_needs_two_samples_and_increasing_times(times_s, at_s, expected):
    assert create_history(*times_s).can_forecast(at_s) == expected


@pytest.mark.parametrize(
    ("step_px", "interval_s", "expected"), [(10, 1.1, True), (11, 1.1, False), (10, 1, False)]
)
def test_fast_motion_is_a_long_step_in_a_short_interval(step_px, interval_s, expected):
    assert create_history(0, 1).is_fast(step_px, interval_s) == expected


@pytest.mark.parametrize("max_predictions", [0, 1, 3, 7])
def test_two_detections_precede_each_run_of_predictions(engine, max_predictions):
    predictor, sources = OpenLoopPredictor(), ""
    for at_s in range(2 * (2 + max_predictions)):
        if points := predict_points(engine, predictor, at_s, max_predictions):
            assert np.allclose(points, get_true_points(at_s))
        else:
            predictor.record_detection(at_s, get_true_points(at_s))
        sources += "p" if points else "d"
    assert sources == 2 * ("dd" + "p" * max_predictions)


def test_prediction_at_the_horizon_starts_the_next_forecast(engine):
    predictor = OpenLoopPredictor(create_history(0, 1))
    for at_s in range(2, 9):
        predict_points(engine, predictor, at_s, max_predictions=30)
    assert [at_s for at_s, _ in predictor.motion.samples] == [0, 1, 4, 7]


def test_missed_detection_clears_the_history(engine):
    predictor = OpenLoopPredictor(create_history(0))
    predictor.record_detection(1, None)
    predictor.record_detection(2, get_true_points(2))
    assert predict_points(engine, predictor, 3) is None
    assert engine.requests == []
