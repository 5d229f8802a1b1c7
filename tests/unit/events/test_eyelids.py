"""Closures and PERCLOS at gaps in time, and at changes of person."""

import math

import pytest

from pupilserve.events.eyelids import EyelidEventTracker
from pupilserve.observation import Observation
from pupilserve.results import Closure

WINDOW_S = 2.0
LAST_S = 2.0
UNFINISHED_CLOSURE = Closure("long_closure", 1.0, 1.0, unfinished=True)


@pytest.fixture
def tracker():
    """Open until 1 s, and then closed until `LAST_S`."""
    tracker = EyelidEventTracker()
    for index in range(17):
        observation = Observation("detected", "open" if index < 8 else "closed")
        tracker.add_observation(observation, index / 8, 1 / 8 if index else math.nan, WINDOW_S)
    return tracker


def add_closed_frame(tracker, interval_s, new_person=False):
    observation = Observation("detected", "closed", new_person=new_person)
    return tracker.add_observation(observation, LAST_S + interval_s, interval_s, WINDOW_S)


@pytest.mark.parametrize("interval_s", [0, 0.5])
def test_continuous_frame_extends_the_closure(tracker, interval_s):
    events = add_closed_frame(tracker, interval_s)
    assert (events.closure, events.closed_for_s) == (None, 1 + interval_s)
    assert events.perclos == pytest.approx((1.125 + interval_s) / WINDOW_S, abs=0.01)


@pytest.mark.parametrize(
    ("interval_s", "expected_perclos"),
    [(-1, 1.125 / 2), (0.625, 1.125 / 1.375), (1e300, None)],
    ids=["backwards", "gap", "gap longer than the window"],
)
def test_discontinuity_flushes_the_closure_and_is_not_tracked_time(
    tracker, interval_s, expected_perclos
):
    events = add_closed_frame(tracker, interval_s)
    assert (events.closure, events.closed_for_s) == (UNFINISHED_CLOSURE, 0)
    assert events.perclos == pytest.approx(expected_perclos, abs=0.01)


def test_new_person_flushes_the_closure_and_resets_perclos(tracker):
    assert add_closed_frame(tracker, 0.125, new_person=True) == (UNFINISHED_CLOSURE, 0, None)
