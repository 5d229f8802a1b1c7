"""The result types.

Coordinates are pixels of the upright image as sent: x to the right, y down, and (0, 0) at the
centre of the top-left pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from pupilserve.calibration import Calibration
from pupilserve.errors import InvalidInputError

Source = Literal["detected", "predicted", "dropped", "rejected"]
EyeState = Literal["open", "closed", "lost"]
Vector = tuple[float, float, float]
"""In the camera's frame: x to the right, y down, and z away from the camera."""


@dataclass(frozen=True, slots=True)
class Pupil:
    """An ellipse. `radius` is the geometric mean of the semi-axes; the angle runs from +x to +y."""

    x: float
    y: float
    radius: float
    semi_major: float
    semi_minor: float
    angle_deg: float
    confidence: float


class Box(NamedTuple):
    """A rectangle, by its top-left corner and its size."""

    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @classmethod
    def from_sequence(cls, values: Sequence[float]) -> Self:
        try:
            return cls._make(map(float, values))
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"a box is (x, y, width, height), not {values!r}") from error


@dataclass(frozen=True, slots=True)
class FaceEye:
    """A pupil's centre in a face. The confidence drops when the eye is covered or closed."""

    x: float
    y: float
    confidence: float
    openness: float | None = None
    """From 0 to 1, or None where the eye is hidden."""


@dataclass(frozen=True, slots=True)
class Face:
    """`image_left` is the eye on the left of the image, which is the person's right."""

    box: Box
    image_left: FaceEye
    image_right: FaceEye
    confidence: float


@dataclass(frozen=True, slots=True)
class Closure:
    """An interval with the lids at least 80% closed. Up to 0.5 s it is a blink."""

    kind: Literal["blink", "long_closure"]
    start_s: float
    duration_s: float
    unfinished: bool = False
    """No reopening was observed, so the closure lasted at least this long."""


@dataclass(frozen=True, slots=True)
class Gaze:
    """Where the person looks, in the units of the calibration's targets."""

    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Result:
    """The result for one frame."""

    frame: int
    timestamp_s: float
    source: Source
    pupil: Pupil | None = None
    face: Face | None = None
    error: str | None = None
    state: EyeState | None = None
    openness: float | None = None
    """The gap between the lids over the iris's height, from 0 to 1."""
    perclos: float | None = None
    """The fraction of the rolling window's tracked time for which the eye was closed."""
    speed_px_s: float | None = None
    diameter_mm: float | None = None
    """The major axis at the caller's scale, or else the eye model's diameter."""
    closure: Closure | None = None
    """A closure that has just ended."""
    size_valid: bool = False
    """The size was measured on this frame, from enough of the outline to be reliable."""
    closed_for_s: float | None = None
    """The duration of the current closure so far; 0 while the eye is open."""
    optical_axis: Vector | None = None
    eye_centre_mm: Vector | None = None
    gaze: Gaze | None = None
    calibration: Calibration | None = None
    """The calibration, on the frame at which it was fitted."""
    calibration_problem: str | None = None
    """Why the targets so far give no gaze, on the frame at which a fit was attempted."""
    new_person: bool = False
    """A face stream has moved to another person, and closures and PERCLOS are reset."""
    state_lost: bool = False
    """A gateway could not restore the previous frame's state, so all history was reset."""
