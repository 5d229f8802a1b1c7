"""Fills in a recording's results for frames from before the eye's centre was known."""

from dataclasses import replace

from pupilserve.calibration import Calibration
from pupilserve.gaze.ellipse_vector import to_ellipse_vector
from pupilserve.gaze.mapper import GazeMapper
from pupilserve.gaze.optics import CameraModel
from pupilserve.gaze.slip import is_inlier
from pupilserve.results import Result

_NOMINAL_NOISE = 0.007  # a `Result` does not include the model's noise; this suits the real videos


def backfill_result(
    result: Result,
    frame_size: tuple[int, int],
    reference: Result,
    focal_px: float,
    calibration: Calibration | None,
) -> Result:
    """Adds the axis, diameter, centre and gaze, using the centre of the later frame `reference`.

    Returns `result` unchanged if it already has an axis, or if that centre does not explain it.
    """
    pupil, centre = result.pupil, reference.eye_centre_mm
    if result.optical_axis or not (pupil and reference.pupil and reference.diameter_mm and centre):
        return result
    ellipse = to_ellipse_vector(pupil, frame_size)
    reference_ellipse = to_ellipse_vector(reference.pupil, frame_size)
    if not (ellipse and reference_ellipse):
        return result
    # The reference gives the pupil's shape, and the scale that makes the diameter continuous.
    camera = CameraModel(focal_px)
    _, reference_mm, shape_cos, shape_sin = camera.unproject_ellipse(reference_ellipse, centre)
    axis, diameter_mm, cos, sin = camera.unproject_ellipse(ellipse, centre)
    is_consistent = is_inlier(ellipse, cos - shape_cos, sin - shape_sin, _NOMINAL_NOISE)
    if not (diameter_mm and reference_mm) or (result.size_valid and not is_consistent):
        return result
    diameter_mm *= reference.diameter_mm / reference_mm
    gaze = result.gaze
    # The reference has no gaze if a later fit has invalidated the calibration.
    if not gaze and calibration and reference.gaze:
        mapper = GazeMapper(calibration)
        gaze = mapper.map_features(mapper.select_features(pupil, axis))
    return replace(
        result,
        optical_axis=axis,
        # An existing diameter comes from the caller's `mm_per_px`, which takes precedence.
        diameter_mm=result.diameter_mm or (diameter_mm if is_consistent else None),
        eye_centre_mm=centre,
        gaze=gaze,
    )
