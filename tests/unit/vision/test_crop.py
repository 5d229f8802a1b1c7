import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pupilserve.errors import InvalidInputError
from pupilserve.vision.crop import CropTransform, convert_to_uint8

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)
COORDINATES = st.floats(900, 1100)
SIDES = st.integers(8, 64)
CROPS = st.builds(
    CropTransform, COORDINATES, COORDINATES, st.floats(0.3, 15), SIDES, SIDES, st.floats(-7, 7)
)
Y_RAMP, X_RAMP = np.indices((2000, 2000), np.float32)


@SEEDED
@given(CROPS, COORDINATES, COORDINATES)
def test_to_image_inverts_to_patch(crop, x, y):
    assert crop.to_image(*crop.to_patch(x, y)) == pytest.approx((x, y))


@SEEDED
@given(CROPS, st.floats(0, 1), st.floats(0, 1))
def test_patch_pixel_is_sampled_at_its_image_coordinates(crop, x_fraction, y_fraction):
    column, row = round(x_fraction * (crop.width - 1)), round(y_fraction * (crop.height - 1))
    sampled = [crop.sample_image(ramp)[row, column] for ramp in (X_RAMP, Y_RAMP)]
    assert sampled == pytest.approx(crop.to_image(column, row), abs=0.04)


@pytest.mark.parametrize("field", ["x", "y", "scale", "angle_rad"])
def test_non_finite_parameter_is_rejected(field):
    crop = CropTransform(10, 10, 1, 8, 8)._replace(**{field: math.nan})
    with pytest.raises(InvalidInputError, match=f"{field}=nan"):
        crop.sample_image(X_RAMP)


@pytest.mark.parametrize("gain", [4, 16, 257])
def test_uint8_conversion_is_independent_of_the_bit_depth(gain):
    image = np.arange(256, dtype=np.uint16).reshape(16, 16)
    assert np.array_equal(convert_to_uint8(image * gain), image)


def test_hot_pixel_does_not_set_the_white_level():
    image = np.full((30, 30), 1000, np.uint16)
    image[0, 0] = 65_535
    assert convert_to_uint8(image)[1, 1] == pytest.approx(127.5, abs=1)
