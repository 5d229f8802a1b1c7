import math

import cv2
import numpy as np
import pytest

from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Headset, Pose, Style


@pytest.mark.parametrize("headset", [None, Headset()], ids=["orthographic", "ray-traced"])
def test_ground_truth_matches_the_rendered_pupil(headset):
    style = Style(
        slant_x=0.3, glint_count=0, lash_count=0, upper_lid=1.3, shading=0, headset=headset
    )
    image, truth = Eye(style).render_frame(Pose(0.4, 0.1))
    threshold = 255 * (style.iris_intensity + style.pupil_intensity) / 2
    _, components = cv2.connectedComponents((image < threshold).astype(np.uint8))
    rows, columns = np.nonzero(components == components[round(truth.y), round(truth.x)])
    assert (columns.mean(), rows.mean()) == pytest.approx((truth.x, truth.y), abs=0.2)
    assert math.sqrt(len(rows) / math.pi) == pytest.approx(truth.radius, rel=0.02)
    assert truth.visible_fraction == pytest.approx(1)


def test_closed_lids_hide_the_pupil():
    _, truth = Eye().render_frame(Pose(lid_opening=0))
    assert (truth.openness, truth.visible_fraction) == pytest.approx((0, 0), abs=1e-6)


def test_seed_determines_the_image():
    first, repeated, other = (Eye(seed=seed).render_frame(Pose())[0] for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
