"""The last frame that a network processed, and the conditions for tracking without a network.

The thresholds were set on the videos of docs/benchmarks.md, and on rendered lids.
"""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pupilserve.bounds import Fraction, Intensity, Seconds
from pupilserve.results import EyeState
from pupilserve.tracking.eye_history import BoundedEllipse
from pupilserve.vision.coarse_search import search_disc_template
from pupilserve.vision.edge import EdgeFit, PriorSigma, fit_edge
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.eyelid_motion import SECTOR_COUNT, measure_eyelid_motion
from pupilserve.vision.layout import CLOSED_OPENNESS
from pupilserve.vision.pixels import Pixels
from pupilserve.vision.refine import MIN_INLIER_RATIO

_MAX_DETECTION_INTERVAL_S = 1.0  # while the size is valid
_MAX_INVALID_SIZE_INTERVAL_S = 0.4  # also with no pupil
_MAX_HALF_CLOSED_INTERVAL_S = 0.1  # a half-closed eye is `closed` only for a blink's duration

# Any of these changes triggers a detection.
_MAX_INLIER_RATIO_DROP = 0.2
_MAX_SIZE_STEP = 0.1  # relative, in one frame; a saccade's motion blur causes about half of this
_MAX_INVALID_SIZE_DRIFT = 0.06  # relative to the keyframe
_MAX_CONTRAST_RATIO = 2.0
_MAX_EYELID_MOTION = 2.3  # about 0.05 of openness
_MAX_OCCLUDED_EYELID_MOTION = 0.7

# A moving iris between static lids adds this much apparent eyelid motion per pupil radius.
_IRIS_MOTION_PER_RADIUS = 3.5
_MAX_COMPENSATED_RADII = 2.0
_FRAME_PRIOR = PriorSigma(centre=0.3, size=0.03, shape=0.02)


@dataclass(slots=True)
class Keyframe:
    at_s: Seconds
    state: EyeState
    openness: Fraction | None
    visible_fraction: Fraction
    confidence: Fraction | None
    """None if no pupil was visible."""
    ellipse: BoundedEllipse
    inlier_ratio: Fraction
    contrast: Intensity
    sector_intensities: Annotated[
        tuple[Intensity, ...], Field(min_length=SECTOR_COUNT, max_length=SECTOR_COUNT)
    ]

    def track_edge(self, pixels: Pixels, expected: Ellipse) -> EdgeFit:
        """Fits this pupil's edge in a later frame, starting from `expected`."""
        edge = fit_edge(pixels, expected, _FRAME_PRIOR, self.contrast)
        min_inlier_ratio = self.inlier_ratio - _MAX_INLIER_RATIO_DROP
        if edge.inlier_ratio >= max(min_inlier_ratio, MIN_INLIER_RATIO):
            return edge
        if edge.inlier_ratio < MIN_INLIER_RATIO:
            expected = expected.move_to(*search_disc_template(pixels, *expected[:3], self.contrast))
        wide_fit = fit_edge(pixels, expected, _FRAME_PRIOR, self.contrast, wide=True)
        # After a jump, only a fit about as good as the keyframe's is reliably the same pupil.
        is_better = wide_fit.inlier_ratio > max(edge.inlier_ratio, min_inlier_ratio)
        return wide_fit if is_better else edge

    def validate_tracked_fit(
        self, pixels: Pixels, edge: EdgeFit, size_valid: bool, previous: Ellipse, at_s: float
    ) -> bool:
        """Whether `edge` is still this pupil's, with the lids unmoved, so no network is needed."""
        ellipse = edge.ellipse
        if size_valid:
            is_current = at_s - self.at_s < _MAX_DETECTION_INTERVAL_S
        else:
            min_inlier_ratio = max(self.inlier_ratio - _MAX_INLIER_RATIO_DROP, MIN_INLIER_RATIO)
            is_current = (
                at_s - self.at_s < _MAX_INVALID_SIZE_INTERVAL_S
                and edge.inlier_ratio >= min_inlier_ratio
                and abs(ellipse.mean_radius / self.ellipse.mean_radius - 1)
                < _MAX_INVALID_SIZE_DRIFT
                and ellipse.is_centred_in(pixels)
            )
        contrast, reference = abs(edge.contrast), abs(self.contrast)
        return (
            is_current
            and abs(ellipse.mean_radius / previous.mean_radius - 1) < _MAX_SIZE_STEP
            and reference / _MAX_CONTRAST_RATIO < contrast < reference * _MAX_CONTRAST_RATIO
            and self._measure_eyelid_motion(pixels, ellipse) < _MAX_EYELID_MOTION
        )

    def is_still_occluded(self, pixels: Pixels, at_s: float) -> bool:
        is_half_closed = self.state == "closed" and (self.openness or 0) >= CLOSED_OPENNESS
        max_age_s = _MAX_HALF_CLOSED_INTERVAL_S if is_half_closed else _MAX_INVALID_SIZE_INTERVAL_S
        return (
            at_s - self.at_s < max_age_s
            and self._measure_eyelid_motion(pixels, self.ellipse) < _MAX_OCCLUDED_EYELID_MOTION
        )

    def _measure_eyelid_motion(self, pixels: Pixels, pupil: Ellipse) -> float:
        x, y, radius, _, _ = self.ellipse
        intensities = self.sector_intensities
        motion = measure_eyelid_motion(pixels, intensities, x, y, radius, pupil.x, pupil.y)
        travel_radii = math.hypot(pupil.x - x, pupil.y - y) / radius
        return motion - _IRIS_MOTION_PER_RADIUS * min(travel_radii, _MAX_COMPENSATED_RADII)
