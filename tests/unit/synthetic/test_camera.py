import cv2
import numpy as np
import pytest

from pupilserve.synthetic.camera import apply_motion_blur


@pytest.mark.parametrize("angle_rad", [0, 0.6, 2])
def test_motion_blur_preserves_the_centroid(angle_rad):
    image = cv2.circle(np.zeros((64, 64), np.uint8), (30, 25), 6, 255, -1)
    blurred = apply_motion_blur(image, 12, angle_rad)
    moments = cv2.moments(blurred)
    centroid = (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"])
    assert centroid == pytest.approx((30, 25), abs=0.01)
    assert np.count_nonzero(blurred) > 1.5 * np.count_nonzero(image)
