"""The face schedule in each mode, with scripted networks."""

import pytest

from pupilserve.vision.face_crop import get_eye_points
from tests.unit.ellipse_images import BLANK
from tests.unit.scripted_engine import (
    EYE_STATE,
    FACE_DETECTION,
    FORECAST,
    LANDMARKS,
    ScriptedEngine,
    ScriptedFace,
)

MODES = ("adaptive", "fixed", "detect")
FULL_SEARCH = [FACE_DETECTION, FACE_DETECTION, LANDMARKS, EYE_STATE]
VERIFICATION = [LANDMARKS, EYE_STATE]
FIRST, SECOND = ScriptedFace(x=80), ScriptedFace(x=240, width=60)


@pytest.fixture
def engine(tmp_path):
    return ScriptedEngine(tmp_path)


def process_faces(engine, track, at_s, *faces):
    engine.set_faces(*faces)
    return engine.run_generator(track.process_frame(BLANK, at_s))


@pytest.mark.parametrize("mode", MODES)
def test_only_fixed_mode_needs_the_motion_model(engine, mode):
    names = [model.name for model in engine.create_track(face=True, mode=mode).list_models()]
    assert names == [FACE_DETECTION, LANDMARKS, EYE_STATE] + [FORECAST] * (mode == "fixed")


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("adaptive", [FULL_SEARCH, [EYE_STATE], [EYE_STATE], VERIFICATION, [EYE_STATE]]),
        ("fixed", [FULL_SEARCH, VERIFICATION, [FORECAST], [FORECAST], [FORECAST], VERIFICATION]),
        ("detect", [FULL_SEARCH] * 3),
    ],
)
def test_networks_that_run_on_a_slowly_moving_face(engine, mode, expected):
    track = engine.create_track(face=True, mode=mode)
    for index, expected_tasks in enumerate(expected):
        face = ScriptedFace(x=160 + index)
        result = process_faces(engine, track, index / 8, face)
        assert engine.requested_tasks == expected_tasks
        assert result.source == ("predicted" if expected_tasks == [FORECAST] else "detected")
        assert result.face.box == pytest.approx(tuple(face.box))
        assert get_eye_points(result.face)[1] == pytest.approx(face.eye_points[1])


@pytest.mark.parametrize(
    "face", [ScriptedFace(x=165), ScriptedFace(eye_logits=(0, 8))], ids=["long step", "occlusion"]
)
def test_landmarks_run_if_the_eye_network_alone_cannot_track(engine, face):
    track = engine.create_track(face=True)
    process_faces(engine, track, 0, ScriptedFace())
    assert process_faces(engine, track, 0.01, face).face.box == pytest.approx(tuple(face.box))
    assert engine.requested_tasks == [EYE_STATE, *VERIFICATION]


@pytest.mark.parametrize(
    ("fields", "state", "openness"),
    [
        ({"openness": (0.0, 0.21)}, "open", 0.21),
        ({"openness": (0.19, 0.0)}, "closed", 0.19),
        ({"openness": (0.8, 0.1), "eye_logits": (0, 8)}, "closed", 0.1),
        ({"eye_logits": (0, 0)}, "lost", None),
    ],
)
def test_state_is_that_of_the_more_open_visible_eye(engine, fields, state, openness):
    result = process_faces(engine, engine.create_track(face=True), 0, ScriptedFace(**fields))
    assert (result.state, result.openness, result.pupil) == (state, openness, None)
    assert result.face


@pytest.mark.parametrize("mode", MODES)
def test_another_person_is_tracked_after_three_seconds_until_the_first_returns(engine, mode):
    track = engine.create_track(face=True, mode=mode, predictions=0)
    scenes = [(FIRST, SECOND)] * 2 + [(SECOND,)] * 15 + [(FIRST, SECOND)] * 3
    results = [process_faces(engine, track, i / 4, *faces) for i, faces in enumerate(scenes)]
    centres_x = [result.face and round(result.face.box.centre[0]) for result in results]
    return_index = 17 if mode == "detect" else 18  # the other modes search twice a second
    assert centres_x[:14] == [80] * 2 + [None] * 12
    assert centres_x[14:] == [240] * (return_index - 14) + [80] * (20 - return_index)
    assert [result.frame for result in results if result.new_person] == [14, return_index]


def test_first_person_is_no_longer_awaited_after_a_minute(engine):
    track = engine.create_track(face=True)
    for at_s, face in ((0, FIRST), (1, SECOND), (4, SECOND), (65, SECOND)):
        process_faces(engine, track, at_s, face)
    result = process_faces(engine, track, 66, FIRST, SECOND)
    assert (result.face.box, result.new_person) == (pytest.approx(tuple(SECOND.box)), False)


@pytest.mark.parametrize(
    ("fields", "is_match"),
    [
        ({"x": 223}, True),
        ({"x": 225}, False),
        ({"width": 119}, True),
        ({"width": 121}, False),
        ({"width": 54}, True),
        ({"width": 53}, False),
    ],
)
def test_face_is_matched_by_position_and_size(engine, fields, is_match):
    track = engine.create_track(face=True, mode="detect")
    process_faces(engine, track, 0, ScriptedFace())
    assert bool(process_faces(engine, track, 0.1, ScriptedFace(**fields)).face) == is_match


def test_roi_result_is_in_frame_coordinates(engine):
    track = engine.create_track(face=True, roi=(40, 20, 240, 200))
    face, expected = process_faces(engine, track, 0, FIRST).face, ScriptedFace(x=120, y=140)
    assert face.box == pytest.approx(tuple(expected.box))
    assert list(get_eye_points(face)) == list(map(pytest.approx, expected.eye_points))


def test_target_is_rejected(engine):
    result = engine.run_generator(engine.create_track(face=True).process_frame(BLANK, 0, (1, 2)))
    assert result.source == "rejected"
    assert "no gaze" in result.error
