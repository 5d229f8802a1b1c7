"""The edge fit, on analytically drawn ellipses."""

import math

import numpy as np
import pytest

from pupilserve.vision.coarse_search import search_disc_template
from pupilserve.vision.edge import PriorSigma, fit_edge
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import validate_image
from pupilserve.vision.pixels import as_pixel_view
from pupilserve.vision.refine import (
    HIGH_INLIER_RATIO,
    MIN_INLIER_RATIO,
    VALID_INLIER_RATIO,
    is_size_valid,
)
from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse, occlude_rows

WEAK_PRIOR = PriorSigma(centre=0.2, size=0.15, shape=0.1)
OFFSET_PUPIL = Ellipse(PUPIL.x + 1.2, PUPIL.y - 0.8, PUPIL.mean_radius + 0.7, 0.3, -0.2)


def fit_image(image, initial=OFFSET_PUPIL, sigma=WEAK_PRIOR, **options):
    return fit_edge(as_pixel_view(validate_image(image)), initial, sigma, **options)


def add_noise(image, sigma, seed=0):
    return np.random.default_rng(seed).normal(image, sigma).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("intensity", "contrast"), [(30, 100), (230, -100)], ids=["dark", "bright"]
)
@pytest.mark.parametrize(
    ("semi_major", "semi_minor", "angle_deg"),
    [(8, 6, 10), (24, 16, 0), (24, 16, 35), (24, 16, 90), (30, 12, 140), (70, 60, 60)],
)
def test_fit_recovers_the_ellipse(semi_major, semi_minor, angle_deg, intensity, contrast):
    x, y = 150.3, 110.6
    image = draw_ellipse(x, y, semi_major, semi_minor, angle_deg, intensity)
    initial = Ellipse.from_axes(
        x + 1, y - 0.7, semi_major + 0.8, semi_minor - 0.5, math.radians(angle_deg + 4)
    )
    edge = fit_image(image, initial)
    pupil = edge.ellipse.to_pupil(1.0)
    assert (pupil.x, pupil.y) == pytest.approx((x, y), abs=0.05)
    assert (pupil.semi_major, pupil.semi_minor) == pytest.approx((semi_major, semi_minor), abs=0.1)
    assert (pupil.angle_deg - angle_deg + 90) % 180 == pytest.approx(90, abs=0.7)
    assert edge.contrast == pytest.approx(contrast, rel=0.15)
    assert edge.inlier_ratio > 0.98
    assert edge.size_error < 0.005
    assert edge.is_inside


FORMATS = {
    "12 bits": (lambda grey: grey.astype(np.uint16) * 16, 16),
    "16 bits": (lambda grey: grey.astype(np.uint16) * 257, 257),
    "big-endian 16 bits": (lambda grey: (grey.astype(np.uint16) * 100).astype(">u2"), 100),
    "one channel": (lambda grey: grey[:, :, None], 1),
    "blue": (lambda grey: np.dstack([grey, BLANK, BLANK]), 0.114),
    "green": (lambda grey: np.dstack([BLANK, grey, BLANK]), 0.587),
    "red with alpha": (lambda grey: np.dstack([BLANK, BLANK, grey, 255 - grey]), 0.299),
    "16-bit blue": (lambda grey: np.dstack([grey, BLANK, BLANK]) * np.uint16(100), 11.4),
    "16-bit green": (lambda grey: np.dstack([BLANK, grey, BLANK]) * np.uint16(100), 58.7),
    "16-bit red with alpha": (
        lambda grey: np.dstack([BLANK, BLANK, grey, 255 - grey]) * np.uint16(100),
        29.9,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_pixel_format_only_scales_the_contrast(name):
    (convert_image, gain), grey = FORMATS[name], draw_ellipse()
    expected, edge = fit_image(grey), fit_image(convert_image(grey))
    assert edge.ellipse == pytest.approx(tuple(expected.ellipse), abs=0.01)
    assert edge.contrast == pytest.approx(gain * expected.contrast, rel=0.01)


@pytest.mark.parametrize(("covered_px", "lid_intensity"), [(5, 220), (12, 220), (12, 130)])
def test_eyelid_edge_is_rejected_as_outliers(covered_px, lid_intensity):
    edge = fit_image(occlude_rows(draw_ellipse(), 90 + covered_px, lid_intensity))
    visible_arc_fraction = 1 - math.acos(1 - covered_px / PUPIL.mean_radius) / math.pi
    assert edge.ellipse == pytest.approx(tuple(PUPIL), abs=0.25)
    assert edge.inlier_ratio == pytest.approx(visible_arc_fraction, abs=0.08)
    assert edge.size_error > fit_image(draw_ellipse()).size_error


def test_shallow_eyelid_with_the_intensity_of_the_iris_invalidates_the_size():
    """Its edge resembles the pupil's and biases the fit, which only `size_error` reveals."""
    edge = fit_image(occlude_rows(draw_ellipse(), 95, intensity=130))
    assert edge.ellipse == pytest.approx(tuple(PUPIL), abs=1)
    assert edge.inlier_ratio > VALID_INLIER_RATIO
    assert not is_size_valid(edge, visible_fraction=1)


def test_tukey_weights_reject_a_bulge_with_the_intensity_of_the_pupil():
    """The rays through it have normal intensities, so only their residuals identify them."""
    image = np.minimum(draw_ellipse(), draw_ellipse(PUPIL.x + 18, PUPIL.y, 5))
    assert fit_image(image).ellipse == pytest.approx(tuple(PUPIL), abs=0.1)


def test_glint_on_the_outline_does_not_bias_the_fit():
    image = draw_ellipse(PUPIL.x + 18, PUPIL.y, 4, intensity=255, background=draw_ellipse())
    edge = fit_image(image)
    assert edge.ellipse == pytest.approx(tuple(PUPIL), abs=0.05)
    assert HIGH_INLIER_RATIO < edge.inlier_ratio < 0.98


@pytest.mark.parametrize(("x", "y"), [(10.0, 110.0), (309.0, 110.0), (150.0, 10.0), (150.0, 229.0)])
def test_ellipse_truncated_by_the_frame_is_fitted_from_the_rays_inside(x, y):
    edge = fit_image(draw_ellipse(x, y), OFFSET_PUPIL.move_to(x + 1, y - 1))
    assert edge.ellipse == pytest.approx(tuple(PUPIL.move_to(x, y)), abs=0.3)
    assert edge.inlier_ratio > HIGH_INLIER_RATIO
    assert not edge.is_inside


def test_short_arc_in_a_corner_has_a_low_inlier_ratio():
    assert fit_image(draw_ellipse(0, 0), PUPIL.move_to(0.0, 0.0)).inlier_ratio < MIN_INLIER_RATIO


def test_noise_has_too_few_inliers_to_track():
    ratios = [fit_image(add_noise(BLANK, 30, seed)).inlier_ratio for seed in range(20)]
    assert max(ratios) < MIN_INLIER_RATIO


def test_uniform_image_has_no_inliers_and_returns_the_prior():
    edge = fit_image(BLANK)
    assert edge.inlier_ratio == 0
    assert edge.ellipse == pytest.approx(tuple(OFFSET_PUPIL))


@pytest.mark.parametrize("x", [-1e6, 1e6, math.nan])
def test_initial_ellipse_outside_the_frame_has_no_inliers(x):
    edge = fit_image(draw_ellipse(), PUPIL.move_to(x, PUPIL.y))
    assert (edge.inlier_ratio, edge.is_inside) == (0, False)


def test_size_error_grows_with_noise_and_covers_the_actual_error():
    mean_size_errors = []
    for sigma in (2, 12):
        edges = [fit_image(add_noise(draw_ellipse(), sigma, seed)) for seed in range(10)]
        for edge in edges:
            assert abs(edge.ellipse.semi_major / PUPIL.semi_major - 1) < 3 * edge.size_error
        mean_size_errors.append(np.mean([edge.size_error for edge in edges]))
    assert mean_size_errors[1] > 2 * mean_size_errors[0]


@pytest.mark.parametrize(
    ("field", "indices"), [("centre", [0, 1]), ("size", [2]), ("shape", [3, 4])]
)
def test_each_prior_sigma_constrains_only_its_own_parameters(field, indices):
    edge = fit_image(draw_ellipse(), sigma=WEAK_PRIOR._replace(**{field: 1e-5}))
    for index, value in enumerate(edge.ellipse):
        if index in indices:
            assert value == pytest.approx(OFFSET_PUPIL[index], abs=0.01)
        else:
            assert abs(value - PUPIL[index]) < abs(OFFSET_PUPIL[index] - PUPIL[index]) * 0.75


def test_prior_biases_a_short_edge_but_not_a_complete_one():
    sigma, initial = PriorSigma(0.02, 0.02, 0.02), PUPIL._replace(mean_radius=21.0)
    complete, short = (
        fit_image(add_noise(occlude_rows(draw_ellipse(), row_count), 4), initial, sigma).ellipse
        for row_count in (0, 110)
    )
    assert complete.mean_radius == pytest.approx(20, abs=0.05)
    assert 20.1 < short.mean_radius < 21


def test_prior_is_weakened_above_80_percent_inliers():
    """With the full prior precision, the complete edge would give 20.35."""
    sigma, initial = PriorSigma(0.005, 0.005, 0.005), PUPIL._replace(mean_radius=20.5)
    complete, incomplete = (
        fit_image(add_noise(occlude_rows(draw_ellipse(), row_count), 4), initial, sigma)
        for row_count in (0, 96)
    )
    assert incomplete.inlier_ratio < 0.8 < complete.inlier_ratio
    assert complete.ellipse.mean_radius < 20.2
    assert incomplete.ellipse.mean_radius > 20.35


def test_expected_contrast_selects_the_polarity():
    """A bright ring around a dark disc has a rising edge, and a falling one 4 px outside it."""
    image = draw_ellipse(background=draw_ellipse(semi_major=24, intensity=200, background=30.0))
    initial = PUPIL._replace(mean_radius=22.0)
    radii = [fit_image(image, initial, contrast=c).ellipse.mean_radius for c in (170.0, -170.0)]
    assert radii == pytest.approx([20, 24], abs=0.2)


def test_wide_pass_extends_the_capture_range():
    initial = PUPIL._replace(mean_radius=35.0)
    assert fit_image(draw_ellipse(), initial).inlier_ratio < MIN_INLIER_RATIO
    assert fit_image(draw_ellipse(), initial, wide=True).ellipse == pytest.approx(
        tuple(PUPIL), abs=0.05
    )


@pytest.mark.parametrize(("intensity", "contrast"), [(30, 100.0), (230, -100.0)])
def test_template_search_finds_a_disc_two_radii_away(intensity, contrast):
    pixels = as_pixel_view(draw_ellipse(185, 90, intensity=intensity))
    position = search_disc_template(pixels, PUPIL.x, PUPIL.y, PUPIL.mean_radius, contrast)
    assert math.dist(position, (185, 90)) < 0.35 * PUPIL.mean_radius
