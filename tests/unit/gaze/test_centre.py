import math

import pytest

from pupilserve.gaze.centre import (
    DEFAULT_NOISE,
    FIXED_SHAPE_SIGMA,
    WEAK_PRIOR,
    Prior,
    compute_initial_centres,
    estimate_eye_centre,
)
from pupilserve.gaze.ellipse_vector import ELLIPTICITY_COS
from tests.unit.gaze.support import CAMERA, GAZE_GRID, create_ellipses, fill_buffer, get_true_centre

TRUE_CENTRE = get_true_centre()
INITIAL_CENTRE = (TRUE_CENTRE[0] + 1, TRUE_CENTRE[1] - 1, TRUE_CENTRE[2] + 3)


def estimate_centre(rows, prior=WEAK_PRIOR):
    return estimate_eye_centre(rows, CAMERA.focal_px, INITIAL_CENTRE, DEFAULT_NOISE, prior)


@pytest.mark.parametrize("outlier_count", [0, 1, 4])
def test_centre_is_robust_to_outliers(outlier_count):
    rows = fill_buffer(create_ellipses(GAZE_GRID)).rows
    rows[: 3 * outlier_count : 3, ELLIPTICITY_COS] += 0.1
    fit = estimate_centre(rows)
    assert math.dist(fit.centre, TRUE_CENTRE) < 0.4
    assert math.hypot(*fit.shape) < 0.003
    assert fit.noise < DEFAULT_NOISE
    assert fit.lateral_error_mm < fit.depth_error_mm < 1


def test_common_ellipticity_is_attributed_to_pupil_shape():
    rows = fill_buffer(create_ellipses(GAZE_GRID)).rows
    rows[:, ELLIPTICITY_COS] += 0.02
    fit = estimate_centre(rows)
    assert math.dist(fit.centre, TRUE_CENTRE) < 0.5
    assert fit.shape == pytest.approx((0.02, 0), abs=0.004)


def test_single_direction_needs_prior_for_depth():
    rows = fill_buffer(create_ellipses([(160, 60)])).rows
    assert estimate_centre(rows).depth_error_mm > 10
    fit = estimate_centre(rows, Prior(TRUE_CENTRE, 1.5, (0.0, 0.0), FIXED_SHAPE_SIGMA))
    assert fit.depth_error_mm <= 1.5
    assert math.dist(fit.centre, TRUE_CENTRE) < 0.2


def test_cost_is_infinite_for_centre_at_lens():
    rows = fill_buffer(create_ellipses(GAZE_GRID)).rows
    prior = Prior((0.0, 0.0, 5.0), 0.01, (0.0, 0.0), FIXED_SHAPE_SIGMA)
    assert estimate_centre(rows, prior).cost == math.inf


def test_exactly_one_initial_centre_has_true_tilt():
    (row,) = fill_buffer(create_ellipses([(160, 60)])).rows
    centres = compute_initial_centres(row, CAMERA.focal_px)
    near_mm, far_mm = sorted(math.dist(centre, TRUE_CENTRE) for centre in centres)
    assert near_mm < 3 < 6 < far_mm
