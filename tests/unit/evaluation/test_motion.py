import numpy as np
import pytest

from pupilserve.evaluation.motion import extract_windows


def create_trajectory(frame_count):
    return np.arange(frame_count)[:, None] * np.array([1, 2, 0.1])


def test_history_timestamps_are_relative_to_its_last_frame():
    (history,), (future,) = extract_windows([create_trajectory(11)])
    assert history[:, 2] == pytest.approx(np.arange(-7, 1) / 10)
    assert future.tolist() == [[8, 16], [9, 18], [10, 20]]


def test_windows_span_neither_blinks_nor_trajectories():
    trajectory = create_trajectory(24)
    trajectory[12, :2] = np.nan
    history, _ = extract_windows([trajectory, create_trajectory(10)])
    assert history[:, 0, 0].tolist() == [0, 1, 13]
