import numpy as np
import pytest

from pupilserve.vision.crop import CropTransform
from pupilserve.vision.crop_selection import (
    select_full_frame_crop,
    select_local_crop,
    select_zoomed_crop,
)
from pupilserve.vision.pixels import as_pixel_view
from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse

INPUT_SIZE = (160, 112)


def select_crop_near(image, pupil):
    full_frame = CropTransform.from_image(image, *INPUT_SIZE)
    return select_local_crop(as_pixel_view(image), full_frame, pupil)


@pytest.mark.parametrize("image", [draw_ellipse(), BLANK], ids=["content", "blank"])
def test_frame_without_borders_is_letterboxed(image):
    crop = select_full_frame_crop(as_pixel_view(image), *INPUT_SIZE)
    assert crop == (159.5, 119.5, 240 / 112, 160, 112, 0)


def test_wide_blank_borders_are_excluded():
    image = np.pad(draw_ellipse(), ((240, 480), (640, 320)))
    crop = select_full_frame_crop(as_pixel_view(image), *INPUT_SIZE)
    assert crop[:3] == pytest.approx((800, 360, 240 / 112))


def test_local_crop_of_a_large_pupil_is_the_full_frame():
    assert select_crop_near(BLANK, PUPIL) == CropTransform.from_image(BLANK, *INPUT_SIZE)


def test_local_crop_of_a_small_pupil_is_magnified_and_stays_within_the_full_frame():
    pupil = PUPIL._replace(mean_radius=6.0)
    assert select_crop_near(BLANK, pupil)[:3] == (pupil.x, pupil.y, 1)
    assert select_crop_near(BLANK, pupil.move_to(150, 2)).to_image(0, 0)[1] == pytest.approx(0)


def test_local_crop_of_a_binocular_frame_covers_one_camera():
    crop = select_crop_near(np.hstack([BLANK, BLANK]), PUPIL)
    assert (crop.x, crop.y, crop.scale * crop.width) == (PUPIL.x, PUPIL.y, 320)


@pytest.mark.parametrize(
    ("scale", "radius", "expected_scale"), [(8, 16, 2), (8, 4, 1), (8, 33, None), (1.2, 3, None)]
)
def test_only_a_tiny_pupil_is_zoomed_and_never_beyond_native_resolution(
    scale, radius, expected_scale
):
    crop = CropTransform(0, 0, scale, *INPUT_SIZE)
    zoomed = select_zoomed_crop(crop, PUPIL._replace(mean_radius=radius))
    assert zoomed == (expected_scale and crop._replace(x=PUPIL.x, y=PUPIL.y, scale=expected_scale))
