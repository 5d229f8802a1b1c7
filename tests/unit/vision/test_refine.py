"""The choice between the network's ellipse, its edge fit, and the tracked fit."""

import pytest

from pupilserve.vision.edge import EdgeFit
from pupilserve.vision.pupil_network import Prediction
from pupilserve.vision.refine import is_size_valid, refine_ellipse
from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse

COMPLETE_FIT = EdgeFit(PUPIL, inlier_ratio=1.0, size_error=0.01, contrast=100.0, is_inside=True)
SMALL_PUPIL = PUPIL._replace(mean_radius=6.0)


def refine_prediction(image, ellipse, tracked=None):
    return refine_ellipse(image, Prediction(ellipse, 1.0, 8.0, 8.0, 0.8, 1.0, None), tracked)


@pytest.mark.parametrize(
    ("changes", "visible_fraction", "expected"),
    [
        ({}, 0.81, True),
        ({}, 0.79, False),
        ({"inlier_ratio": 0.73}, 1, True),
        ({"inlier_ratio": 0.71}, 1, False),
        ({"size_error": 0.026}, 1, False),
        ({"is_inside": False}, 1, False),
        ({"ellipse": SMALL_PUPIL}, 1, True),
        ({"contrast": -100.0}, 1, True),
        ({"ellipse": SMALL_PUPIL, "contrast": -100.0}, 1, False),
    ],
)
def test_size_validity(changes, visible_fraction, expected):
    assert is_size_valid(COMPLETE_FIT._replace(**changes), visible_fraction) == expected


@pytest.mark.parametrize("radius", [21.0, 35.0], ids=["fine pass", "wide pass"])
def test_edge_corrects_the_predicted_size(radius):
    edge = refine_prediction(draw_ellipse(), PUPIL._replace(mean_radius=radius))
    assert edge.ellipse == pytest.approx(tuple(PUPIL), abs=0.05)


def test_prediction_is_returned_unchanged_without_an_edge():
    edge = refine_prediction(BLANK, PUPIL)
    assert (edge.ellipse, edge.inlier_ratio, edge.is_inside) == (PUPIL, 0, False)


@pytest.mark.parametrize(("intensity", "expected_radius"), [(255, 20), (200, 8)])
def test_only_a_saturated_bright_disc_is_treated_as_a_glint(intensity, expected_radius):
    image = draw_ellipse(semi_major=8, intensity=intensity, background=draw_ellipse())
    edge = refine_prediction(image, PUPIL._replace(mean_radius=8.0))
    assert edge.ellipse.mean_radius == pytest.approx(expected_radius, abs=0.2)


def test_tracked_fit_is_reused_if_the_prediction_agrees():
    assert refine_prediction(BLANK, PUPIL.move_to(152, 111), COMPLETE_FIT) is COMPLETE_FIT


def test_tracked_fit_with_few_inliers_is_not_reused():
    tracked = COMPLETE_FIT._replace(inlier_ratio=0.7)
    assert refine_prediction(draw_ellipse(), PUPIL, tracked).inlier_ratio > 0.98


def test_tracked_fit_overrides_an_overlapping_prediction_with_no_edge():
    assert refine_prediction(BLANK, PUPIL.move_to(160.0, 110.0), COMPLETE_FIT) is COMPLETE_FIT


def test_distant_prediction_overrides_the_tracked_fit():
    distant = PUPIL.move_to(200.0, 110.0)
    assert refine_prediction(BLANK, distant, COMPLETE_FIT).ellipse == distant


def test_overlapping_prediction_with_a_valid_edge_overrides_the_tracked_fit():
    edge = refine_prediction(draw_ellipse(160), PUPIL.move_to(160.0, 110.0), COMPLETE_FIT)
    assert edge.ellipse.x == pytest.approx(160, abs=0.05)
