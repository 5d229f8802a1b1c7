import pytest

from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse
from tests.unit.scripted_engine import REFINEMENT, EyeScript, ScriptedEngine

TASK = "pupil_single_stage"


@pytest.fixture
def engine(tmp_path):
    changes = {"input_shape": (120, 160), "thresholds": {"closing_logit": 9}}
    return ScriptedEngine(tmp_path, [TASK], pupil_single_stage=changes)


def detect_pupil(engine, image, **fields):
    engine.set_scripts(TASK, EyeScript(**fields))
    return engine.run_generator(engine.detectors.pupil_detector.detect_pupil(image))


def test_refinement_model_is_unused_even_if_present(tmp_path):
    detector = ScriptedEngine(tmp_path, [TASK, REFINEMENT]).detectors.pupil_detector
    assert [model.name for model in detector.models] == [TASK]


def test_input_shape_and_thresholds_come_from_the_metadata(engine):
    detect_pupil(engine, BLANK)
    assert engine.list_crops(TASK) == [(159.5, 119.5, 2, 160, 120, 0)]
    assert engine.detectors.pupil_detector.state_thresholds.closing_logit == 9


def test_pupil_is_reported_from_one_inference_whatever_its_logits(engine):
    detection = detect_pupil(engine, BLANK, radius=3, pupil_logit=-9, eye_logit=-9)
    assert engine.requested_tasks == [TASK]
    assert detection.pupil.radius == pytest.approx(3)
    assert detection.pupil.confidence < 0.001


def test_edge_fit_corrects_the_network(engine):
    detection = detect_pupil(engine, draw_ellipse(), x=151.5, radius=21)
    assert detection.edge.ellipse == pytest.approx(tuple(PUPIL), abs=0.05)
    assert detection.size_valid


def test_pupil_centred_outside_the_frame_is_not_reported(engine):
    assert detect_pupil(engine, BLANK, y=241).pupil is None


def test_detection_near_a_prior_is_a_search_around_the_last_pupil(engine):
    engine.set_scripts(TASK, EyeScript())
    near, detector = PUPIL._replace(mean_radius=6.0), engine.detectors.pupil_detector
    detection = engine.run_generator(detector.detect_near_prior(BLANK, PUPIL, near, None))
    assert detection.is_from_search
    assert [crop[:3] for crop in engine.list_crops(TASK)] == [(PUPIL.x, PUPIL.y, 1)]
