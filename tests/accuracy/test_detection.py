"""Lower limits on the accuracy of `detect`, mostly on rendered eyes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import skimage.data

import pupilserve
from pupilserve.synthetic.camera import apply_motion_blur
from pupilserve.synthetic.distractors import render_clutter_scene
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from tests.portraits import ASTRONAUT_FACE_CENTRE
from tests.support import ASTRONAUT_PUPILS, compute_distance_px

IMAGE_COUNT = 25


class Condition(NamedTuple):
    style: Style
    max_error_px: float
    pose_changes: dict | None = None
    degrade_image: Callable = np.asarray


def add_black_borders(image):
    image[:40], image[-40:], image[:, :50], image[:, -50:] = 0, 0, 0, 0
    return image


CONDITIONS = {
    "clean": Condition(Style(), 0.3),
    "glasses": Condition(Style(has_glasses=True, reflection_count=2, iris_radius_px=40), 2),
    "mascara": Condition(Style(mascara=0.9, lash_count=120, lash_lift=-0.4, lash_length=0.7), 1.5),
    "half-closed": Condition(Style(), 2, {"lid_opening": 0.55}),
    "motion blur": Condition(
        Style(), 1.5, degrade_image=lambda image: apply_motion_blur(image, 14, 0.3)
    ),
    "off-axis camera": Condition(Style(slant_x=0.7, half_width=2), 1),
    "bright pupil": Condition(Style(pupil_intensity=0.85), 1),
    "low contrast": Condition(Style(pupil_intensity=0.29, noise_sigma=0.02), 1.5),
    "black borders": Condition(Style(iris_radius_px=40), 0.5, degrade_image=add_black_borders),
    "underexposed": Condition(Style(), 0.5, degrade_image=lambda image: image // 8),
    "6 px diameter": Condition(Style(iris_radius_px=12, blur_px=0.6), 1, {"pupil_radius": 0.25}),
    "120 px diameter": Condition(Style(iris_radius_px=100), 1.5, {"pupil_radius": 0.6}),
}


def render_eyes(style, pose_changes=None):
    rng = np.random.default_rng(7)
    for seed in range(IMAGE_COUNT):
        pose = Pose(rng.uniform(-0.5, 0.5), rng.uniform(-0.2, 0.2), rng.uniform(0.3, 0.5))
        yield Eye(style, seed).render_frame(replace(pose, **pose_changes or {}))


@pytest.mark.parametrize("name", CONDITIONS)
def test_centre_and_size_errors_are_within_limit(name):
    condition, centre_errors_px, radius_errors_px = CONDITIONS[name], [], []
    for image, label in render_eyes(condition.style, condition.pose_changes):
        pupil = pupilserve.detect(condition.degrade_image(image))
        centre_errors_px.append(compute_distance_px(pupil, label) if pupil else np.inf)
        radius_errors_px.append(abs(pupil.radius - label.radius) if pupil else np.inf)
    assert np.mean(np.array(centre_errors_px) < condition.max_error_px) >= 0.92
    assert np.median(radius_errors_px) < condition.max_error_px / 2


@pytest.mark.parametrize("name", ["clean", "glasses", "mascara", "6 px diameter"])
def test_closed_eye_has_no_pupil(name):
    closed_eyes = render_eyes(CONDITIONS[name].style, {"lid_opening": 0})
    assert not any(pupilserve.detect(image) for image, _ in closed_eyes)


def test_confidence_is_independent_of_resolution(eye):
    original, enlarged = (
        pupilserve.detect(cv2.resize(eye[0], None, fx=scale, fy=scale)) for scale in (1, 8)
    )
    assert enlarged.confidence == pytest.approx(original.confidence, abs=0.02)


def test_blank_frames_noise_and_clutter_have_no_pupil():
    rng = np.random.default_rng(0)
    blank_images = [np.full((240, 320), intensity, np.uint8) for intensity in (0, 1, 128, 255)]
    noise_images = [
        rng.integers(intensity_count, size=(side_px, side_px), dtype=np.uint8)
        for intensity_count in (3, 256)
        for side_px in (16, 90, 600)
    ]
    assert not any(map(pupilserve.detect, [*blank_images, *noise_images, skimage.data.brick()]))
    scenes = (render_clutter_scene(rng, (240, 320)) for _ in range(200))
    assert sum(pupilserve.detect(scene) is not None for scene in scenes) <= 4


def detect_in_crop(image, centre, half_side_px):
    """The pupil's centre in the coordinates of `image`, from a square crop of it, or None."""
    x, y = map(int, centre)
    left, top = max(0, x - half_side_px), max(0, y - half_side_px)
    pupil = pupilserve.detect(image[top : y + half_side_px, left : x + half_side_px])
    return pupil and (left + pupil.x, top + pupil.y)


@pytest.mark.parametrize("half_side_px", [256, 100, 70])
def test_portrait_is_not_a_near_eye_image(astronaut, half_side_px):
    assert detect_in_crop(astronaut, ASTRONAUT_FACE_CENTRE, half_side_px) is None


def test_tight_face_crop_gives_a_real_pupil(astronaut):
    centre = detect_in_crop(astronaut, ASTRONAUT_FACE_CENTRE, 45)
    assert centre is not None
    assert min(math.dist(centre, expected) for expected in ASTRONAUT_PUPILS) < 3


@pytest.mark.parametrize("expected", ASTRONAUT_PUPILS)
def test_eye_crop_of_a_portrait_gives_its_pupil(astronaut, expected):
    assert detect_in_crop(astronaut, expected, 18) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_camera_gives_the_rotated_centre(quarter_turns):
    for image, label in render_eyes(Style()):
        marker = np.zeros(image.shape, np.float32)
        cv2.circle(marker, (round(label.x * 16), round(label.y * 16)), 80, 1, -1, cv2.LINE_AA, 4)
        rows, columns = np.nonzero(np.rot90(marker, quarter_turns))
        pupil = pupilserve.detect(np.rot90(image, quarter_turns))
        assert (pupil.x, pupil.y) == pytest.approx((columns.mean(), rows.mean()), abs=0.8)
