"""Face label files: images with pupils, lids and bounding boxes, and videos with blinks."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pupilserve.datasets.csv_fields import parse_boolean, parse_relative_path
from pupilserve.datasets.labels import SPLITS, FaceFrameLabel, FaceLabel
from pupilserve.datasets.video_frames import VideoFrameReader
from pupilserve.errors import InvalidInputError
from pupilserve.paths import is_present
from pupilserve.recordings.spreadsheet import CsvRow, read_table
from pupilserve.vision.crop import Point
from pupilserve.vision.images import read_image
from pupilserve.vision.layout import IRIS_PER_EYE_DISTANCE

PUPIL_COLUMNS = ("left_x", "left_y", "right_x", "right_y")
_BOX_COLUMNS = ("x", "y", "width", "height")
_LID_COLUMNS = tuple(
    f"{side}_{point}_{axis}"
    for side in ("left", "right")
    for point in ("west", "top", "east", "bottom")
    for axis in "xy"
)
_CORNER_COLUMNS = tuple(f"{axis}{corner}" for corner in range(4) for axis in "xy")


def read_face_labels(
    directory: Path, rows: list[CsvRow], is_closed: bool | None = None
) -> list[FaceLabel]:
    """Joins `rows` with the optional boxes.csv and lids.csv on the `file` column."""
    boxes = defaultdict(list)
    for row in _read_optional_table(directory / "boxes.csv", _BOX_COLUMNS):
        boxes[parse_relative_path(row)].append(tuple(map(row.parse_number, _BOX_COLUMNS)))
    lids = {
        parse_relative_path(row): row
        for row in _read_optional_table(directory / "lids.csv", _LID_COLUMNS)
    }
    labels = (
        FaceLabel(
            name=parse_relative_path(row),
            split=row.parse_choice("split", SPLITS),
            load_image=partial(read_image, directory / parse_relative_path(row)),
            left=(row.parse_number("left_x"), row.parse_number("left_y")),
            right=(row.parse_number("right_x"), row.parse_number("right_y")),
            boxes=tuple(boxes[parse_relative_path(row)]),
            is_closed=is_closed,
            has_glasses=bool(parse_boolean(row, "glasses")),
            subject=row.get_text("subject"),
        )
        for row in rows
    )
    return [
        _add_lid_measurements(label, lids[label.name]) if label.name in lids else label
        for label in labels
    ]


def read_face_frame_labels(directory: Path) -> list[FaceFrameLabel]:
    get_reader = cache(lambda video: VideoFrameReader(directory / video))
    labels = []
    for row in read_table(directory / "frames.csv", ("file", "frame", "t_s", "blink")):
        video = parse_relative_path(row)
        frame_index, timestamp_s = row.parse_number("frame"), row.parse_number("t_s")
        if frame_index < 0 or not frame_index.is_integer() or math.isnan(timestamp_s):
            raise InvalidInputError(
                f"{row.location}: frame (an integer from 0) and t_s are required,"
                f" not {row.get_text('frame')!r} and {row.get_text('t_s')!r}"
            )
        corners = np.reshape([row.parse_number(column) for column in _CORNER_COLUMNS], (2, 2, 2))
        labels.append(
            FaceFrameLabel(
                name=f"{video}:{frame_index:g}",
                split=row.parse_choice("split", SPLITS),
                load_image=partial(get_reader(video).read_frame, int(frame_index)),
                corner_midpoints=_sort_by_x(corners.mean(1).tolist()),
                is_closed=_parse_closed_state(row),
                subject=row.get_text("subject"),
                video=video,
                timestamp_s=timestamp_s,
                blink_id=row.get_text("blink"),
            )
        )
    return labels


def _parse_closed_state(row: CsvRow) -> bool | None:
    """None (unknown) for the frames of a blink in which the lids are closing or opening."""
    if parse_boolean(row, "closed"):
        return True
    return None if row.get_text("blink") else False


def _read_optional_table(path: Path, columns: tuple[str, ...]) -> list[CsvRow]:
    return read_table(path, ("file", *columns)) if is_present(path) else []


def _add_lid_measurements(label: FaceLabel, row: CsvRow) -> FaceLabel:
    """Openness is the lid gap perpendicular to the interocular axis, in iris diameters."""
    points = np.reshape([row.parse_number(column) for column in _LID_COLUMNS], (2, 4, 2))
    west, top, east, bottom = points.swapaxes(0, 1)
    midpoints = (west + east) / 2
    dx, dy = midpoints[1] - midpoints[0]
    gaps_in_eye_distances = (bottom - top) @ (-dy, dx) / (dx**2 + dy**2 or math.nan)
    left, right = (gaps_in_eye_distances / (2 * IRIS_PER_EYE_DISTANCE)).clip(0, 1).tolist()
    return replace(label, corner_midpoints=_sort_by_x(midpoints.tolist()), openness=(left, right))


def _sort_by_x(points: list[list[float]]) -> tuple[Point, Point]:
    left, right = sorted((x, y) for x, y in points)
    return left, right
