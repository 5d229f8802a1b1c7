import math
from itertools import groupby

import pytest

from pupilserve.gaze.centre import FIXED_SHAPE_SIGMA
from pupilserve.gaze.eye_model import EyeModel, ModelState
from tests.unit.gaze.support import CAMERA, GAZE_GRID, NO_SLIP, create_ellipses, get_true_centre

SEARCHING, TRACKING, LOCKED = ModelState.SEARCHING, ModelState.TRACKING, ModelState.LOCKED
DENSE_GRID = [(160 + 1600 / 6 * (step % 7), 60 + 192 * (5 * step % 6)) for step in range(42)]


def record_transitions(model, gazes, slip_mm=NO_SLIP, size_valid=True):
    """Adds one observation for each gaze, and returns the sequence of distinct states."""
    states = [model.state]
    for ellipse in create_ellipses(gazes, slip_mm):
        for _ in range(2):
            model.add_ellipse(ellipse, size_valid, 0.125)
            states.append(model.state)
    return [state for state, _ in groupby(states)]


@pytest.fixture
def tracking_model():
    model = EyeModel(CAMERA)
    record_transitions(model, GAZE_GRID)
    return model


@pytest.fixture
def locked_model(tracking_model):
    return tracking_model.create_locked_copy(may_refit_shape=True)


def test_search_needs_four_gaze_directions():
    model = EyeModel(CAMERA)
    assert record_transitions(model, [(160, 60), (1760, 60), (160, 1020)] * 3) == [SEARCHING]
    assert record_transitions(model, [(1760, 1020)]) == [SEARCHING, TRACKING]


def test_invalid_sizes_are_not_observations():
    assert record_transitions(EyeModel(CAMERA), GAZE_GRID, size_valid=False) == [SEARCHING]


def test_uncalibrated_centre_is_never_locked(tracking_model):
    centre = tracking_model.centre
    assert record_transitions(tracking_model, DENSE_GRID) == [TRACKING]
    assert tracking_model.centre == tracking_model.best_centre != centre


def test_locked_copy_has_constant_centre_and_is_independent(tracking_model):
    rows = tracking_model.observations.rows.copy()
    model = tracking_model.create_locked_copy(may_refit_shape=True)
    centre = model.centre
    assert record_transitions(model, DENSE_GRID) == [LOCKED]
    assert model.centre == centre != model.best_centre
    assert model.is_shape_fixed and not tracking_model.is_shape_fixed
    assert tracking_model.state is TRACKING
    assert (tracking_model.observations.rows == rows).all()


def test_fixed_shape_locks_centre_when_buffer_is_full():
    model = EyeModel(CAMERA)
    model.fix_shape((0.0, 0.0))
    assert record_transitions(model, DENSE_GRID) == [SEARCHING, TRACKING, LOCKED]


def test_small_slip_unlocks_centre_until_buffer_is_full(locked_model):
    model, slip_mm = locked_model, (0.3, 0, 0)
    assert record_transitions(model, DENSE_GRID[:12], slip_mm) == [LOCKED, TRACKING]
    assert model.slip_count == 1 and model.has_slip_prior
    assert record_transitions(model, DENSE_GRID, slip_mm) == [TRACKING, LOCKED]
    assert not model.has_slip_prior and model.prior.shape_sigma == FIXED_SHAPE_SIGMA
    assert math.dist(model.centre[:2], get_true_centre(slip_mm)[:2]) < 0.1


def test_large_slip_restarts_search_from_slip_prior(locked_model):
    """During one fixation there are too few new observations for a change point."""
    model, slip_mm = locked_model, (1, -1.7, 0)
    assert record_transitions(model, [(500, 300)] * 8, slip_mm) == [LOCKED, SEARCHING, TRACKING]
    assert model.slip_count == 1 and model.has_slip_prior
    assert math.dist(model.centre, get_true_centre(slip_mm)) < 0.6
