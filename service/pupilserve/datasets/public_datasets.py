"""LPW, Swirski, BioID and GI4E, in their original directory layouts. None has splits."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pupilserve.datasets.labels import EyeLabel, FaceLabel, Label, MotionLabel
from pupilserve.datasets.video_frames import VideoFrameReader
from pupilserve.errors import InvalidInputError
from pupilserve.paths import find_files, is_present
from pupilserve.vision.images import read_image

_LPW_RATE_HZ = 95
_BIOID_OFFSET_PX = 0.5  # its origin is the corner of the first pixel, not the centre


def read_public_dataset(directory: Path) -> list[Label]:
    """Returns an empty list if `directory` matches none of the layouts."""
    readers = (_read_swirski, _read_bioid, _read_gi4e, _read_lpw)
    return [label for read_labels in readers for label in read_labels(directory)]


def _read_records(
    path: Path, value_count: int, has_name: bool = False
) -> Iterator[tuple[str, list[float]]]:
    """Yields each line's leading name (empty unless `has_name`) and its `value_count` numbers."""
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        tokens = line.replace("|", " ").split()
        if not tokens or tokens[0].startswith("#"):
            continue
        name = tokens.pop(0) if has_name else ""
        try:
            values = np.array(tokens, float).reshape(value_count).tolist()
        except ValueError as error:
            message = f"{path}, line {line_number}: expected {value_count} numbers"
            raise InvalidInputError(message) from error
        yield name, values


def _read_swirski(directory: Path) -> Iterator[Label]:
    for path in find_files(directory, "pupil-ellipses.txt"):
        for frame, values in _read_records(path, 5, has_name=True):
            x, y, semi_axis_a, semi_axis_b, angle_rad = values
            image_path = path.parent / "frames" / f"{frame}-eye.png"
            yield EyeLabel(
                name=str(image_path.relative_to(directory)),
                load_image=partial(read_image, image_path),
                x=x,
                y=y,
                semi_major=max(semi_axis_a, semi_axis_b),
                semi_minor=min(semi_axis_a, semi_axis_b),
                angle_deg=(math.degrees(angle_rad) + 90 * (semi_axis_b > semi_axis_a)) % 180,
                subject=path.parent.name,
            )


def _create_face_label(path: Path, pupils: list[list[float]], offset_px: float = 0) -> FaceLabel:
    left, right = sorted((x - offset_px, y - offset_px) for x, y in pupils)
    return FaceLabel(name=path.name, load_image=partial(read_image, path), left=left, right=right)


def _read_bioid(directory: Path) -> Iterator[Label]:
    for path in find_files(directory, "BioID_*.eye"):
        for _, values in _read_records(path, 4):
            pupils = [values[:2], values[2:]]
            yield _create_face_label(path.with_suffix(".pgm"), pupils, _BIOID_OFFSET_PX)


def _read_gi4e(directory: Path) -> Iterator[Label]:
    # The labels are in one combined file, in one file for each subject, or in both.
    label_directory = directory / "labels"
    values_by_name = dict(
        record
        for path in find_files(label_directory, "*image_labels.txt")
        if path.parent == label_directory
        for record in _read_records(path, 12, has_name=True)
    )
    for name, values in values_by_name.items():
        # Each eye has three points: a corner, the iris centre and the other corner.
        yield _create_face_label(directory / "images" / name, [values[2:4], values[8:10]])


def _read_lpw(directory: Path) -> Iterator[Label]:
    for video_path in find_files(directory, "*.avi"):
        if not is_present(label_path := video_path.with_suffix(".txt")):
            continue
        name, reader = str(video_path.relative_to(directory)), VideoFrameReader(video_path)
        centres = [centre for _, centre in _read_records(label_path, 2)]
        trajectory = [(x, y, index / _LPW_RATE_HZ) for index, (x, y) in enumerate(centres)]
        yield MotionLabel(name=name, trajectory=np.array(trajectory).reshape(-1, 3))
        for index, (x, y, timestamp_s) in enumerate(trajectory):
            yield EyeLabel(
                name=f"{name}:{index}",
                load_image=partial(reader.read_frame, index),
                x=x,
                y=y,
                subject=name,
                timestamp_s=timestamp_s,
            )
