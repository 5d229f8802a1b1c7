import numpy as np
import pytest

from pupilserve.synthetic.movement import simulate_blinks, simulate_saccades


def test_blink_closes_faster_than_it_opens():
    times_s = np.array([1, 1.04, 1.08, 1.84, 1.92, 2])
    assert simulate_blinks(times_s, ((1, 1),)) == pytest.approx([1, 0.5, 0, 0, 0.5, 1])


def test_saccades_stay_inside_the_ellipse():
    trajectory = simulate_saccades(
        np.random.default_rng(0), np.arange(1200) / 60, (50, 20), (5, 30)
    )
    assert 0.5 < np.hypot(*(trajectory / (50, 20)).T).max() <= 1
