"""The stages that all pipelines share: validation, numbering, derived values and retries."""

import math

import pytest

from pupilserve.errors import UnavailableError
from tests.unit.ellipse_images import BLANK, draw_ellipse
from tests.unit.scripted_engine import EYE_STATE, REFINEMENT, ScriptedEngine, ScriptedFace

IMAGE = draw_ellipse()


@pytest.fixture
def engine(tmp_path):
    engine = ScriptedEngine(tmp_path)
    engine.set_eye()
    engine.set_faces(ScriptedFace())
    return engine


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ((IMAGE, math.nan), "timestamp_s must be a finite number"),
        ((IMAGE.astype(float), 0.01), "uint8 or uint16"),
        ((IMAGE[:100], 0.01), "the region 0,0,320,200 extends outside the 320x100 frame"),
        ((IMAGE, 0.01, (1, 2, 3)), "a target is (x, y)"),
        ((IMAGE, 0.01, (1, math.inf)), "target"),
    ],
)
def test_rejected_frame_takes_a_number_and_changes_no_other_state(engine, frame, message):
    track = engine.create_track(roi=(0, 0, 320, 200))
    frames = [(IMAGE, 0), frame, (IMAGE, 0.02)]
    results = [engine.run_generator(track.process_frame(*frame)) for frame in frames]
    assert [result.frame for result in results] == [0, 1, 2]
    assert [result.source for result in results] == ["detected", "rejected", "predicted"]
    assert message in results[1].error
    assert results[2].speed_px_s == pytest.approx(0, abs=1)


def test_speed_and_diameter_are_derived_from_the_pupil(engine):
    track = engine.create_track(mm_per_px=0.1)
    first = engine.run_generator(track.process_frame(IMAGE, 0))
    second = engine.run_generator(track.process_frame(draw_ellipse(153, 114), 0.1))
    assert (first.speed_px_s, second.speed_px_s) == (None, pytest.approx(50, abs=0.5))
    assert second.diameter_mm == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize(
    ("image", "at_s", "is_continuous"),
    [(IMAGE, 1.5, True), (IMAGE, 1.51, False), (IMAGE, 1, False), (IMAGE[:200], 1.01, False)],
    ids=["longest interval", "gap", "repeated timestamp", "new size"],
)
def test_discontinuity_triggers_a_detection_and_has_no_speed(engine, image, at_s, is_continuous):
    track = engine.create_track()
    engine.run_generator(track.process_frame(IMAGE, 1))
    result = engine.run_generator(track.process_frame(image, at_s))
    assert result.source == ("predicted" if is_continuous else "detected")
    assert (result.speed_px_s is not None) == is_continuous


@pytest.mark.parametrize("mode", ["adaptive", "fixed", "detect"])
@pytest.mark.parametrize(("face", "last_task"), [(False, REFINEMENT), (True, EYE_STATE)])
def test_failed_inference_changes_no_state(engine, mode, face, last_task):
    def raise_unavailable(sample):
        raise UnavailableError("no inference server")

    track = engine.create_track(mode=mode, face=face)
    engine.run_generator(track.process_frame(BLANK, 0))
    checkpoint = track.save_checkpoint()
    engine.set_scripts(last_task, raise_unavailable)
    with pytest.raises(UnavailableError):
        engine.run_generator(track.process_frame(BLANK, 0.4))
    assert track.save_checkpoint() == checkpoint
