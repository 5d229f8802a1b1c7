"""The calibration file: a mapping from an eye to the targets' units. See docs/gaze.md."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from pupilserve.errors import InvalidInputError, format_validation_errors

FORMAT = 1
MAX_BYTES = 65_536
MAX_TARGETS = 64
MAX_MAGNITUDE = 1e15

Point = tuple[float, float]

# The gaze stage's checkpoint fields share these types.
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
BoundedVector = tuple[Number, Number, Number]
FocalLength = Annotated[float, Field(ge=10, le=100_000)]
_Ellipticity = Annotated[float, Field(ge=-1, le=1)]
PupilShape = tuple[_Ellipticity, _Ellipticity]
_FrameDimension = Annotated[int, Field(ge=1, le=1_000_000)]
FrameSize = tuple[_FrameDimension, _FrameDimension]

_QuadraticCoefficients = tuple[Number, Number, Number, Number, Number, Number]


class Mapping(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A projection onto a plane (u, v), followed by a rational function of u and v."""

    projection: tuple[BoundedVector, BoundedVector, BoundedVector]
    angular: bool
    """If true, (u, v) is rescaled from its length r to atan(r)."""
    x: _QuadraticCoefficients
    """The coefficients of 1, u, v, uu, uv and vv."""
    y: _QuadraticCoefficients
    divisor: BoundedVector
    """The coefficients of 1, u and v."""


class Calibration(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The gaze calibration of one person's eye with one camera."""

    format: Literal[1]
    error: Annotated[Number, Field(ge=0)]
    """The mean leave-one-out error, in the targets' units."""
    targets: Annotated[int, Field(ge=1, le=10_000)]
    """The number of targets that the mapping was fitted to."""
    missed: Annotated[tuple[tuple[Number, Number], ...], Field(max_length=MAX_TARGETS)]
    """The targets that were rejected as outliers, because the eye did not fixate them."""
    frame_size: FrameSize
    focal_px: FocalLength | None
    """The mapping's input is the optical axis or, if this is None, the pupil's (x, y, 1)."""
    pupil_shape: PupilShape
    """The pupil's ellipticity (cos, sin) in its own plane, as estimated by the eye model."""
    mapping: Mapping

    def to_json(self) -> str:
        return self.model_dump_json()

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.parse(file.read(MAX_BYTES + 1))
        except OSError as error:
            raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from error

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        if len(text) > MAX_BYTES:
            raise InvalidInputError(f"not a calibration: the size exceeds {MAX_BYTES:,} bytes")
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"the calibration is not valid JSON: {error}") from error
        if not isinstance(fields, dict) or "format" not in fields:
            raise InvalidInputError("not a calibration: expected a JSON object with a `format` key")
        if isinstance(fields["format"], int) and fields["format"] > FORMAT:
            raise InvalidInputError(
                f"the calibration has format {fields['format']}, and this release reads up to "
                f"{FORMAT}: upgrade pupilserve"
            )
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            details = format_validation_errors(error.errors()[:3])
            raise InvalidInputError(f"invalid calibration: {details}") from error
