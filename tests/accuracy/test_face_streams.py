"""The eye states of a face stream, and which person it tracks."""

from functools import cache
from itertools import chain, groupby

import cv2
import numpy as np
import pytest

import pupilserve
from pupilserve.synthetic.face import render_face
from tests.accuracy.tracks import (
    MODES,
    create_frames,
    create_track,
    format_sources,
    process_frame,
    trace_inference,
)

RATE_HZ = 30
LEFT, RIGHT = 0, 1
COLUMN_WIDTH_PX = 200


@cache
def create_face_image(left_lid=1, right_lid=1, occluded_eyes=()):
    """A 200x240 image, with 50 px between the eyes."""
    image, pupils = render_face(lid_openings=(left_lid, right_lid))
    for side in occluded_eyes:
        cv2.circle(image, np.round(pupils[side]).astype(int), 38, 150, -1)
    return cv2.resize(image[:, 120:520], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def create_scene(left_scale, right_scale):
    """Three columns, with a face of the given scale in the first and the last. 0 omits a face."""
    scene = np.full((240, 3 * COLUMN_WIDTH_PX), 190, np.uint8)
    for column, scale in ((0, left_scale), (2, right_scale)):
        if scale:
            tile = cv2.resize(create_face_image(), None, None, scale, scale, cv2.INTER_AREA)
            height, width = tile.shape
            top = (240 - height) // 2
            left = COLUMN_WIDTH_PX * column + (COLUMN_WIDTH_PX - width) // 2
            scene[top : top + height, left : left + width] = tile
    return scene


def create_timed_frames(*segments, rate_hz=RATE_HZ):
    """Each segment is an image and its duration in seconds."""
    counted = ((image, round(duration_s * rate_hz)) for image, duration_s in segments)
    return create_frames(*counted, rate_hz=rate_hz)


def track_faces(frames, mode="adaptive", **options):
    return list(pupilserve.Tracker(mode, face=True, **options).track(frames))


def get_column(result):
    return result.face and int(result.face.box.centre[0] // COLUMN_WIDTH_PX)


def list_column_runs(results):
    return [column for column, _ in groupby(map(get_column, results))]


def test_openness_is_measured_for_each_eye():
    openings = (0, 0.4, 0.7, 1)
    faces = [pupilserve.locate(create_face_image(left_lid=opening))[0] for opening in openings]
    # This face's openness is 0.8 when fully open.
    expected = [0.8 * opening for opening in openings]
    assert [face.image_left.openness for face in faces] == pytest.approx(expected, abs=0.15)
    assert min(face.image_right.openness for face in faces) > 0.6


@pytest.mark.parametrize("mode", ["adaptive", "detect"])
@pytest.mark.parametrize("lid_opening", [1, 0.45], ids=["wide", "narrow"])
def test_blink_and_long_closure_are_reported(mode, lid_opening):
    opened, closed = create_face_image(lid_opening, lid_opening), create_face_image(0, 0)
    frames = create_timed_frames(
        (opened, 0.3), (closed, 0.1), (opened, 0.3), (closed, 0.7), (opened, 0.2)
    )
    results = track_faces(frames, mode, perclos_window_s=1)
    expected_states = ["closed" if image is closed else "open" for image, _ in frames]
    assert [result.state for result in results] == expected_states
    blink, long_closure = (result.closure for result in results if result.closure)
    assert (blink.kind, blink.start_s, blink.duration_s) == ("blink", 0.3, pytest.approx(0.1))
    assert (long_closure.kind, long_closure.duration_s) == ("long_closure", pytest.approx(0.7))
    assert max(result.closed_for_s for result in results) == pytest.approx(0.7 - 1 / RATE_HZ)
    assert results[-1].perclos == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize(
    ("appearance", "state"),
    [
        ({"left_lid": 0}, "open"),
        ({"right_lid": 0}, "open"),
        ({"occluded_eyes": (LEFT,)}, "open"),
        ({"occluded_eyes": (LEFT,), "right_lid": 0}, "closed"),
        ({"occluded_eyes": (RIGHT,), "left_lid": 0}, "closed"),
        ({"occluded_eyes": (LEFT, RIGHT)}, "lost"),
    ],
)
def test_state_is_that_of_the_more_open_visible_eye(appearance, state):
    frames = create_timed_frames((create_face_image(), 0.2), (create_face_image(**appearance), 0.5))
    results = track_faces(frames)[6:]
    assert {result.state for result in results} == {state}
    if state != "lost":
        eyes = (results[-1].face.image_left, results[-1].face.image_right)
        occluded_eyes = tuple(side for side, eye in enumerate(eyes) if eye.openness is None)
        assert occluded_eyes == appearance.get("occluded_eyes", ())


@pytest.mark.parametrize("mode", MODES)
def test_stream_that_starts_with_closed_eyes_is_closed(mode):
    results = track_faces(create_timed_frames((create_face_image(0, 0), 0.4)), mode)
    assert {result.state for result in results} == {"closed"}


def test_fixed_mode_alternates_detections_and_predictions():
    results = track_faces(create_timed_frames((create_face_image(), 1 / 3)), "fixed")
    assert format_sources(results) == "ddpppddppp"


@pytest.mark.parametrize("mode", MODES)
def test_larger_second_face_is_ignored_even_after_a_loss(mode):
    alone, both, absent = create_scene(0.8, 0), create_scene(0.8, 1), create_scene(0, 1)
    frames = create_timed_frames((alone, 0.3), (both, 0.3), (absent, 2), (both, 0.5), rate_hz=10)
    results = track_faces(frames, mode)
    assert list_column_runs(results) == [0, None, 0]
    assert not any(result.new_person for result in results)


def test_face_of_half_the_size_at_the_same_position_is_not_matched():
    frames = create_timed_frames((create_scene(1, 0), 0.2), (create_scene(0.5, 0), 0.5))
    assert list_column_runs(track_faces(frames)) == [0, None]


@pytest.mark.parametrize("mode", MODES)
def test_switch_to_another_person_and_back_sets_new_person(mode):
    both, absent = create_scene(1, 0.8), create_scene(0, 0.8)
    frames = create_timed_frames((both, 1.5), (absent, 4.5), (both, 1.5), rate_hz=6)
    results = track_faces(frames, mode, perclos_window_s=1)
    assert list_column_runs(results) == [0, None, 2, 0]
    switches = [result for result in results if result.new_person]
    assert [(get_column(result), result.perclos) for result in switches] == [(2, None), (0, None)]


def test_same_person_is_tracked_after_a_gap_and_a_resolution_change():
    both = create_scene(0.8, 1)
    downscaled = cv2.resize(both, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    results = track_faces([(create_scene(0.8, 0), 100), (both, 200), (downscaled, 0)])
    assert [result.face.box.centre[0] for result in results] == pytest.approx([100, 100, 50], abs=5)


def test_roi_selects_the_person():
    results = track_faces(create_timed_frames((create_scene(1, 0.7), 0.2)), roi=(400, 0, 200, 240))
    assert set(map(get_column, results)) == {2}


@pytest.mark.parametrize("mode", MODES)
def test_failed_inference_and_checkpoint_restore_change_no_result(mode):
    both, absent = create_scene(1, 0.8), create_scene(0, 0.8)
    frames = create_timed_frames((both, 1), (absent, 4), (both, 1), rate_hz=5)
    track, results = create_track(mode=mode, face=True), []
    for frame in frames:
        next(track.process_frame(*frame))  # abandoned at its first inference
        track = create_track(track.save_checkpoint(), mode=mode, face=True)
        results.append(process_frame(track, *frame))
    assert results == track_faces(frames, mode)


def test_unet_runs_at_intervals_and_the_eye_network_on_every_frame():
    image = create_face_image()
    frames = [(np.roll(image, index // 2, 1), index / RATE_HZ) for index in range(60)]
    results, names_by_frame = trace_inference(frames, face=True)
    expected_x = [76.5 + index // 2 for index in range(60)]
    assert [result.face.image_left.x for result in results] == pytest.approx(expected_x, abs=1)
    model_names = list(chain.from_iterable(names_by_frame))
    assert model_names.count("face_eye") == 60
    assert 4 <= model_names.count("attention_unet") <= 9
