"""The stage that maps a feature vector to gaze, in the calibration targets' units."""

import math
from dataclasses import dataclass

from pupilserve.calibration import Calibration
from pupilserve.results import Gaze, Pupil, Vector

MIN_DENOMINATOR = 1e-3


@dataclass(frozen=True, slots=True)
class GazeMapper:
    """Applies a calibration's mapping, which `mapping_fit.fit_mapping` fits.

    A feature vector is a point in homogeneous coordinates: the optical axis if the calibration has
    a focal length, and otherwise the pupil's centre as (x, y, 1).
    """

    calibration: Calibration

    def select_features(self, pupil: Pupil, optical_axis: Vector | None) -> Vector | None:
        return (pupil.x, pupil.y, 1.0) if self.calibration.focal_px is None else optical_axis

    def map_features(self, features: Vector | None) -> Gaze | None:
        """Returns None without `features`, or if the eye points away from the targets' plane."""
        if features is None:
            return None
        mapping, (a, b, c) = self.calibration.mapping, features
        u_row, v_row, depth_row = mapping.projection
        depth = depth_row[0] * a + depth_row[1] * b + depth_row[2] * c
        if depth < MIN_DENOMINATOR:
            return None
        u = (u_row[0] * a + u_row[1] * b + u_row[2] * c) / depth
        v = (v_row[0] * a + v_row[1] * b + v_row[2] * c) / depth
        if mapping.angular and (tangent := math.hypot(u, v)):
            scale = math.atan(tangent) / tangent
            u, v = u * scale, v * scale
        x, y, divisor = mapping.x, mapping.y, mapping.divisor
        denominator = divisor[0] + divisor[1] * u + divisor[2] * v
        if denominator < MIN_DENOMINATOR:
            return None
        return Gaze(
            (x[0] + (x[1] + x[3] * u + x[4] * v) * u + (x[2] + x[5] * v) * v) / denominator,
            (y[0] + (y[1] + y[3] * u + y[4] * v) * u + (y[2] + y[5] * v) * v) / denominator,
        )
