"""A near-eye stream's memory of its eye: the last position, and the open, closed or lost state."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from pupilserve.bounds import Seconds
from pupilserve.inference.tasks import EyeStateThresholds
from pupilserve.observation import Observation
from pupilserve.results import EyeState
from pupilserve.vision.crop_selection import may_be_binocular
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image
from pupilserve.vision.layout import CLOSED_OPENNESS
from pupilserve.vision.pupil_detector import EyeDetection
from pupilserve.vision.refine import MIN_INLIER_RATIO

_MAX_OCCLUDING_OPENNESS = 0.5
_NARROW_OPENNESS = 0.33
_MIN_VISIBLE_FRACTION = 0.1
_MAX_OCCLUDED_VISIBLE_FRACTION = 0.6  # the network overestimates a small visible fraction
_LID_TRAVEL_S = 0.2
# How long an eye can be absent before one elsewhere in the frame is accepted.
_TRACK_TIMEOUT_S = 0.5
_BINOCULAR_TRACK_TIMEOUT_S = 5.0


def _validate_ellipse(ellipse: Ellipse) -> Ellipse:
    if not (max(map(abs, ellipse)) < 1e7 and ellipse.mean_radius > 0):
        raise ValueError("an ellipse needs values under 1e7 and a positive mean_radius")
    return ellipse


BoundedEllipse = Annotated[Ellipse, AfterValidator(_validate_ellipse)]


@dataclass(slots=True)
class EyeHistory:
    last_ellipse: BoundedEllipse | None = None
    """The last centre, with the last size that a search or an edge fit confirmed."""
    tracked_at_s: Seconds | None = None
    """When the state was last `open` or `closed`."""
    open_at_s: Seconds = 0.0
    has_fully_closed: bool = False
    """The lids have met since the state was last `open`."""
    present_at_s: Seconds = 0.0
    """When an eye was last detected, even with no pupil."""

    def get_search_prior(self, image: Image, at_s: float) -> Ellipse | None:
        """The ellipse to search around, to stay on the same eye. None after the track timeout."""
        is_binocular = may_be_binocular(*image.shape[:2])
        timeout_s = _BINOCULAR_TRACK_TIMEOUT_S if is_binocular else _TRACK_TIMEOUT_S
        is_in_frame = self.last_ellipse is not None and self.last_ellipse.is_centred_in(image)
        return self.last_ellipse if is_in_frame and at_s - self.present_at_s < timeout_s else None

    def add_detection(
        self, detection: EyeDetection, at_s: float, thresholds: EyeStateThresholds
    ) -> Observation:
        state = self._classify_state(detection, at_s, thresholds)
        if detection.pupil:
            # The crop network tends to repeat the size that its crop was scaled by, so a size from
            # it alone is not fed back.
            ellipse, inlier_ratio = detection.edge.ellipse, detection.edge.inlier_ratio
            is_size_confirmed = detection.is_from_search or inlier_ratio >= MIN_INLIER_RATIO
            if self.last_ellipse and not is_size_confirmed:
                ellipse = self.last_ellipse.move_to(ellipse.x, ellipse.y)
            self.last_ellipse = ellipse
        if detection.eye_logit > thresholds.eye_present_logit or at_s < self.present_at_s:
            self.present_at_s = at_s
        self.has_fully_closed |= state == "closed" and detection.openness < CLOSED_OPENNESS
        self.record_state(state, at_s)
        openness = None if state == "lost" else detection.openness
        return Observation("detected", state, openness, detection.pupil, detection.size_valid)

    def record_state(self, state: EyeState, at_s: float) -> None:
        if state != "lost":
            self.tracked_at_s = self.present_at_s = at_s
        if state == "open":
            self.open_at_s, self.has_fully_closed = at_s, False

    def _classify_state(
        self, detection: EyeDetection, at_s: float, thresholds: EyeStateThresholds
    ) -> EyeState:
        is_closed, eye_logit = detection.openness < CLOSED_OPENNESS, detection.eye_logit
        if detection.pupil:
            return "closed" if is_closed and not detection.size_valid else "open"
        if self.tracked_at_s is None or abs(at_s - self.tracked_at_s) > _LID_TRAVEL_S:
            is_eye = eye_logit > thresholds.closed_untracked_logit
            return "closed" if is_closed and is_eye else "lost"
        if self.has_fully_closed:
            min_logit = thresholds.still_closed_logit
        elif is_closed:
            min_logit = thresholds.closing_logit
        elif self._may_be_blinking(detection, at_s):
            min_logit = thresholds.pupil_occluded_logit
        else:
            return "lost"
        is_narrow = detection.openness < _MAX_OCCLUDING_OPENNESS
        return "closed" if is_narrow and eye_logit > min_logit else "lost"

    def _may_be_blinking(self, detection: EyeDetection, at_s: float) -> bool:
        """Lids that occlude the pupil without meeting are a blink for at most `_LID_TRAVEL_S`."""
        visible_fraction = detection.visible_fraction
        # If the openness is this high and none of the pupil is visible, the eye is averted.
        is_averted = (
            visible_fraction < _MIN_VISIBLE_FRACTION and detection.openness > _NARROW_OPENNESS
        )
        is_occluded = visible_fraction < _MAX_OCCLUDED_VISIBLE_FRACTION
        return is_occluded and not is_averted and abs(at_s - self.open_at_s) < _LID_TRAVEL_S
