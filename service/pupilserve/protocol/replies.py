"""The JSON results for a single image, from REST and from the command line."""

from typing import Self

from pydantic import BaseModel

from pupilserve.results import Face, Pupil
from pupilserve.vision.images import Image


class EyeReply(BaseModel):
    """`width` and `height` are those of the upright image."""

    width: int
    height: int
    pupil: Pupil | None

    @classmethod
    def from_image(cls, image: Image, pupil: Pupil | None) -> Self:
        return cls(width=image.shape[1], height=image.shape[0], pupil=pupil)


class FacesReply(BaseModel):
    """The faces are sorted largest first. A box is [x, y, width, height]."""

    width: int
    height: int
    faces: list[Face]

    @classmethod
    def from_image(cls, image: Image, faces: list[Face]) -> Self:
        return cls(width=image.shape[1], height=image.shape[0], faces=faces)
