"""The accuracy of `locate`, on transforms of one portrait and on rendered faces."""

import cv2
import numpy as np
import pytest
import skimage.data

import pupilserve
from pupilserve.errors import InvalidInputError
from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.remote_eye import PATCH_CENTRE, blend_eye, render_pair
from pupilserve.training.data.sources import translate_crop
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.face_crop import get_eye_points
from tests.portraits import ASTRONAUT_BOX, compute_normalised_error, warp_portrait
from tests.support import ASTRONAUT_PUPILS


@pytest.mark.parametrize("angle_deg", [-30, 0, 30])
@pytest.mark.parametrize(
    ("size", "scale"),
    [((120, 130), 1), ((400, 300), 1), ((1900, 1000), 1), ((3000, 4000), 9), ((900, 1000), 8)],
)
def test_face_is_located_at_any_size_and_roll(astronaut, size, scale, angle_deg):
    image, pupils = warp_portrait(astronaut, size, scale, angle_deg)
    (face,) = pupilserve.locate(image)
    assert compute_normalised_error(face, pupils) < 0.05
    assert min(face.image_left.confidence, face.image_right.confidence) > 0.9


def test_min_face_px_extends_the_search_to_small_faces(astronaut):
    image, pupils = warp_portrait(astronaut, (4000, 3000), 0.8)
    (face,) = pupilserve.locate(image, min_face_px=60)
    assert compute_normalised_error(face, pupils) < 0.05
    with pytest.raises(InvalidInputError, match="min_face_px must be from 40"):
        pupilserve.locate(image, min_face_px=5)


def test_each_provided_box_gives_a_face_with_its_confidence(astronaut):
    face, background = pupilserve.locate(astronaut, boxes=[ASTRONAUT_BOX, (330, 300, 90, 90)])
    assert face.box == ASTRONAUT_BOX
    assert compute_normalised_error(face) < 0.05
    assert max(background.confidence, background.image_left.confidence) < 0.2


def test_occluded_eye_has_low_confidence(astronaut):
    (face,) = pupilserve.locate(cv2.circle(astronaut.copy(), (204, 101), 15, (40, 40, 40), -1))
    assert face.image_left.confidence < 0.3
    assert face.image_right.confidence > 0.9


@pytest.mark.parametrize("intensity", [0, 230])
def test_face_with_a_mask_is_located(astronaut, intensity):
    mask = np.array([(225, 116), (268, 126), (262, 160), (222, 182), (184, 156), (182, 122)])
    (face,) = pupilserve.locate(cv2.fillPoly(astronaut.copy(), [mask], (intensity,) * 3))
    assert compute_normalised_error(face) < 0.05


def test_face_with_sunglasses_is_located_without_openness(astronaut):
    image = astronaut.copy()
    for pupil in ASTRONAUT_PUPILS:
        cv2.ellipse(image, (pupil, (36, 28), 3), (25, 25, 25), -1, cv2.LINE_AA)
    (face,) = pupilserve.locate(image)
    assert (face.image_left.openness, face.image_right.openness) == (None, None)


def test_closed_eyes_have_low_confidence(astronaut):
    image = cv2.cvtColor(astronaut, cv2.COLOR_BGR2GRAY)
    closed_eye, _ = render_pair(np.random.default_rng(0), lid_opening=0, is_infrared=False)[0]
    for pupil in ASTRONAUT_PUPILS:
        crop = translate_crop(CropTransform(0, 0, 2.9, 512, 512), PATCH_CENTRE, *pupil)
        image = blend_eye(image, closed_eye, crop)
    (face,) = pupilserve.locate(image)
    assert max(face.image_left.confidence, face.image_right.confidence) < 0.3
    assert compute_normalised_error(face) < 0.1


def test_image_with_no_face_gives_an_empty_list(eye):
    images = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.brick(), eye[0]]
    for image in [*images, np.zeros((16, 16), np.uint8)]:
        assert pupilserve.locate(image) == []


def test_eye_points_move_with_the_gaze():
    images, labels = zip(render_face(-0.9), render_face(0.9), strict=True)
    points = [get_eye_points(pupilserve.locate(image)[0]) for image in images]
    gains = np.subtract(points[1], points[0])[:, 0] / np.subtract(labels[1], labels[0])[:, 0]
    assert gains == pytest.approx([1, 1], abs=0.25)
