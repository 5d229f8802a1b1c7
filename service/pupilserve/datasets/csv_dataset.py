"""Datasets of eyes, faces, blinks or eye movements, in pupilserve's CSV format."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pupilserve.datasets.csv_fields import parse_boolean, parse_relative_path
from pupilserve.datasets.faces import PUPIL_COLUMNS, read_face_frame_labels, read_face_labels
from pupilserve.datasets.labels import SPLITS, EyeLabel, Label, MotionLabel
from pupilserve.datasets.public_datasets import read_public_dataset
from pupilserve.errors import InvalidInputError
from pupilserve.paths import is_present
from pupilserve.recordings.spreadsheet import CsvRow, read_table
from pupilserve.vision.images import read_image


def read_dataset(directory: Path) -> Sequence[Label]:
    """Reads every label in `directory`, in pupilserve's format or a public dataset's layout."""
    if is_present(index_path := directory / "index.csv"):
        return [_read_motion_label(directory, row) for row in read_table(index_path, ("file",))]
    if not is_present(labels_path := directory / "labels.csv"):
        if is_present(directory / "frames.csv"):
            return read_face_frame_labels(directory)
        if is_present(closed_path := directory / "closed.csv"):
            return read_face_labels(directory, read_table(closed_path, ("file",)), is_closed=True)
        if labels := read_public_dataset(directory):
            return labels
    rows = read_table(labels_path, ("file",))
    if not rows:
        raise InvalidInputError(f"{labels_path} has no rows")
    if set(PUPIL_COLUMNS) <= rows[0].cells.keys():
        return read_face_labels(directory, rows)
    return [_parse_eye_label(directory, row) for row in rows]


def _parse_eye_label(directory: Path, row: CsvRow) -> EyeLabel:
    x, y = row.parse_number("x"), row.parse_number("y")
    is_visible = parse_boolean(row, "visible") is not False
    if is_visible and math.isnan(x + y):
        raise InvalidInputError(f"{row.location}: x and y are required unless visible is 0")
    semi_major, semi_minor = row.parse_number("semi_major"), row.parse_number("semi_minor")
    if is_visible and (semi_major <= 0 or semi_minor <= 0):
        raise InvalidInputError(
            f"{row.location}: semi_major and semi_minor must be positive or blank,"
            f" not {row.get_text('semi_major')!r} and {row.get_text('semi_minor')!r}"
        )
    relative_path = parse_relative_path(row)
    return EyeLabel(
        name=relative_path,
        split=row.parse_choice("split", SPLITS),
        load_image=partial(read_image, directory / relative_path),
        visible=is_visible,
        x=x,
        y=y,
        semi_major=semi_major,
        semi_minor=semi_minor,
        angle_deg=row.parse_number("angle_deg"),
        subject=row.get_text("subject"),
        timestamp_s=row.parse_number("t_s"),
    )


def _read_motion_label(directory: Path, index_row: CsvRow) -> MotionLabel:
    relative_path, columns = parse_relative_path(index_row), ("x", "y", "t_s")
    rows = read_table(directory / relative_path, ("t_s", "x", "y"))
    trajectory = np.array([[row.parse_number(column) for column in columns] for row in rows])
    trajectory = trajectory.reshape(-1, 3)
    trajectory[[parse_boolean(row, "visible") is False for row in rows], :2] = math.nan
    return MotionLabel(
        name=relative_path, split=index_row.parse_choice("split", SPLITS), trajectory=trajectory
    )
