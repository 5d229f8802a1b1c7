"""The options of one stream."""

from os import PathLike
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator

from pupilserve.calibration import Calibration
from pupilserve.errors import InvalidInputError, format_validation_errors
from pupilserve.vision.images import MAX_SIDE_PX, MIN_SIDE_PX

Mode = Literal["adaptive", "fixed", "detect"]


class Region(NamedTuple):
    """A rectangle of the frame, in integer pixels."""

    x: Annotated[int, Field(ge=0, le=MAX_SIDE_PX)]
    y: Annotated[int, Field(ge=0, le=MAX_SIDE_PX)]
    width: Annotated[int, Field(ge=MIN_SIDE_PX, le=MAX_SIDE_PX)]
    height: Annotated[int, Field(ge=MIN_SIDE_PX, le=MAX_SIDE_PX)]


class TrackingOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    mode: Mode = "adaptive"
    face: bool = Field(False, description="Track a face instead of a near-eye camera's pupil.")
    predictions: int = Field(3, ge=0, le=30, description="Consecutive predictions in fixed mode.")
    mm_per_px: float | None = Field(None, gt=0, le=100, description="Gives diameter_mm.")
    perclos_window_s: float = Field(60, ge=1, le=3600)
    roi: Region | None = Field(None, description="Track only this part of each frame.")
    focal_px: float | None = Field(None, ge=10, le=100_000, description="Turns the eye model on.")
    calibration: Calibration | None = Field(None, description="Gives gaze from the first frame.")

    @field_validator("focal_px", "calibration")
    @classmethod
    def _reject_with_face(cls, value: object, info: ValidationInfo) -> object:
        if value is not None and info.data.get("face"):
            raise ValueError("gaze is for near-eye cameras, so this must be omitted with face=True")
        return value

    @classmethod
    def from_arguments(cls, **values: object) -> Self:
        """The options, or an `InvalidInputError` that names the invalid one.

        Only here can `calibration` be a path. Options from the network must never read a file.
        """
        if isinstance(path := values.get("calibration"), str | PathLike):
            values["calibration"] = Calibration.load(path)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidInputError(format_validation_errors(error.errors())) from error
