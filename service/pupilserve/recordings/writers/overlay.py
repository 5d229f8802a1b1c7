"""Draws results on their frames, and encodes them as a video that browsers can play."""

from collections.abc import Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.results import Result
from pupilserve.vision.crop import convert_to_uint8
from pupilserve.vision.images import Image

_BGR_BY_SOURCE = {"detected": (120, 220, 60), "predicted": (40, 170, 255)}
_ALERT_BGR = (90, 90, 255)
_SUBPIXEL_BITS = 4
_MAX_TILE_REPEAT_COUNT = 4  # one camera may run at a quarter of the other's rate
_TIME_BASE = Fraction(1, 90_000)


def draw_overlay(frame: Frame, *results: Result) -> Image:
    """A BGR copy of the frame, with detected results in green and predicted ones in amber."""
    if frame.colour_image is None:
        canvas = cv2.cvtColor(convert_to_uint8(frame.image), cv2.COLOR_GRAY2BGR)
    else:
        canvas = frame.colour_image.copy()
    for line_index, result in enumerate(results):
        _draw_result(canvas, result)
        _draw_caption(canvas, _describe_state(result), line_index)
    return canvas


def _draw_result(canvas: Image, result: Result) -> None:
    colour, thickness = _BGR_BY_SOURCE.get(result.source, _ALERT_BGR), _get_thickness(canvas)

    def draw_dot(x: float, y: float) -> None:
        centre = (round(x * 2**_SUBPIXEL_BITS), round(y * 2**_SUBPIXEL_BITS))
        radius = thickness << _SUBPIXEL_BITS
        cv2.circle(canvas, centre, radius, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)

    if pupil := result.pupil:
        axes = (2 * pupil.semi_major, 2 * pupil.semi_minor)
        ellipse = ((pupil.x, pupil.y), axes, pupil.angle_deg)
        cv2.ellipse(canvas, ellipse, colour, thickness, cv2.LINE_AA)
        draw_dot(pupil.x, pupil.y)
    elif face := result.face:
        is_closed = result.state == "closed"
        box = [round(value) for value in face.box]
        cv2.rectangle(canvas, box, _ALERT_BGR if is_closed else colour, thickness)
        for eye in () if is_closed else (face.image_left, face.image_right):
            draw_dot(eye.x, eye.y)


def _describe_state(result: Result) -> str:
    if result.state == "closed":
        return f"closed {result.closed_for_s or 0:.1f} s"
    if closure := result.closure:
        return f"{closure.kind.replace('_', ' ')} {closure.duration_s:.2f} s"
    if result.new_person:
        return "another person"
    return "" if result.state == "open" else result.state or result.source


def _draw_caption(canvas: Image, text: str, line_index: int = 0) -> None:
    if text:
        thickness = _get_thickness(canvas)
        origin = (4, 16 * thickness * (line_index + 1))
        cv2.putText(canvas, text, origin, 0, 0.5 * thickness, _ALERT_BGR, thickness, cv2.LINE_AA)


def _get_thickness(canvas: Image) -> int:
    return 1 + int(max(canvas.shape)) // 800


class VideoWriter:
    """H.264 in MP4, at a variable frame rate. The file is not opened until the first frame."""

    def __init__(self, path: Path, quality_crf: int = 20) -> None:
        self._container = av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"})
        options = {"crf": str(quality_crf), "preset": "veryfast"}
        self._stream = self._container.add_stream("libx264", options=options, time_base=_TIME_BASE)
        self._stream.cctx.pix_fmt = "yuv420p"
        self._first_s, self._last_pts, self._has_failed = 0.0, -1, False

    def write_frame(self, bgr: Image, timestamp_s: float) -> None:
        height, width, _ = bgr.shape
        # H.264 with 4:2:0 chroma needs an even width and height.
        padded = np.pad(bgr, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if self._last_pts < 0:
            self._first_s = timestamp_s
            self._stream.cctx.height, self._stream.cctx.width, _ = padded.shape
        video_frame = av.VideoFrame.from_ndarray(padded, "bgr24")
        self._last_pts = max(self._last_pts + 1, round((timestamp_s - self._first_s) / _TIME_BASE))
        video_frame.pts, video_frame.time_base = self._last_pts, _TIME_BASE
        self._encode_frame(video_frame)

    def close(self) -> None:
        if self._has_failed:
            return  # FFmpeg crashes on closing a muxer whose header could not be written
        if self._last_pts >= 0:
            self._encode_frame(None)
        self._container.close()

    def _encode_frame(self, video_frame: av.VideoFrame | None) -> None:
        self._has_failed = True
        self._container.mux(self._stream.encode(video_frame))
        self._has_failed = False


class OverlayWriter(Writer):
    """Tiles the cameras horizontally.

    Each frame is encoded when the next one arrives. If a gap follows it, the frame stays on screen
    during the gap, and so must carry the gap's caption.
    """

    def __init__(self, path: Path, info: RecordingInfo) -> None:
        self._video, self._eyes = VideoWriter(path), info.eyes
        camera_count = 1 + max(eye.camera_index for eye in info.eyes)
        self._tiles: list[Image | None] = [None] * camera_count
        self._repeat_counts = [0] * camera_count
        self._pending_times_s: dict[int, float] = {}
        """By camera index, the `elapsed_s` of each frame that is not encoded yet."""
        self._has_started = False

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        camera_index, gap_s = self._eyes[rows[0].eye_index].camera_index, rows[0].gap_s
        if camera_index in self._pending_times_s:
            self._encode_tiles(f"gap {gap_s:.1f} s" if gap_s else "")
        if not frame.error:
            self._tiles[camera_index] = draw_overlay(frame, *(row.result for row in rows))
        elif (previous_tile := self._tiles[camera_index]) is not None:
            self._tiles[camera_index] = _create_placeholder(previous_tile, "rejected")
        self._pending_times_s[camera_index] = rows[0].elapsed_s

    def close(self, summary: Summary) -> None:
        with closing(self._video):
            if self._pending_times_s:
                self._encode_tiles("")

    def _encode_tiles(self, gap_caption: str) -> None:
        times_s, self._pending_times_s = self._pending_times_s, {}
        if (first_tile := next((tile for tile in self._tiles if tile is not None), None)) is None:
            return  # no frame has been readable, so the video's size is unknown
        tiles, height = [], len(first_tile)
        for index, tile in enumerate(self._tiles):
            self._repeat_counts[index] = 0 if index in times_s else self._repeat_counts[index] + 1
            if tile is None or self._repeat_counts[index] > _MAX_TILE_REPEAT_COUNT:
                tile = _create_placeholder(first_tile if tile is None else tile, "no frames")
            tiles.append(cv2.resize(tile, (tile.shape[1] * height // len(tile), height)))
        image = np.hstack(tiles)
        if gap_caption:
            image = image // 3
            _draw_caption(image, gap_caption, len(self._eyes))
        elapsed_s = next(iter(times_s.values()))
        if elapsed_s and not self._has_started:
            self._video.write_frame(_create_placeholder(image, "rejected"), 0)
        self._has_started = True
        self._video.write_frame(image, elapsed_s)


def _create_placeholder(template: Image, caption: str) -> Image:
    """A black image of the same size as `template`."""
    image = np.zeros_like(template)
    _draw_caption(image, caption)
    return image
