"""The size is measured on each frame, agrees between modes, and is valid only if accurate."""

from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import pytest

from pupilserve import Tracker, detect
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from tests.accuracy.tracks import format_sources


@cache
def render_dilation(style):
    return list(Clip(1.3, 50, dilation=0.3, pursuit_px_s=20, style=style).render_frames())


def add_hot_pixels(image):
    underexposed = image.astype(np.uint16) * 3
    underexposed[[5, 60, 100, 110, 200], [9, 100, 130, 190, 300]] = 65_535
    return underexposed


CAMERAS = {
    "grey": (Style(), np.copy),
    "bright pupil": (Style(pupil_intensity=0.85), np.copy),
    "glints": (Style(glint_count=6, glint_radius=0.06), np.copy),
    "16 bits": (Style(), lambda image: image.astype(np.uint16) * 257),
    "underexposed 16 bits with hot pixels": (Style(), add_hot_pixels),
    "colour": (Style(), lambda image: np.dstack([image // 2, image, image])),
    "12-bit colour with alpha": (Style(), lambda image: np.dstack([image * np.uint16(16)] * 4)),
    "black borders": (Style(), lambda image: np.pad(image, ((240, 240), (700, 260)))),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_size_is_measured_on_every_frame_without_steps(name):
    style, convert_image = CAMERAS[name]
    frames = [(convert_image(image), at_s) for image, at_s, _ in render_dilation(style)]
    expected_px = np.array([label.semi_major for _, _, label in render_dilation(style)])
    tracked, detected = (list(Tracker(mode).track(frames)) for mode in ("adaptive", "detect"))
    assert all(result.size_valid for result in tracked + detected)
    assert format_sources(tracked).count("p") > 0.8 * len(frames)
    tracked_px, detected_px = (
        np.array([result.pupil.semi_major for result in results]) for results in (tracked, detected)
    )
    assert all(previous != current for previous, current in pairwise(tracked_px))
    assert abs(tracked_px / expected_px - 1).max() < 0.015
    assert abs(detected_px / expected_px - 1).max() < 0.015
    assert abs(tracked_px / detected_px - 1).max() < 0.015
    assert np.std(tracked_px / expected_px) < 0.003


@pytest.mark.parametrize("mode", ["adaptive", "detect"])
@pytest.mark.parametrize("rate_hz", [30, 250])
def test_size_during_a_blink_is_accurate_or_invalid(mode, rate_hz):
    for seed in range(2):
        tracker, validity = Tracker(mode), []
        for image, at_s, label in Clip(
            0.5, rate_hz, closures_s=((0.1, 0.3),), seed=seed
        ).render_frames():
            result = tracker.update(image, at_s)
            validity.append(result.size_valid)
            if label.visible_fraction < 0.02 or label.visible_fraction > 0.7:
                assert bool(result.pupil) == (label.visible_fraction > 0.7)
            if result.size_valid:
                assert label.visible_fraction > 0.8
                assert result.pupil.semi_major == pytest.approx(label.semi_major, rel=0.03)
        assert validity[0] and validity[-1] and not all(validity)


def test_pupil_truncated_by_the_frame_has_a_centre_but_no_valid_size(eye):
    image, label = eye
    tracker = Tracker()
    for index in range(5):
        result = tracker.update(image[:, : round(label.x) + 12], index / 60)
        assert (result.pupil.x, result.pupil.y) == pytest.approx((label.x, label.y), abs=0.7)
        assert not result.size_valid


def test_open_loop_predictions_have_no_valid_size(frames):
    results = list(Tracker("fixed").track(frames[:10]))
    assert format_sources(results) == "ddpppddppp"
    assert all(result.size_valid == (result.source == "detected") for result in results)


@pytest.mark.parametrize("pupil_ratios", [(0.15, 0.7), (0.7, 0.15), (0.25, 0.5)])
def test_step_in_size_is_not_biased_by_the_previous_size(pupil_ratios):
    """A crop that is scaled for the small pupil contains only the interior of the large one."""
    eye, tracker = Eye(Style(iris_radius_px=70)), Tracker()
    for index in range(6):
        image, label = eye.render_frame(Pose(pupil_radius=pupil_ratios[index // 3]))
        pupil = tracker.update(image, index / 60).pupil
        assert pupil.radius == pytest.approx(label.radius, rel=0.03)


def test_large_glint_is_not_detected_as_a_bright_pupil():
    image, label = Eye(Style(glint_count=0)).render_frame(Pose(pupil_radius=0.5))
    cv2.circle(image, (round(label.x) + 2, round(label.y)), 7, 255, -1, cv2.LINE_AA)
    assert detect(image).radius == pytest.approx(label.radius, rel=0.02)
