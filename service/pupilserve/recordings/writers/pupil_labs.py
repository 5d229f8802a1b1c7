"""Pupil Labs' pupil_positions.csv and gaze_positions.csv."""

import csv
import math
from pathlib import Path
from typing import TextIO

from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.results import Result

_2D_COLUMNS = [
    *("pupil_timestamp", "world_index", "eye_id", "confidence", "norm_pos_x", "norm_pos_y"),
    *("diameter", "method", "ellipse_center_x", "ellipse_center_y"),
    *("ellipse_axis_a", "ellipse_axis_b", "ellipse_angle"),
]
_3D_COLUMNS = [
    "diameter_3d",
    *(f"{name}_{axis}" for name in ("sphere_center", "circle_3d_normal") for axis in "xyz"),
    *("circle_3d_radius", "theta", "phi"),
]
_GAZE_COLUMNS = [
    *("gaze_timestamp", "world_index", "confidence", "norm_pos_x", "norm_pos_y", "base_data")
]
_EYE_IDS = {"right": 0, "left": 1}
# Pupil Labs' confidence is the fraction of the ellipse that edge pixels support. Readers discard
# rows below the first threshold, and pye3d fits its model to rows above the second.
_MIN_USABLE_CONFIDENCE = 0.6
_MIN_MODEL_CONFIDENCE = 0.98


def get_gaze_positions_path(pupil_path: Path) -> Path:
    name = pupil_path.name.replace("pupil_positions", "gaze_positions")
    return pupil_path.with_name(
        name if name != pupil_path.name else f"{pupil_path.stem}.gaze_positions.csv"
    )


def _convert_confidence(result: Result) -> float:
    """Maps a valid size above both thresholds, and an invalid one below both."""
    if not result.pupil:
        return 0.0
    confidence = result.pupil.confidence
    if not result.size_valid:
        return round((_MIN_USABLE_CONFIDENCE - 0.01) * confidence, 4)
    return round(_MIN_MODEL_CONFIDENCE + (1 - _MIN_MODEL_CONFIDENCE) * confidence, 4)


class _ExportWriter(Writer):
    def __init__(self, file: TextIO, info: RecordingInfo, columns: list[str]) -> None:
        self._file, self._csv_writer = file, csv.writer(file, lineterminator="\n")
        self._eye_ids = [_EYE_IDS[eye.name] for eye in info.eyes]
        self._csv_writer.writerow(columns)

    def close(self, summary: Summary) -> None:
        self._file.close()


class PupilPositionsWriter(_ExportWriter):
    """As in Pupil Player's export, a frame has a 2D row, and a 3D row if it has an optical axis."""

    def __init__(self, file: TextIO, info: RecordingInfo) -> None:
        model_columns = _3D_COLUMNS if info.has_eye_model else []
        self._empty_model_cells = [None] * len(model_columns)
        super().__init__(file, info, _2D_COLUMNS + model_columns)

    def write_row(self, row: Row) -> None:
        result = row.result
        position_cells: list[object] = [None] * 3
        ellipse_cells: list[object] = [None] * 5
        if pupil := result.pupil:
            width, height = row.frame_size
            minor, major = 2 * pupil.semi_minor, 2 * pupil.semi_major
            position_cells = [pupil.x / width, 1 - pupil.y / height, major]
            # OpenCV's convention: the minor axis is first, and the angle is that of the minor axis.
            ellipse_cells = [pupil.x, pupil.y, minor, major, (pupil.angle_deg + 90) % 180]
        cells = [
            result.timestamp_s,
            result.frame,
            self._eye_ids[row.eye_index],
            _convert_confidence(result),
            *position_cells,
        ]
        # Readers select the 2D and 3D rows by these method names.
        self._csv_writer.writerow([*cells, "2d c++", *ellipse_cells, *self._empty_model_cells])
        if (axis := result.optical_axis) and (centre := result.eye_centre_mm):
            diameter_mm = result.diameter_mm
            angles = (math.acos(axis[1]), math.atan2(axis[2], axis[0]))
            model_cells = [diameter_mm, *centre, *axis, diameter_mm and diameter_mm / 2, *angles]
            self._csv_writer.writerow([*cells, "3d c++", *ellipse_cells, *model_cells])


class GazePositionsWriter(_ExportWriter):
    """A row for each eye's frame that has gaze. With two eyes, the value is the binocular gaze."""

    def __init__(self, file: TextIO, info: RecordingInfo) -> None:
        super().__init__(file, info, _GAZE_COLUMNS)

    def write_row(self, row: Row) -> None:
        result = row.result
        if result.gaze:
            gaze, confidence = row.binocular_gaze or result.gaze, _convert_confidence(result)
            base_data = f"{result.timestamp_s}-{self._eye_ids[row.eye_index]}"
            self._csv_writer.writerow(
                [result.timestamp_s, result.frame, confidence, gaze.x, gaze.y, base_data]
            )
