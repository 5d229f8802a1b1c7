"""Video files and network streams, with their timestamps, orientation and pixel aspect ratio."""

import errno
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import av.container
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.frames import Frame, FrameSource, create_error_frame
from pupilserve.recordings.info import Clock
from pupilserve.recordings.sources.decoding import decode_frames
from pupilserve.vision.images import Image, validate_image_size

_NETWORK_TIMEOUT_S = 15
_AUDIO_PRIMING_S = 0.15  # Matroska includes it in the duration, but not in the timestamps
_END_TOLERANCE_FRAMES = 2.5
# These formats store no timestamps, but FFmpeg generates some at 25 Hz.
_UNTIMED_FORMAT_SUFFIXES = ("_pipe", "mpjpeg", "image2", "image2pipe")
_PLANAR_LUMA_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "nv12"}
_LIMITED_RANGE_BLACK = 16
_LIMITED_RANGE_GAIN = 255 / 219
_CORRUPT_FRAME_ERROR = "the frame is damaged, or is predicted from a damaged frame"


def open_video(location: str, name: str, with_colour: bool = False) -> FrameSource:
    """`location` is an absolute path or a URL. Messages use `name` instead."""
    container = _open_container(location, name)
    stream, container_format = container.streams.video[0], container.format
    is_url = "://" in location
    is_file = not is_url and Path(location).is_file()
    is_live = not container.size if is_url else not is_file
    reader = _VideoReader(container, name, with_colour)
    frames, clock = reader.iter_frames(), None
    is_untimed = container_format.flags & av.format.Flags.no_timestamps.value
    if not (is_untimed or container_format.name.endswith(_UNTIMED_FORMAT_SUFFIXES)):
        clock = Clock("the video", float(stream.guessed_rate or stream.average_rate or 0) or None)
    elif rate_hz := float(stream.codec_context.framerate or 0):
        clock = Clock(f"the video's declared {rate_hz:g} frames a second", rate_hz)
        frames = (frame._replace(timestamp_s=index / rate_hz) for index, frame in enumerate(frames))
    elif is_url and is_live:
        return apply_arrival_times(frames)
    count_frames = partial(_count_frames, location, name) if is_file else None
    return FrameSource(frames, clock, stream.frames or None, count_frames, reader.size, is_live)


def apply_arrival_times(frames: Iterator[Frame]) -> FrameSource:
    def iter_frames() -> Iterator[Frame]:
        first_s = None
        for frame in frames:
            first_s = first_s or time.monotonic()
            yield frame._replace(timestamp_s=round(time.monotonic() - first_s, 6))

    clock = Clock("the frames' arrival", is_arrival_time=True)
    return FrameSource(iter_frames(), clock, is_live=True)


def _open_container(location: str, name: str) -> av.container.InputContainer:
    # By default FFmpeg probes a live stream for seconds, and then returns those frames in a burst.
    may_be_live = location.startswith("http") or Path(location).is_fifo()
    options = {"analyzeduration": "1"} if may_be_live else {}
    try:
        container = av.open(location, options=options, timeout=_NETWORK_TIMEOUT_S)
    except av.FFmpegError as error:
        cause = None if "://" in location else error  # it contains the URL, with any password
        raise InvalidInputError(f"{name} cannot be read as a video: {error.strerror}") from cause
    if not container.streams.video or not container.streams.video[0].codec_context:
        container.close()
        raise InvalidInputError(f"{name} has no video stream that can be decoded")
    return container


def _count_frames(location: str, name: str) -> int:
    with _open_container(location, name) as container:
        packets = _VideoReader(container, name, with_colour=False).iter_packets()
        return sum(bool(packet.size) and not packet.is_discard for packet in packets)


class _VideoReader:
    def __init__(
        self, container: av.container.InputContainer, name: str, with_colour: bool
    ) -> None:
        self._container, self._name, self._with_colour = container, name, with_colour
        self._stream = container.streams.video[0]
        self.size = (self._stream.codec_context.width, self._stream.codec_context.height)
        self._pixel_aspect_ratio = float(self._stream.sample_aspect_ratio or 1)
        self._reformatters = defaultdict[str, VideoReformatter](VideoReformatter)  # slow to create
        self._display_matrix: list[int] | None = None
        self._demuxed_until_s, self._has_demux_error = 0.0, False

    def iter_frames(self) -> Iterator[Frame]:
        stream = self._stream
        rate = stream.guessed_rate or stream.average_rate
        interval_s = 1 / float(rate) if rate else 0
        numerator, denominator = stream.time_base.numerator, stream.time_base.denominator
        frame_count, at_s = 0, -interval_s
        with self._container:
            if any(self.size):  # the size is unknown if the first frame is corrupt
                validate_image_size(*self.size)
            for pts, video_frame in decode_frames(self.iter_packets(), stream):
                # In an MPEG program stream, only some frames have a timestamp.
                at_s = at_s + interval_s if pts is None else pts * numerator / denominator
                frame_count += 1
                if video_frame:
                    yield self._create_frame(video_frame, at_s)
                else:
                    yield create_error_frame(_CORRUPT_FRAME_ERROR, at_s)
            min_end_s = self._get_declared_end_s() - _END_TOLERANCE_FRAMES * interval_s
        if self._has_demux_error or not frame_count or self._demuxed_until_s < min_end_s:
            raise InvalidInputError(
                f"{self._name} is truncated or damaged after {frame_count} frames"
            )

    def iter_packets(self) -> Iterator[av.Packet[Any]]:
        """The video stream's packets, and then an empty one, which flushes the decoder."""
        try:
            for packet in self._container.demux():
                if (pts := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_s = (pts + (packet.duration or 0)) * float(packet.time_base)
                    self._demuxed_until_s = max(self._demuxed_until_s, end_s)
                if packet.stream is self._stream and packet.size:
                    yield packet
        except av.FFmpegError as error:
            # EIO is the normal end of a stream of unknown length, when its server disconnects.
            self._has_demux_error = bool(self._container.size) or error.errno != errno.EIO
        yield av.Packet()

    def _get_declared_end_s(self) -> float:
        container, stream = self._container, self._stream
        if container.format.name == "avi" and stream.time_base:
            # FFmpeg scales down the duration of a truncated AVI, but not its frame count.
            return stream.frames * float(stream.time_base)
        priming_s = _AUDIO_PRIMING_S if container.streams.audio else 0
        return container.duration / av.time_base - priming_s if container.duration else -math.inf

    def _create_frame(self, video_frame: av.VideoFrame, timestamp_s: float) -> Frame:
        if self._display_matrix is None:
            matrix = video_frame.side_data.get("DISPLAYMATRIX")
            self._display_matrix = np.frombuffer(bytes(matrix), np.int32).tolist() if matrix else []
        colour_image = None
        if self._with_colour:
            colour_image = self._apply_orientation(self._convert_frame(video_frame, "bgr24"))
        image = self._apply_orientation(self._convert_to_grey(video_frame))
        return Frame(image, timestamp_s, colour_image)

    def _convert_to_grey(self, video_frame: av.VideoFrame) -> Image:
        pixel_format, plane = video_frame.format, video_frame.planes[0]
        is_limited_range = (
            pixel_format.name in _PLANAR_LUMA_FORMATS and video_frame.color_range != ColorRange.JPEG
        )
        if not is_limited_range or self._pixel_aspect_ratio != 1 or plane.line_size < 0:
            is_high_bit_depth = pixel_format.components[0].bits > 8
            return self._convert_frame(video_frame, "gray16le" if is_high_bit_depth else "gray")
        # This gives the same values as FFmpeg's conversion, in a quarter of the time.
        padded_luma = np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)
        luma: Image = padded_luma[:, : plane.width]
        offset = -_LIMITED_RANGE_BLACK * _LIMITED_RANGE_GAIN
        return cv2.addWeighted(luma, _LIMITED_RANGE_GAIN, luma, 0, offset)

    def _convert_frame(self, video_frame: av.VideoFrame, pixel_format: str) -> Image:
        """Converts to `pixel_format`, and rescales the width so that pixels are square."""
        width = round(video_frame.width * self._pixel_aspect_ratio)
        converted = self._reformatters[pixel_format].reformat(
            video_frame, width, format=pixel_format, interpolation="BICUBIC", threads=1
        )
        return converted.to_ndarray()

    def _apply_orientation(self, image: Image) -> Image:
        if self._display_matrix:
            # The matrix is a rotation or a reflection that maps (x, y) to (ax + cy, bx + dy).
            a, b, _, c, d, *_ = self._display_matrix
            if abs(b) > abs(a):
                image, a, d = image.swapaxes(0, 1), c, b
            image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
        return np.ascontiguousarray(image)
