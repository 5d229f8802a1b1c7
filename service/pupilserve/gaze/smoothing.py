"""Removes the step in the diameter that a new estimate of the eye's centre would cause."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pupilserve.gaze.checkpoint_fields import NonNegative

_MAX_DECAY_PER_S = 0.01  # a light reflex is about 20 times as fast
_DECAY_TAU_S = 2.0

_LogRatio = Annotated[float, Field(ge=-1, le=1)]


@dataclass(slots=True)
class DiameterSmoother:
    """Cancels each step with an offset to log(diameter), which decays at a limited rate."""

    log_offset: _LogRatio = 0.0
    in_gap: bool = False
    """The previous frame had no diameter, so a step cannot be measured exactly."""
    gap_log_step: _LogRatio = 0.0
    """The offset that would cancel the changes of the estimated distance during this gap."""
    last_diameter_mm: NonNegative = 0.0

    def apply_offset(self, diameter_mm: float, elapsed_s: float) -> float:
        offset = self.log_offset
        if self.in_gap and self.last_diameter_mm:
            # The distance may really have changed, so cancel only the part that appears as a step.
            step = math.log(self.last_diameter_mm) - math.log(diameter_mm) - offset
            median_step = sorted((0.0, step, self.gap_log_step))[1]
            offset = _clamp_log_ratio(offset + median_step)
        decay_per_s = offset / _DECAY_TAU_S
        if not -_MAX_DECAY_PER_S <= decay_per_s <= _MAX_DECAY_PER_S:
            decay_per_s = math.copysign(_MAX_DECAY_PER_S, decay_per_s)
        self.log_offset = offset = offset - elapsed_s * decay_per_s
        self.in_gap, self.gap_log_step = False, 0.0
        self.last_diameter_mm = diameter_mm = diameter_mm * math.exp(offset)
        return diameter_mm

    def absorb_step(self, old_mm: float, new_mm: float) -> None:
        """Takes one ellipse's diameter for both centres or, in a gap, the pupil's two distances."""
        if old_mm > 0 and new_mm > 0:
            step = math.log(old_mm) - math.log(new_mm)
            if self.in_gap:
                self.gap_log_step = _clamp_log_ratio(self.gap_log_step + step)
            else:
                self.log_offset = _clamp_log_ratio(self.log_offset + step)


def _clamp_log_ratio(log_ratio: float) -> float:
    return max(-1.0, min(log_ratio, 1.0))
