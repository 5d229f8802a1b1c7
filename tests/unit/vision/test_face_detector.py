"""Non-maximum suppression, the image pyramid, and the confirmation of candidates."""

import pytest

from pupilserve.errors import InvalidInputError
from pupilserve.results import Box, Face, FaceEye
from pupilserve.vision.face_detector import FaceDetector, apply_nms
from tests.unit.ellipse_images import BLANK
from tests.unit.scripted_engine import FACE_DETECTION, ScriptedEngine, ScriptedFace


def create_face(x, confidence, side=100):
    return Face(Box(x, 0, side, side), FaceEye(x, 0, 0), FaceEye(x + 1, 0, 0), confidence)


def create_candidate(face, confidence, roll_px=0):
    (left_x, y), (right_x, _) = face.eye_points
    return Face(face.box, FaceEye(left_x, y, 0), FaceEye(right_x, y + roll_px, 0), confidence)


def create_detector(directory, *faces, **changes):
    engine = ScriptedEngine(directory, face_detection=changes)
    engine.set_faces(*faces)
    return engine, FaceDetector(engine.repository.get_model(FACE_DETECTION))


@pytest.mark.parametrize(("offset_px", "retained_count"), [(0, 1), (49, 1), (51, 2), (300, 2)])
def test_nms_retains_the_more_confident_of_two_overlapping_faces(offset_px, retained_count):
    weaker, stronger = create_face(0, 0.7), create_face(offset_px, 0.9)
    assert apply_nms([weaker, stronger], max) == [stronger, weaker][:retained_count]


def test_nms_suppresses_a_nested_box_only_by_the_smaller_area():
    outer, inner = create_face(0, 0.9), create_face(10, 0.8, side=30)
    assert apply_nms([outer, inner], max) == [outer, inner]
    assert apply_nms([outer, inner], min) == [outer]


def test_nms_does_not_let_a_suppressed_face_suppress_another():
    faces = [create_face(0, 0.9), create_face(40, 0.8), create_face(80, 0.7)]
    assert apply_nms(faces, max) == faces[::2]


def test_nms_retains_diagonally_separated_boxes():
    first = create_face(0, 0.9)
    second = Face(Box(200, 200, 100, 100), first.image_left, first.image_right, 0.8)
    assert apply_nms([first, second], max) == [first, second]


def test_pyramid_reports_a_face_once_in_image_coordinates(tmp_path):
    face = ScriptedFace(x=100, y=90, width=120)
    engine, detector = create_detector(tmp_path, face)
    (candidate,) = engine.run_generator(detector.find_candidates(BLANK, None))
    assert candidate.box == pytest.approx(tuple(face.box))
    assert (candidate.image_right.x, candidate.image_right.y) == pytest.approx(face.eye_points[1])
    scales = [crop.scale for crop in engine.list_crops(FACE_DETECTION)]
    assert scales == pytest.approx([16 / 13.6, 3.6 * 16 / 13.6])


@pytest.mark.parametrize(
    ("width", "score", "thresholds", "is_candidate"),
    [
        (20, 0.48, {}, True),
        (20, 0.46, {}, False),
        (30, 0.54, {}, True),
        (30, 0.53, {}, False),
        (60, 0.61, {}, True),
        (60, 0.59, {}, False),
        (20, 0.46, {"small_face_score": 0.4}, True),
        (60, 0.61, {"large_face_score": 0.7}, False),
    ],
)
def test_score_threshold_increases_with_the_width(tmp_path, width, score, thresholds, is_candidate):
    face, crop = ScriptedFace(width=width, score=score), {"min_face_width_px": 16}
    engine, detector = create_detector(tmp_path, face, crop=crop, thresholds=thresholds)
    assert len(engine.run_generator(detector.find_candidates(BLANK, None))) == is_candidate
    assert engine.list_crops(FACE_DETECTION)[0].scale == 1


@pytest.mark.parametrize("min_face_px", [11, 321, float("nan")])
def test_min_face_px_out_of_range_is_rejected(tmp_path, min_face_px):
    engine, detector = create_detector(tmp_path)
    with pytest.raises(InvalidInputError, match="min_face_px must be from 12 to 320"):
        engine.run_generator(detector.find_candidates(BLANK, min_face_px))


@pytest.mark.parametrize(
    ("confidence", "roll_px", "close_up", "thresholds", "expected"),
    [
        (0.81, 0, ScriptedFace(score=0), {}, [0.81]),
        (0.81, 0, ScriptedFace(score=0), {"confident_score": 0.9}, []),
        (0.81, 8, ScriptedFace(score=0), {}, []),
        (0.79, 0, ScriptedFace(score=0.56), {}, [0.56]),
        (0.79, 0, ScriptedFace(score=0.54), {}, []),
        (0.79, 0, ScriptedFace(score=0.54), {"close_up_score": 0.5}, [0.54]),
        (0.79, 0, ScriptedFace(x=210), {}, []),
        (0.79, 0, ScriptedFace(width=35), {}, []),
    ],
)
def test_low_scoring_or_rolled_candidate_needs_a_matching_close_up(
    tmp_path, confidence, roll_px, close_up, thresholds, expected
):
    engine, detector = create_detector(tmp_path, close_up, thresholds=thresholds)
    candidate = create_candidate(ScriptedFace(), confidence, roll_px)
    faces = engine.run_generator(detector.confirm_candidates(BLANK, [candidate]))
    assert [face.confidence for face in faces] == expected


def test_close_up_geometry_comes_from_the_metadata(tmp_path):
    crop = {"close_up_side_px": 128, "close_up_face_width_px": 40}
    engine, detector = create_detector(tmp_path, ScriptedFace(), crop=crop)
    candidate = create_candidate(ScriptedFace(), 0.7)
    assert engine.run_generator(detector.confirm_candidates(BLANK, [candidate]))
    assert engine.list_crops(FACE_DETECTION) == [(160, 120, 2, 128, 128, 0)]
