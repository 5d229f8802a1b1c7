"""The ellipse parameterisation shared by the networks, the edge fit and the tracker."""

import math
from typing import NamedTuple, Self

from pupilserve.results import Pupil
from pupilserve.vision.images import Image


class Ellipse(NamedTuple):
    """An ellipse in a form that has no singularity at a circle.

    The ellipticity terms are half the difference of the semi-axes, in pixels, times the cosine and
    the sine of twice the major axis's angle.
    """

    x: float
    y: float
    mean_radius: float
    ellipticity_cos: float
    ellipticity_sin: float

    @classmethod
    def from_axes(
        cls, x: float, y: float, semi_major: float, semi_minor: float, angle_rad: float
    ) -> Self:
        ellipticity = (semi_major - semi_minor) / 2
        cos, sin = math.cos(2 * angle_rad), math.sin(2 * angle_rad)
        return cls(x, y, semi_major - ellipticity, ellipticity * cos, ellipticity * sin)

    @property
    def semi_major(self) -> float:
        return self.mean_radius + math.hypot(self.ellipticity_cos, self.ellipticity_sin)

    def is_centred_in(self, image: Image) -> bool:
        return -0.5 <= self.x <= image.shape[1] - 0.5 and -0.5 <= self.y <= image.shape[0] - 0.5

    def move_to(self, x: float, y: float) -> "Ellipse":
        """A copy centred on (x, y)."""
        return Ellipse(x, y, *self[2:])

    def to_pupil(self, confidence: float) -> Pupil:
        x, y, mean_radius, ellipticity_cos, ellipticity_sin = self
        ellipticity = math.hypot(ellipticity_cos, ellipticity_sin)
        major, minor = mean_radius + ellipticity, max(mean_radius - ellipticity, 0.0)
        angle_deg = math.degrees(math.atan2(ellipticity_sin, ellipticity_cos) / 2) % 180
        return Pupil(x, y, math.sqrt(major * minor), major, minor, angle_deg, confidence)
