"""The three face networks in sequence, with scripted outputs."""

import numpy as np
import pytest

from pupilserve.inference.tasks import TASKS
from pupilserve.vision.face_crop import get_eye_points
from tests.unit.ellipse_images import draw_ellipse
from tests.unit.scripted_engine import (
    EYE_STATE,
    FACE_DETECTION,
    LANDMARKS,
    ScriptedEngine,
    ScriptedFace,
)

IMAGE = draw_ellipse(170, 110, 6)
FACE = ScriptedFace()


@pytest.fixture
def engine(tmp_path):
    return ScriptedEngine(tmp_path)


def locate_faces(engine, *faces, boxes=None):
    engine.set_faces(*faces)
    return engine.run_generator(engine.detectors.face_locator.locate_faces(IMAGE, boxes))


def get_openness(face):
    return face.image_left.openness, face.image_right.openness


def test_faces_use_one_batch_for_each_network_and_are_sorted_by_size(engine):
    small, large = ScriptedFace(x=60, width=60, score=0.99), ScriptedFace(x=220, width=100)
    faces = locate_faces(engine, small, large)
    batches = [(request.task, len(request.samples)) for request in engine.requests]
    assert batches == [(FACE_DETECTION, 1), (FACE_DETECTION, 1), (LANDMARKS, 2), (EYE_STATE, 4)]
    assert np.allclose(list(map(get_eye_points, faces)), [large.eye_points, small.eye_points])


def test_no_candidate_runs_only_the_detector(engine):
    assert locate_faces(engine) == []
    assert set(engine.requested_tasks) == {FACE_DETECTION}


def test_right_eye_is_flipped_for_the_eye_network(engine):
    locate_faces(engine, FACE)
    left, right = engine.requests[-1].samples
    assert np.array_equal(left.tensor, left.crop.crop_image(IMAGE))
    assert np.array_equal(right.tensor, np.fliplr(right.crop.crop_image(IMAGE)))


def test_eye_position_is_the_mean_of_the_two_networks(engine):
    def estimate_shifted_eye(sample):
        """6 px right of the crop's centre, which is to the left in the flipped crop."""
        x = 19.5 + 6 / sample.crop.scale
        return {"x": x, "y": 15.5, "openness": 0.8, "eye_logit": 8, "log_error_px": 0}

    engine.set_faces(FACE)
    engine.set_scripts(EYE_STATE, estimate_shifted_eye)
    (face,) = engine.run_generator(engine.detectors.face_locator.locate_faces(IMAGE))
    assert np.allclose(np.subtract(get_eye_points(face), FACE.eye_points), [(3, 0), (-3, 0)])


@pytest.mark.parametrize(
    ("eye_logits", "thresholds", "expected"),
    [
        ((2.1, 2.1), {}, (0.8, 0.8)),
        ((1.9, 4.6), {}, (None, 0.8)),
        ((4.4, 1.9), {}, (None, None)),
        ((2.1, 2.1), {"visible_eye_logit": 2.2}, (None, None)),
        ((4.4, 1.9), {"single_visible_eye_logit": 4}, (0.8, None)),
    ],
)
def test_eye_needs_a_higher_logit_if_the_other_is_occluded(
    tmp_path, eye_logits, thresholds, expected
):
    engine = ScriptedEngine(tmp_path, eye_state={"thresholds": thresholds})
    (face,) = locate_faces(engine, ScriptedFace(eye_logits=eye_logits))
    assert get_openness(face) == expected


@pytest.mark.parametrize(
    ("face", "thresholds"),
    [
        (ScriptedFace(openness=(0.2, 0.8)), {}),
        (ScriptedFace(eye_logits=(2, 8)), {}),
        (ScriptedFace(eye_error_px=3), {}),
        (ScriptedFace(eye_error_px=1), {"half_confidence_error_px": 1}),
    ],
)
def test_eye_confidence_is_one_half_at_each_threshold(tmp_path, face, thresholds):
    engine = ScriptedEngine(tmp_path, eye_state={"thresholds": thresholds})
    assert locate_faces(engine, face)[0].image_left.confidence == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("face", "thresholds", "face_count"),
    [
        (ScriptedFace(face_logit=2.3), {}, 1),
        (ScriptedFace(face_logit=2.1), {}, 0),
        (ScriptedFace(face_logit=2.1), {"face_confidence": 0.8}, 1),
        (ScriptedFace(face_logit=6.3, eye_logits=(0, 0)), {}, 1),
        (ScriptedFace(face_logit=6.1, eye_logits=(0, 0)), {}, 0),
        (ScriptedFace(face_logit=6.1, eye_logits=(0, 0)), {"occluded_face_confidence": 0.99}, 1),
    ],
)
def test_face_with_no_visible_eye_needs_a_higher_confidence(tmp_path, face, thresholds, face_count):
    engine = ScriptedEngine(tmp_path, face_landmarks={"thresholds": thresholds})
    assert len(locate_faces(engine, face)) == face_count


def test_misaligned_crop_is_realigned(engine):
    (face,) = locate_faces(engine, FACE, boxes=[FACE.box._replace(x=FACE.box.x + 10)])
    assert [crop.x for crop in engine.list_crops(LANDMARKS)] == pytest.approx([170, 160])
    assert np.allclose(get_eye_points(face), FACE.eye_points)


@pytest.mark.parametrize(
    ("face_logit", "thresholds", "expected_zooms"),
    [(-2.4, {}, [1, 1.4, 1.96]), (-2.5, {}, [1]), (-2.4, {"retry_confidence": 0.1}, [1])],
)
def test_ambiguous_face_is_retried_with_wider_crops(
    tmp_path, face_logit, thresholds, expected_zooms
):
    engine = ScriptedEngine(tmp_path, face_landmarks={"thresholds": thresholds})
    (face,) = locate_faces(engine, ScriptedFace(face_logit=face_logit), boxes=[FACE.box])
    scales = np.array([crop.scale for crop in engine.list_crops(LANDMARKS)])
    assert scales / scales[0] == pytest.approx(expected_zooms)
    assert (get_openness(face) == (None, None)) == (len(expected_zooms) == 1)


def test_crop_geometry_and_column_order_come_from_the_metadata(tmp_path):
    changes = {
        FACE_DETECTION: {},
        LANDMARKS: {"input_shape": (48, 64), "crop": {"eye_distance_px": 16, "eye_row_px": 10}},
        EYE_STATE: {"input_shape": (20, 30), "crop": {"eye_distance_px": 40}},
    }
    for task in changes:
        changes[task]["outputs"] = TASKS[task].outputs[::-1]
    engine = ScriptedEngine(tmp_path, **changes)
    (face,) = locate_faces(engine, ScriptedFace(openness=(0.4, 0.7)))
    assert np.allclose(get_eye_points(face), FACE.eye_points)
    assert get_openness(face) == (0.4, 0.7)
    (face_crop,) = engine.list_crops(LANDMARKS)
    patch_points = [face_crop.to_patch(*point) for point in FACE.eye_points]
    assert np.allclose(patch_points, [(23.5, 10), (39.5, 10)])
    expected_eye_crops = [(*point, 0.8, 30, 20, 0) for point in FACE.eye_points]
    assert np.allclose(engine.list_crops(EYE_STATE), expected_eye_crops)
