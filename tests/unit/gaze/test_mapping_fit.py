"""Mapping fits, evaluated through `GazeMapper`, on features from known functions."""

from dataclasses import astuple
from itertools import product

import numpy as np
import pytest

from pupilserve import Calibration
from pupilserve.gaze.mapper import GazeMapper
from pupilserve.gaze.mapping_fit import (
    AFFINE,
    ANGULAR,
    HOMOGRAPHY,
    QUADRATIC,
    FeatureType,
    fit_mapping,
)

GRID = np.array(list(product(np.linspace(-1, 1, 4), repeat=2)))
RING = np.column_stack([np.cos(np.arange(12)), np.sin(np.arange(12))])
TEST_POINTS = np.array([(0.1, -0.2), (-0.8, 0.5), (0.6, 0.9)])


def create_pupil_centres(points):
    return np.column_stack([96 + 30 * points, np.ones(len(points))])


def create_axes(points):
    rays = np.column_stack([0.5 * points, -np.ones(len(points))])
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def apply_affine(points):
    return points @ [[800, 30], [-20, 450]] + (960, 540)


def apply_quadratic(points):
    return apply_affine(points) + 40 * points**2


def apply_homography(points):
    return apply_affine(points) / (1 + points @ [[0.1], [-0.05]])


def convert_to_angles(points):
    tangents = np.linalg.norm(0.5 * points, axis=1, keepdims=True)
    return np.degrees(0.5 * points / tangents * np.arctan(tangents))


def fit_pupil_centres(points, targets):
    features = create_pupil_centres(points)
    return fit_mapping(FeatureType.PUPIL_CENTRE, features, targets, np.zeros_like(targets))


def predict_gaze(fit, features):
    mapper = GazeMapper(Calibration.model_construct(mapping=fit.to_mapping()))
    return np.array([astuple(mapper.map_features(row)) for row in features.tolist()])


@pytest.mark.parametrize(
    ("feature_type", "create_features", "true_mapping", "expected_model"),
    [
        (FeatureType.PUPIL_CENTRE, create_pupil_centres, apply_affine, AFFINE),
        (FeatureType.PUPIL_CENTRE, create_pupil_centres, apply_quadratic, QUADRATIC),
        (FeatureType.OPTICAL_AXIS, create_axes, apply_homography, HOMOGRAPHY),
        (FeatureType.OPTICAL_AXIS, create_axes, convert_to_angles, ANGULAR),
    ],
)
def test_true_model_is_recovered(feature_type, create_features, true_mapping, expected_model):
    targets = true_mapping(GRID)
    extent = np.ptp(targets)
    targets += np.random.default_rng(0).normal(0, 1e-4 * extent, targets.shape)
    fit = fit_mapping(feature_type, create_features(GRID), targets, np.zeros_like(targets))
    assert fit.candidate.model is expected_model
    assert len(fit.candidate.inlier_indices) == len(GRID)
    actual = predict_gaze(fit, create_features(TEST_POINTS))
    assert actual == pytest.approx(true_mapping(TEST_POINTS), abs=5e-4 * extent)


@pytest.mark.parametrize("points", [RING, GRID[[0, 3, 5, 6, 10, 12, 15]]], ids=["ring", "seven"])
def test_underdetermined_quadratic_is_not_selected(points):
    assert fit_pupil_centres(points, apply_quadratic(points)).candidate.model is AFFINE


def test_leave_one_out_errors_match_explicit_refits():
    points = GRID[[0, 3, 5, 10, 12, 15]]
    targets = apply_affine(points) + np.random.default_rng(0).normal(0, 10, points.shape)
    features, expected = create_pupil_centres(points), []
    for index in range(len(points)):
        weights, *_ = np.linalg.lstsq(np.delete(features, index, 0), np.delete(targets, index, 0))
        expected.append(np.linalg.norm(features[index] @ weights - targets[index]))
    fit = fit_pupil_centres(points, targets)
    assert fit.candidate.leave_one_out_errors * fit.target_diagonal == pytest.approx(expected)


@pytest.mark.parametrize("outliers", [[0], [5], [5, 6], [0, 6, 9, 15]])
def test_outliers_are_rejected(outliers):
    points = GRID.copy()
    points[outliers] += (0.5, -0.4)
    fit = fit_pupil_centres(points, apply_affine(GRID))
    assert np.delete(range(len(GRID)), fit.candidate.inlier_indices).tolist() == outliers
    actual = predict_gaze(fit, create_pupil_centres(TEST_POINTS))
    assert actual == pytest.approx(apply_affine(TEST_POINTS), abs=0.01)


def test_rejection_is_limited_to_one_quarter_of_targets():
    points = GRID.copy()
    points[[0, 3, 6, 9, 15]] += [(0.5, 0), (0, -0.7), (-0.9, 0), (0, 1.1), (1.3, 0)]
    assert len(fit_pupil_centres(points, apply_affine(GRID)).candidate.inlier_indices) >= 12


def test_pursuit_lag_is_compensated():
    velocities = np.random.default_rng(0).normal(0, 300, GRID.shape)
    targets = apply_affine(GRID) + 0.2 * velocities
    fit = fit_mapping(FeatureType.PUPIL_CENTRE, create_pupil_centres(GRID), targets, velocities)
    actual = predict_gaze(fit, create_pupil_centres(TEST_POINTS))
    assert actual == pytest.approx(apply_affine(TEST_POINTS), abs=0.01)
