"""The gaze stage's parameterisation of a pupil's ellipse, whose components can be averaged.

| Component | Meaning |
|---|---|
| x, y | The centre in pixels, relative to the principal point (the centre of the frame) |
| radius | The mean of the semi-axes in pixels |
| ellipticity cos, sin | (major - minor) / (major + minor), times cos and sin of twice the angle |

It is a plain tuple, which is cheaper than a named one to pass to compiled code on each frame.
"""

import math

from pupilserve.results import Pupil

EllipseVector = tuple[float, float, float, float, float]

# Indices of the components. They are also the first columns of an observation and of a fixation.
ELLIPSE_LENGTH = 5
X, Y, RADIUS, ELLIPTICITY_COS, ELLIPTICITY_SIN = range(ELLIPSE_LENGTH)
PUPIL_CENTRE = slice(X, Y + 1)


def to_ellipse_vector(pupil: Pupil, frame_size: tuple[int, int]) -> EllipseVector | None:
    """Returns None for a degenerate, non-finite or implausibly large ellipse."""
    major, minor = float(pupil.semi_major), float(pupil.semi_minor)
    x, y = float(pupil.x) - (frame_size[0] - 1) / 2, float(pupil.y) - (frame_size[1] - 1) / 2
    if not (minor > 0.1 and major > 0.1 and major + minor + abs(x) + abs(y) < 1e6):
        return None
    ellipticity, phase = (major - minor) / (major + minor), math.radians(2 * pupil.angle_deg)
    return x, y, (major + minor) / 2, ellipticity * math.cos(phase), ellipticity * math.sin(phase)
