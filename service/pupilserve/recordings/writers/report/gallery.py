"""Thumbnails of the frames with the lowest confidence, cropped to the eyes."""

import base64
from typing import NamedTuple

import cv2

from pupilserve.recordings.frames import Frame
from pupilserve.recordings.statistics import Row
from pupilserve.results import Face, Result
from pupilserve.tracking.options import Region
from pupilserve.vision.crop import convert_to_uint8
from pupilserve.vision.images import Image

_MAX_THUMBNAIL_COUNT = 8
_MIN_SPACING_S = 0.5  # otherwise one blink would fill the gallery
_MAX_SIDE_PX = 360
_FACE_MARGIN_X, _FACE_MARGIN_Y = 0.25, 0.17  # around the pupils, as fractions of the box's width


class Thumbnail(NamedTuple):
    confidence: float
    elapsed_s: float
    result: Result
    region: Region
    image: Image

    @property
    def jpeg_base64(self) -> str:
        return base64.b64encode(cv2.imencode(".jpg", self.image)[1].tobytes()).decode()


class Gallery:
    """Selects the lowest confidences, with non-maximum suppression over time."""

    def __init__(self, region: Region | None) -> None:
        self.thumbnails: list[Thumbnail] = []
        """In ascending order of confidence."""
        self._region = region

    def add_candidate(self, frame: Frame, row: Row) -> None:
        result, confidence = row.result, _get_confidence(row.result)
        if confidence is None:
            return
        is_full = len(self.thumbnails) == _MAX_THUMBNAIL_COUNT
        if is_full and confidence >= self.thumbnails[-1].confidence:
            return
        retained = []
        for thumbnail in self.thumbnails:
            if abs(thumbnail.elapsed_s - row.elapsed_s) >= _MIN_SPACING_S:
                retained.append(thumbnail)
            elif thumbnail.confidence <= confidence:
                return
        if result.face:
            region = _select_eye_region(result.face, row.frame_size)
        else:
            region = self._region or Region(0, 0, *row.frame_size)
        candidate = Thumbnail(confidence, row.elapsed_s, result, region, _crop_image(frame, region))
        ranked = sorted([candidate, *retained], key=lambda thumbnail: thumbnail.confidence)
        self.thumbnails = ranked[:_MAX_THUMBNAIL_COUNT]


def _get_confidence(result: Result) -> float | None:
    """None if the result has no visible pupil."""
    if result.face and result.state == "open":
        return min(result.face.image_left.confidence, result.face.image_right.confidence)
    return result.pupil.confidence if result.pupil else None


def _select_eye_region(face: Face, frame_size: tuple[int, int]) -> Region:
    def compute_extent(values: tuple[float, float], margin: float, limit: int) -> tuple[int, int]:
        margin_px = margin * face.box.width
        start = min(max(round(min(values) - margin_px), 0), limit - 1)
        return start, max(min(round(max(values) + margin_px), limit) - start, 1)

    left, right = face.image_left, face.image_right
    x, width = compute_extent((left.x, right.x), _FACE_MARGIN_X, frame_size[0])
    y, height = compute_extent((left.y, right.y), _FACE_MARGIN_Y, frame_size[1])
    return Region(x, y, width, height)


def _crop_image(frame: Frame, region: Region) -> Image:
    """The region, downscaled to at most `_MAX_SIDE_PX`."""
    x, y, width, height = region
    image = frame.image if frame.colour_image is None else frame.colour_image
    scale = min(_MAX_SIDE_PX / max(width, height), 1)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    crop = image[y : y + height, x : x + width]
    return convert_to_uint8(cv2.resize(crop, size, interpolation=cv2.INTER_AREA))
