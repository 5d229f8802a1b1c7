"""Open, closed and lost in near-eye streams, and the closures and PERCLOS derived from them."""

from dataclasses import astuple
from itertools import groupby

import cv2
import numpy as np
import pytest
import skimage.data

from pupilserve import Tracker
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from tests.accuracy.tracks import create_frames

OPEN, CLOSED = (Eye().render_frame(Pose(lid_opening=lid))[0] for lid in (1, 0))
BLACK = np.zeros_like(OPEN)
SAMPLE_IMAGE_NAMES = ("brick", "rocket", "text", "page")


def track_segments(*segments, rate_hz=50, **options):
    """Each segment is an image and its frame count."""
    return list(Tracker(**options).track(create_frames(*segments, rate_hz=rate_hz)))


def list_closures(results):
    return [astuple(result.closure) for result in results if result.closure]


def test_closures_perclos_and_openness_match_the_labels():
    frames = list(Clip(4, 50, closures_s=((0.5, 0.25), (1.5, 1.5))).render_frames())
    results = list(Tracker(perclos_window_s=3.9).track(frame[:2] for frame in frames))
    labels = [label for _, _, label in frames]
    blink, long_closure = [result.closure for result in results if result.closure]
    runs = groupby(label.visible_fraction < 0.2 for label in labels)
    durations_s = [len(list(run)) / 50 for is_closed, run in runs if is_closed]
    assert (blink.kind, long_closure.kind) == ("blink", "long_closure")
    assert (blink.start_s, long_closure.start_s) == pytest.approx((0.55, 1.55), abs=0.03)
    assert [blink.duration_s, long_closure.duration_s] == pytest.approx(durations_s, abs=0.041)
    assert results[-1].perclos == pytest.approx(sum(durations_s) / 3.9, abs=0.02)
    pairs = zip(results, labels, strict=True)
    assert np.mean([abs(result.openness - label.openness) for result, label in pairs]) < 0.1


def test_perclos_needs_ten_tracked_seconds_at_the_start_and_after_a_long_loss():
    segments = ((CLOSED, 10), (BLACK, 20), (OPEN, 100), (BLACK, 700), (CLOSED, 10))
    perclos = [result.perclos for result in track_segments(*segments, rate_hz=10)]
    assert set(perclos[:120]) == set(perclos[-10:]) == {None}
    assert perclos[120] == pytest.approx(0.09)


def test_perclos_excludes_time_outside_the_window():
    results = track_segments((CLOSED, 50), (OPEN, 110), perclos_window_s=2)
    perclos = [result.perclos for result in results]
    assert (perclos[99], perclos[100], perclos[-1]) == (None, pytest.approx(0.49, abs=0.02), 0)


def test_closed_for_s_increases_during_a_closure():
    results = track_segments((OPEN, 3), (CLOSED, 60), (OPEN, 2), (BLACK, 10))
    expected = [0] * 3 + [index / 50 for index in range(60)] + [0] * 2
    assert [result.closed_for_s for result in results[:65]] == pytest.approx(expected)
    assert results[-1].closed_for_s is None


def test_closure_that_ends_in_lost_is_unfinished():
    results = track_segments((OPEN, 5), (CLOSED, 41), (BLACK, 10))
    assert list_closures(results) == [("long_closure", 0.1, pytest.approx(0.8), True)]


def test_two_open_frames_do_not_split_a_closure():
    results = track_segments((OPEN, 5), (CLOSED, 20), (OPEN, 2), (CLOSED, 18), (OPEN, 10))
    assert list_closures(results) == [("long_closure", 0.1, pytest.approx(0.8), False)]


@pytest.mark.parametrize("mode", ["adaptive", "detect"])
@pytest.mark.parametrize("border_px", [0, 400])
def test_stream_that_starts_with_a_closed_eye_is_closed(mode, border_px):
    results = track_segments((np.pad(CLOSED, border_px), 15), mode=mode)
    assert {result.state for result in results} == {"closed"}


def test_nearly_closed_eye_with_a_partly_visible_pupil_is_closed():
    image, label = Eye().render_frame(Pose(gaze_y=0.7, lid_opening=0.15))
    assert label.openness < 0.15 < label.visible_fraction
    assert track_segments((OPEN, 2), (image, 2))[-1].state == "closed"


@pytest.mark.parametrize("gaze", [(2.9, 0.2), (-2.9, 0.2)])
def test_averted_open_eye_is_lost(gaze):
    image, label = Eye(Style(iris_radius_px=40)).render_frame(Pose(*gaze, pupil_radius=0.3))
    assert label.visible_fraction < 0.1 and label.openness > 0.55
    assert {result.state for result in track_segments((OPEN, 3), (image, 15))[3:]} == {"lost"}


def create_negative_image(name):
    if name in SAMPLE_IMAGE_NAMES:
        image = np.atleast_3d(getattr(skimage.data, name)())[:, :, 0]
        return cv2.resize(image, OPEN.shape[::-1], interpolation=cv2.INTER_AREA)
    rng = np.random.default_rng(0)
    mean, sigma = {
        "black": (0, 0),
        "white": (255, 0),
        "noise": (8, 3),
        "finger": (np.linspace(30, 110, 320), 3),
        "wall": (cv2.resize(rng.uniform(125, 131, (5, 6)), OPEN.shape[::-1]), 0),
    }[name]
    return rng.normal(mean, sigma, OPEN.shape).clip(0).astype(np.uint8)


@pytest.mark.parametrize("mode", ["adaptive", "detect"])
@pytest.mark.parametrize("name", ["black", "white", "noise", "finger", "wall", *SAMPLE_IMAGE_NAMES])
def test_image_with_no_eye_is_lost(name, mode):
    for first_image, state in ((OPEN, "open"), (CLOSED, "closed")):
        segments = ((first_image, 5), (create_negative_image(name), 15), (OPEN, 5))
        results = track_segments(*segments, mode=mode)
        assert [result.state for result in results] == [state] * 5 + ["lost"] * 15 + ["open"] * 5
        assert not list_closures(results)


@pytest.mark.parametrize("gain", [2, 3, 4, 8, 16])
def test_overexposed_eye_is_not_closed(gain):
    image = cv2.convertScaleAbs(Eye(Style(pupil_intensity=0.2)).render_frame(Pose())[0], alpha=gain)
    assert "closed" not in {result.state for result in track_segments((OPEN, 3), (image, 12))}


def test_pupil_occluded_by_half_closed_lids_is_not_a_long_closure():
    image, label = Eye().render_frame(Pose(gaze_y=-0.6, pupil_radius=0.3, lid_opening=0.33))
    assert label.visible_fraction < 0.1 and label.openness > 0.3
    results = track_segments((OPEN, 5), (image, 60), (OPEN, 10))
    assert results[64].state == "lost"
    assert "long_closure" not in [result.closure.kind for result in results if result.closure]
