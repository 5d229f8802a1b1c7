"""A decoded frame, and a source of frames."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pupilserve.recordings.info import Clock
from pupilserve.vision.images import Image


class Frame(NamedTuple):
    """An upright greyscale image with square pixels."""

    image: Image
    timestamp_s: float
    colour_image: Image | None = None
    """In BGR. Present if a writer will draw on it and the source has colour."""
    error: str | None = None
    """Why the frame is unreadable, in which case `image` is empty."""
    file_name: str | None = None
    """Set for a frame from a directory of images."""
    captured_s: float = 0.0
    """The `time.monotonic()` at which this process received the frame."""


def create_error_frame(error: str, timestamp_s: float = math.nan) -> Frame:
    return Frame(np.zeros((0, 0), np.uint8), timestamp_s, error=error)


class FrameSource(NamedTuple):
    """One camera's frames. If the source is truncated, `frames` raises after the readable ones."""

    frames: Iterator[Frame]
    clock: Clock | None
    """None while the frames have no timestamps."""
    frame_count: int | None = None
    """The declared count, which may include frames that the source does not contain."""
    count_frames: Callable[[], int] | None = None
    """Returns the actual count, which may need a pass over the file."""
    frame_size: tuple[int, int] | None = None
    is_live: bool = False
    has_file_names: bool = False
    focal_px: float | None = None
