import math

import pytest

from pupilserve import Pupil
from pupilserve.gaze.ellipse_vector import to_ellipse_vector
from tests.unit.gaze.support import (
    AVERAGE_EYE_CLIP,
    CAMERA,
    FRAME_SIZE,
    GAZE_GRID,
    create_ellipses,
    create_gaze_frames,
    get_true_centre,
)


def test_ellipse_vector_is_relative_to_principal_point():
    pupil = Pupil(105.5, 75.5, 20, 25, 15, 30, 1)
    expected = (10, -20, 20, 0.25 * 0.5, 0.25 * math.sqrt(0.75))
    assert to_ellipse_vector(pupil, FRAME_SIZE) == pytest.approx(expected)


@pytest.mark.parametrize(("x", "semi_minor"), [(96, 0), (math.nan, 15), (1e7, 15)])
def test_degenerate_ellipse_has_no_vector(x, semi_minor):
    assert to_ellipse_vector(Pupil(x, 96, 20, 25, semi_minor, 0, 1), FRAME_SIZE) is None


def test_true_centre_unprojects_to_true_circular_pupil():
    for truth, pupil in create_gaze_frames(GAZE_GRID, clip=AVERAGE_EYE_CLIP):
        ellipse = to_ellipse_vector(pupil, FRAME_SIZE)
        axis, diameter_mm, *ellipticity = CAMERA.unproject_ellipse(ellipse, get_true_centre())
        assert (
            math.degrees(math.dist(axis, AVERAGE_EYE_CLIP.create_projection(truth).optical_axis))
            < 0.2
        )
        assert diameter_mm == pytest.approx(truth.diameter_mm, rel=0.01)
        assert math.hypot(*ellipticity) < 0.004


def test_wrong_centre_leaves_residual_ellipticity():
    (ellipse,), (x, y, z) = create_ellipses([(160, 60)]), get_true_centre()
    _, diameter_mm, *ellipticity = CAMERA.unproject_ellipse(ellipse, (x + 2, y, z))
    assert diameter_mm
    assert math.hypot(*ellipticity) > 0.02


def test_unset_centre_yields_zero_diameter():
    (ellipse,) = create_ellipses([(160, 60)])
    _, diameter_mm, _, _ = CAMERA.unproject_ellipse(ellipse, (0.0, 0.0, 0.0))
    assert diameter_mm == 0
