"""The documented conventions of the Python API, on the bundled models."""

import math

import cv2
import numpy as np
import pytest

import pupilserve


@pytest.mark.parametrize("angle_deg", [0, 30, 90, 140])
def test_ellipse_follows_documented_conventions(angle_deg):
    """OpenCV draws it at 8 times the size, so the expected values do not come from the renderer."""
    supersampled = np.full((1920, 2560), 170, np.uint8)
    cv2.ellipse(supersampled, ((1204, 900), (860, 680), angle_deg), 105, -1)
    cv2.ellipse(supersampled, ((1204, 900), (400, 288), angle_deg), 20, -1)
    image = cv2.resize(supersampled, (320, 240), interpolation=cv2.INTER_AREA)
    pupil = pupilserve.detect(cv2.GaussianBlur(image, (5, 5), 1))
    assert (pupil.x, pupil.y) == pytest.approx((150.06, 112.06), abs=0.15)
    assert (pupil.semi_major, pupil.semi_minor) == pytest.approx((25, 18), abs=0.3)
    assert pupil.radius == pytest.approx((pupil.semi_major * pupil.semi_minor) ** 0.5)
    assert (pupil.angle_deg - angle_deg + 90) % 180 == pytest.approx(90, abs=2)


def test_frame_buffer_can_be_reused(frames):
    tracker, buffer, results = pupilserve.Tracker(), frames[0][0].copy(), []
    for image, at_s in frames:
        buffer[:] = image
        results.append(tracker.update(buffer, at_s))
    assert results == list(pupilserve.Tracker().track(frames))


@pytest.mark.parametrize("scale", [0.4, 2, 6, 12.5])
def test_pupil_is_independent_of_resolution(eye, scale):
    image, label = eye
    pupil = pupilserve.detect(cv2.resize(image, None, fx=scale, fy=scale))
    unscaled_centre = ((pupil.x + 0.5) / scale - 0.5, (pupil.y + 0.5) / scale - 0.5)
    assert math.dist(unscaled_centre, (label.x, label.y)) < 0.3
    assert pupil.radius / scale == pytest.approx(label.radius, rel=0.02)
