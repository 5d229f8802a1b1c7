"""Random access to the frames of a labelled video."""

import math
from collections.abc import Iterator
from pathlib import Path

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.frames import Frame
from pupilserve.vision.images import Image


class VideoFrameReader:
    """Decodes sequentially, so increasing indices are fast. Any other index reopens the video."""

    def __init__(self, path: Path) -> None:
        self._path, self._last_index = path, math.inf
        self._frames: Iterator[tuple[int, Frame]] = iter(())

    def read_frame(self, frame_index: int) -> Image:
        if frame_index <= self._last_index:
            # Imported here, so that training on images works on a GPU host without PyAV.
            from pupilserve.recordings.sources.video import open_video

            self._frames = enumerate(open_video(str(self._path.absolute()), str(self._path)).frames)
        self._last_index = frame_index
        for index, frame in self._frames:
            if index == frame_index:
                return frame.image
        raise InvalidInputError(
            f"{self._path} has fewer frames than labels: no frame {frame_index}"
        )
