import pickle

import numpy as np
import pytest

from pupilserve.training.repository import MODEL_NAMES
from tests.unit.training.support import create_batch, create_sampler


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_an_unpickled_sampler_returns_the_same_samples(name):
    sampler = create_sampler(name)
    unpickled = pickle.loads(pickle.dumps(sampler))
    expected, actual = create_batch(sampler, 8), create_batch(unpickled, 8)
    for key in expected:
        np.testing.assert_array_equal(actual[key], expected[key])


@pytest.mark.parametrize("semi_major_px", [8, 16])
def test_pupil_crops_have_the_declared_size(semi_major_px):
    batch = create_batch(create_sampler("vcf_crop", semi_major_px=semi_major_px), 100)
    ellipses = batch["ellipse"][batch["has_pupil"] == 1]
    semi_majors_px = (ellipses[:, 2] + ellipses[:, 3:].norm(dim=1) / 2).exp()
    assert semi_majors_px.median().item() == pytest.approx(semi_major_px, rel=0.1)


def test_face_crops_have_the_declared_geometry():
    batch = create_batch(create_sampler("attention_unet", eye_distance_px=40, eye_row_px=30), 40)
    pupils = batch["pupils"][batch["has_face"] == 1]
    assert (pupils[:, 1] - pupils[:, 0]).norm(dim=1).median().item() == pytest.approx(40, abs=3)
    assert pupils[:, :, 1].median().item() == pytest.approx(30, abs=3)


def test_eye_crops_depend_on_the_declared_eye_distance():
    default, zoomed_out = (
        create_batch(create_sampler("face_eye", eye_distance_px=distance_px), 4)["input"]
        for distance_px in (60, 40)
    )
    assert not default.equal(zoomed_out)
