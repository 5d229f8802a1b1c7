"""Opens a recording of one camera, and selects its clock."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.frames import Frame, FrameSource
from pupilserve.recordings.sources.images import (
    TIFF_SUFFIXES,
    open_image_directory,
    open_tiff_stack,
)
from pupilserve.recordings.sources.study import Recording
from pupilserve.recordings.sources.timestamps import apply_frame_rate, apply_timestamp_file
from pupilserve.recordings.sources.video import apply_arrival_times, open_video


def open_source(
    recording: Recording, rate_hz: float | None, timestamps_path: Path | None, with_colour: bool
) -> FrameSource:
    location, path = recording.source, Path(recording.source)
    name = recording.name if recording.source_type in ("camera", "url") else location
    if recording.source_type == "camera":
        source = apply_arrival_times(_capture_frames(int(location)))
    elif recording.source_type == "url":
        source = open_video(location, name, with_colour)
    elif recording.source_type == "directory":
        source = open_image_directory(path)
    elif path.suffix.lower() in TIFF_SUFFIXES:
        source = open_tiff_stack(path)
    else:  # an absolute path, as FFmpeg would parse "10:30.mp4" as a URL
        source = open_video(str(path.absolute()), name, with_colour)
    if timestamps_path:
        return apply_timestamp_file(source, timestamps_path, name)
    if rate_hz:
        return apply_frame_rate(source, rate_hz)
    if source.clock is None:
        raise InvalidInputError(
            f"{name} has no timestamps and no frame rate: pass --fps or --timestamps"
        )
    return source


def _capture_frames(camera_index: int) -> Iterator[Frame]:
    capture = cv2.VideoCapture(camera_index)
    try:
        while True:
            has_frame, bgr = capture.read()
            if not has_frame:
                raise InvalidInputError(f"camera {camera_index} returned no frame")
            yield Frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), math.nan, bgr)
    finally:
        capture.release()
