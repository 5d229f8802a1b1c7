"""Labelled eyes, faces and eye movements. NaN means that a value is unknown."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

SPLITS = ("train", "val", "test")
_UNKNOWN_POINT = (math.nan, math.nan)


@dataclass(frozen=True, kw_only=True)
class Label:
    """`split` is one of `SPLITS`, or empty if the dataset has no splits."""

    name: str
    split: str = ""


@dataclass(frozen=True, kw_only=True)
class EyeLabel(Label):
    load_image: Callable[[], Image]
    visible: bool = True
    x: float = math.nan
    y: float = math.nan
    semi_major: float = math.nan
    semi_minor: float = math.nan
    angle_deg: float = math.nan
    subject: str = ""
    timestamp_s: float = math.nan


@dataclass(frozen=True, kw_only=True)
class FaceLabel(Label):
    """The pupils of the main face, and (x, y, width, height) of every face in the image."""

    load_image: Callable[[], Image]
    left: Point = _UNKNOWN_POINT
    right: Point = _UNKNOWN_POINT
    boxes: tuple[tuple[float, ...], ...] = ()
    corner_midpoints: tuple[Point, Point] = (_UNKNOWN_POINT, _UNKNOWN_POINT)
    """The midpoint of each eye's two corners."""
    openness: tuple[float, float] = (math.nan, math.nan)
    is_closed: bool | None = None
    has_glasses: bool = False
    subject: str = ""

    @property
    def has_pupils(self) -> bool:
        return math.isfinite(sum(self.left + self.right))

    @property
    def eyes(self) -> tuple[Point, Point]:
        """The pupil centres if they are labelled, and otherwise `corner_midpoints`."""
        return (self.left, self.right) if self.has_pupils else self.corner_midpoints


@dataclass(frozen=True, kw_only=True)
class FaceFrameLabel(FaceLabel):
    """A frame of a video. `blink_id` identifies the blink that includes it, or is empty."""

    video: str
    timestamp_s: float
    blink_id: str = ""


@dataclass(frozen=True, kw_only=True)
class MotionLabel(Label):
    """`trajectory` has (x, y, timestamp_s) for each frame. x and y are NaN during blinks."""

    trajectory: NDArray[Any]


def filter_labels[T: Label](labels: Iterable[Label], label_type: type[T]) -> list[T]:
    return [label for label in labels if isinstance(label, label_type)]
