"""Crops a region of interest, and translates its results back to frame coordinates."""

from dataclasses import replace

from pupilserve.errors import InvalidInputError
from pupilserve.results import Face, Pupil
from pupilserve.tracking.options import Region
from pupilserve.vision.images import Image


def crop_region(image: Image, region: Region) -> Image:
    (x, y, width, height), (row_count, column_count) = region, image.shape[:2]
    if x + width > column_count or y + height > row_count:
        text = ",".join(map(str, region))
        raise InvalidInputError(
            f"the region {text} extends outside the {column_count}x{row_count} frame"
        )
    return image[y : y + height, x : x + width].copy()


def translate_pupil(pupil: Pupil, region: Region) -> Pupil:
    shape = (pupil.radius, pupil.semi_major, pupil.semi_minor, pupil.angle_deg)
    return Pupil(pupil.x + region.x, pupil.y + region.y, *shape, pupil.confidence)


def translate_face(face: Face, region: Region) -> Face:
    left, right = (
        replace(eye, x=eye.x + region.x, y=eye.y + region.y)
        for eye in (face.image_left, face.image_right)
    )
    box = face.box._replace(x=face.box.x + region.x, y=face.box.y + region.y)
    return replace(face, box=box, image_left=left, image_right=right)
