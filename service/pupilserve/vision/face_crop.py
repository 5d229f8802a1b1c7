"""The aligned crops of a face and of its eyes."""

import math

from pupilserve.inference.tasks import EyeCropGeometry, FaceCropGeometry
from pupilserve.results import Face
from pupilserve.vision.crop import CropTransform, Point
from pupilserve.vision.layout import EYE_CROP_HEIGHT_PX, EYE_CROP_WIDTH_PX, FACE_PX

_DEFAULT_FACE_GEOMETRY = FaceCropGeometry()
_DEFAULT_EYE_GEOMETRY = EyeCropGeometry()


def get_eye_points(face: Face) -> tuple[Point, Point]:
    return (face.image_left.x, face.image_left.y), (face.image_right.x, face.image_right.y)


def compute_roll_rad(left: Point, right: Point) -> float:
    return math.atan2(right[1] - left[1], right[0] - left[0])


def create_face_crop(
    left: Point,
    right: Point,
    shape: tuple[int, ...] = (FACE_PX, FACE_PX),
    geometry: FaceCropGeometry = _DEFAULT_FACE_GEOMETRY,
) -> CropTransform:
    """The crop of `shape` (height, width) with the eyes level, at the positions of `geometry`."""
    height, width = shape
    scale = max(math.dist(left, right), 1) / geometry.eye_distance_px
    angle_rad = compute_roll_rad(left, right)
    offset_px = ((height - 1) / 2 - geometry.eye_row_px) * scale
    x = (left[0] + right[0]) / 2 - offset_px * math.sin(angle_rad)
    y = (left[1] + right[1]) / 2 + offset_px * math.cos(angle_rad)
    return CropTransform(x, y, scale, width, height, angle_rad)


def create_eye_crops(
    left: Point,
    right: Point,
    shape: tuple[int, ...] = (EYE_CROP_HEIGHT_PX, EYE_CROP_WIDTH_PX),
    geometry: EyeCropGeometry = _DEFAULT_EYE_GEOMETRY,
) -> list[CropTransform]:
    """A level crop of `shape` (height, width) centred on each eye."""
    height, width = shape
    scale = max(math.dist(left, right), 1) / geometry.eye_distance_px
    angle_rad = compute_roll_rad(left, right)
    return [CropTransform(x, y, scale, width, height, angle_rad) for x, y in (left, right)]
