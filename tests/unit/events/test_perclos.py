import pytest

from pupilserve.events.perclos import Perclos


def add_segments(perclos, *segments, window_s=60, rate_hz=8):
    """Each segment is a state and its duration in seconds. Returns the value after each frame."""
    states = [state for state, duration_s in segments for _ in range(round(duration_s * rate_hz))]
    return [perclos.add_interval(state, 1 / rate_hz, window_s) for state in states]


@pytest.mark.parametrize(("window_s", "warm_up_s"), [(60, 10), (4, 4)])
def test_warm_up_is_ten_tracked_seconds_or_the_window(window_s, warm_up_s):
    values = add_segments(Perclos(), ("lost", 3), ("closed", 12), window_s=window_s)
    assert values.count(None) == (3 + warm_up_s) * 8 - 1
    assert values[-1] == 1


@pytest.mark.parametrize("rate_hz", [2, 8, 250])
def test_value_is_the_closed_fraction_of_the_tracked_time(rate_hz):
    segments = (("open", 9), ("lost", 20), ("closed", 3))
    assert add_segments(Perclos(), *segments, rate_hz=rate_hz)[-1] == pytest.approx(0.25)


@pytest.mark.parametrize(("open_s", "expected"), [(40, 1 / 3), (50, 1 / 6), (60, 0)])
def test_closed_time_leaves_the_window(open_s, expected):
    values = add_segments(Perclos(), ("closed", 20), ("open", open_s))
    assert values[-1] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("lost_s", "has_value"), [(50, True), (57, False), (200, False)])
def test_loss_that_nearly_empties_the_window_restarts_the_warm_up(lost_s, has_value):
    values = add_segments(Perclos(), ("open", 30), ("lost", lost_s), ("closed", 0.125))
    assert (values[-1] is not None) == has_value


def test_memory_is_bounded():
    perclos = Perclos()
    add_segments(perclos, ("open", 5), window_s=1, rate_hz=1000)
    assert len(perclos.buckets) == 120
    perclos.add_interval("open", 1e5, 1)
    assert len(perclos.buckets) == 120
