import cv2
import numpy as np
import pytest

from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style


def test_render_is_seeded_and_label_matches_pixels():
    style = Style(glint_count=0, iris_texture=0, noise_sigma=0, lash_count=0, slant_x=0.4)
    image, label = Eye(style, 3).render_frame(Pose(0.3, 0.1))
    assert (image == Eye(style, 3).render_frame(Pose(0.3, 0.1))[0]).all()
    assert (image != Eye(style, 4).render_frame(Pose(0.3, 0.1))[0]).any()
    _, components = cv2.connectedComponents((image < 55).astype(np.uint8))
    rows, columns = np.nonzero(components == components[round(label.y), round(label.x)])
    assert (columns.mean(), rows.mean()) == pytest.approx((label.x, label.y), abs=0.2)
    assert np.sqrt(len(rows) / np.pi) == pytest.approx(label.radius, abs=0.2)
