"""Associates faces across frames by position and size. There is no face recognition."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from pupilserve.bounds import Coordinate, Seconds
from pupilserve.results import Face
from pupilserve.vision.images import Image

_MAX_DISTANCE_FACE_WIDTHS = 0.8  # the centres of two touching heads are one width apart
_MAX_SIZE_RATIO = 1.5  # above a driver who leans forwards, and below a rear-seat passenger
_WIDTH_DECAY_PER_S = 0.8  # a turning face narrows quickly, and returns at its earlier width


@dataclass(frozen=True, slots=True)
class TrackRegion:
    """A face's last centre and width as fractions of the frame, to survive a resolution change."""

    x: Coordinate
    y: Coordinate
    width: Annotated[float, Field(ge=1e-9, le=1e7)]
    updated_at_s: Seconds

    @classmethod
    def from_face(cls, face: Face, image: Image, at_s: float, previous: Self | None = None) -> Self:
        (x, y), (row_count, column_count) = face.box.centre, image.shape[:2]
        width = face.box.width / column_count
        if previous:
            decay = _WIDTH_DECAY_PER_S ** abs(at_s - previous.updated_at_s)
            width = max(width, previous.width * decay)
        return cls(x / column_count, y / row_count, width, at_s)

    def match_face(self, faces: list[Face], image: Image) -> Face | None:
        """The nearest of `faces` within the distance and size limits."""
        row_count, column_count = image.shape[:2]
        centre, width_px = (self.x * column_count, self.y * row_count), self.width * column_count
        matches = [
            face
            for face in faces
            if math.dist(face.box.centre, centre) < _MAX_DISTANCE_FACE_WIDTHS * width_px
            and 1 / _MAX_SIZE_RATIO < face.box.width / width_px < _MAX_SIZE_RATIO
        ]
        return min(matches, key=lambda face: math.dist(face.box.centre, centre), default=None)
