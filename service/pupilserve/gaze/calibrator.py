"""Builds a calibration from the collected fixations, or reports why they give no valid one."""

from contextlib import suppress

import numpy as np

from pupilserve.calibration import Calibration
from pupilserve.gaze.checkpoint_fields import Table
from pupilserve.gaze.ellipse_vector import ELLIPSE_LENGTH, PUPIL_CENTRE, RADIUS
from pupilserve.gaze.eye_model import EyeModel
from pupilserve.gaze.mapping_fit import (
    MAX_ERROR,
    MIN_SPREAD_RATIO,
    MIN_TARGETS,
    FeatureType,
    compute_principal_spreads,
    fit_mapping,
)
from pupilserve.gaze.optics import CameraModel
from pupilserve.gaze.targets import END_S, EYE_CENTRE, TARGET, VELOCITY, select_best_fixations

_MIN_PUPIL_SPREAD_RADII = 0.1  # below this standard deviation, the eye did not follow the targets
_MIN_SERIES_GAP_S = 5.0  # the targets after a longer pause may be a new series


class CalibrationError(Exception):
    """The message becomes `calibration_problem`. docs/gaze.md lists its possible prefixes."""


class InsufficientTargetsError(CalibrationError):
    pass


def fit_calibration(
    fixations: Table, frame_size: tuple[int, int], model: EyeModel | None
) -> Calibration:
    """Fits all fixations or, if that fails, only the latest series. Raises `CalibrationError`."""
    try:
        return _fit_series(fixations, frame_size, model)
    except CalibrationError:
        (gap_indices,) = np.nonzero(np.diff(fixations[:, END_S]) > _MIN_SERIES_GAP_S)
        if len(gap_indices):
            with suppress(CalibrationError):
                return _fit_series(fixations[gap_indices[-1] + 1 :], frame_size, model)
        raise


def _fit_series(
    fixations: Table, frame_size: tuple[int, int], model: EyeModel | None
) -> Calibration:
    fixations = select_best_fixations(fixations)
    _validate_layout(fixations)
    if model:
        feature_type = FeatureType.OPTICAL_AXIS
        fixations, features = _compute_optical_axes(fixations, model.camera)
    else:
        feature_type = FeatureType.PUPIL_CENTRE
        centres = fixations[:, PUPIL_CENTRE] + (np.array(frame_size) - 1) / 2
        features = np.column_stack([centres, np.ones(len(centres))])
    targets = fixations[:, TARGET]
    fit = fit_mapping(feature_type, features, targets, fixations[:, VELOCITY])
    inliers, errors = fit.candidate.inlier_indices, fit.candidate.leave_one_out_errors
    _validate_layout(fixations[inliers])
    relative_error = float(errors.mean())
    error = relative_error * fit.target_diagonal
    if not relative_error < MAX_ERROR:
        x, y = targets[inliers[errors.argmax()]]
        raise CalibrationError(
            f"the fit is bad: it misses by {error:.3g} on average, and most at "
            f"({x:g}, {y:g}). Keep the head and the camera still, look at each target until it "
            "goes, and show nine or more"
        )
    return Calibration(
        format=1,
        error=error,
        targets=len(inliers),
        missed=np.delete(targets, inliers, 0).tolist(),
        frame_size=frame_size,
        focal_px=model.camera.focal_px if model else None,
        pupil_shape=model.shape if model else (0, 0),
        mapping=fit.to_mapping(),
    )


def _validate_layout(fixations: Table) -> None:
    if len(fixations) < MIN_TARGETS:
        raise InsufficientTargetsError(
            f"too few targets: the pupil was seen well on {len(fixations)}, and {MIN_TARGETS} are "
            "needed. Show more, and keep the pupil inside the frame on each"
        )
    major_spread, minor_spread = compute_principal_spreads(fixations[:, TARGET])
    if not minor_spread > MIN_SPREAD_RATIO * major_spread:
        raise CalibrationError("the targets lie in a line: spread them both across and up and down")
    _, pupil_spread_px = compute_principal_spreads(fixations[:, PUPIL_CENTRE])
    if not pupil_spread_px > _MIN_PUPIL_SPREAD_RADII * abs(fixations[:, RADIUS].mean()):
        raise CalibrationError(
            "the eye hardly moved between the targets: follow them with the eyes and not the "
            "head, and spread them wider"
        )


def _compute_optical_axes(fixations: Table, camera: CameraModel) -> tuple[Table, Table]:
    """Returns the fixations that can be unprojected, and their optical axes."""
    indices, axes = [], []
    for index, fixation in enumerate(fixations.tolist()):
        ellipse, eye_centre = tuple(fixation[:ELLIPSE_LENGTH]), tuple(fixation[EYE_CENTRE])
        axis, diameter_mm, _, _ = camera.unproject_ellipse(ellipse, eye_centre)
        if diameter_mm:
            indices.append(index)
            axes.append(axis)
    if len(indices) < MIN_TARGETS:
        raise CalibrationError(
            "the eye's centre is not known yet: spread the targets wider, keep the whole pupil "
            "in view, and fix the camera to the head. For a camera on a table, give no focal length"
        )
    _validate_layout(fixations[indices])
    return fixations[indices], np.array(axes)
