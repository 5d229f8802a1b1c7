import math

import pytest

from pupilserve.gaze.centre import DEFAULT_NOISE, WEAK_PRIOR, estimate_eye_centre
from pupilserve.gaze.slip import SlipDetector, is_inlier
from tests.unit.gaze.support import (
    CAMERA,
    GAZE_GRID,
    NO_SLIP,
    create_ellipses,
    fill_buffer,
    get_true_centre,
)


def find_slip(newer_count, slip_mm):
    buffer = fill_buffer(create_ellipses(GAZE_GRID))
    buffer.select_references()
    fill_buffer(create_ellipses((GAZE_GRID[::2] + GAZE_GRID[1::2])[:newer_count], slip_mm), buffer)
    fit = estimate_eye_centre(
        buffer.rows, CAMERA.focal_px, get_true_centre(), DEFAULT_NOISE, WEAK_PRIOR
    )
    return SlipDetector.find_change_point(buffer, fit, WEAK_PRIOR)


@pytest.mark.parametrize("newer_count", [3, 5, 8])
def test_change_point_locates_slip(newer_count):
    slip_mm = (0.5, -0.4, 0)
    slip = find_slip(newer_count, slip_mm)
    assert slip.newer_count == newer_count
    for fit, expected in ((slip.before, get_true_centre()), (slip.after, get_true_centre(slip_mm))):
        assert math.dist(fit.centre[:2], expected[:2]) < 0.05
        assert fit.centre[2] == pytest.approx(expected[2], rel=0.02)


def test_no_change_point_without_slip():
    assert find_slip(16, NO_SLIP) is None


def test_outliers_are_slip_after_one_second():
    detector = SlipDetector()
    assert [detector.record_outlier(0.25) for _ in range(4)] == [False, False, False, True]


def test_intermittent_outliers_are_not_slip():
    detector = SlipDetector()
    for _ in range(10):
        assert not detector.record_outlier(0.5)
        detector.record_inlier(0.6)
        assert detector.outlier_duration_s == 0


def test_only_observations_since_first_outlier_are_counted():
    detector, counts = SlipDetector(recent_observation_count=7), []
    detector.record_outlier(0.1)
    # No eviction, then the eviction of that new row, then the eviction of an old row.
    for evicted_index, previous_count in ((10, 10), (10, 11), (9, 11)):
        detector.record_observation(evicted_index, previous_count)
        counts.append(detector.recent_observation_count)
    assert counts == [1, 1, 2]


@pytest.mark.parametrize(
    ("radius", "noise", "expected"), [(30, 0.005, False), (30, 0.01, True), (10, 0.005, True)]
)
def test_inlier_threshold_depends_on_noise_and_radius(radius, noise, expected):
    assert is_inlier((0, 0, radius, 0, 0), 0.03, 0.04, noise) is expected
