"""The three near-eye schedules, with scripted networks and the real edge fit."""

import numpy as np
import pytest

from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse, occlude_rows
from tests.unit.scripted_engine import FORECAST, REFINEMENT, SEARCH, EyeScript, ScriptedEngine

IMAGE = draw_ellipse()
CLOSED_EYE = {"pupil_logit": -8, "openness": 0.0, "visible_fraction": 0.0}


@pytest.fixture
def engine(tmp_path):
    engine = ScriptedEngine(tmp_path)
    engine.set_eye()
    return engine


def process_frame(engine, track, image, at_s):
    return engine.run_generator(track.process_frame(image, at_s))


def list_requests(engine, image, frame_count, rate_hz=16):
    """The tasks that ran on each frame of a static video, by frame index, where any ran."""
    track, tasks_by_index = engine.create_track(), {}
    for index in range(frame_count):
        result = process_frame(engine, track, image, index / rate_hz)
        assert result.source == ("detected" if engine.requests else "predicted")
        if engine.requests:
            tasks_by_index[index] = engine.requested_tasks
    return tasks_by_index


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("adaptive", [SEARCH, REFINEMENT, FORECAST]),
        ("fixed", [SEARCH, REFINEMENT, FORECAST]),
        ("detect", [SEARCH, REFINEMENT]),
    ],
)
def test_models_of_each_mode(engine, mode, expected):
    assert [model.name for model in engine.create_track(mode=mode).list_models()] == expected


def test_static_pupil_runs_the_crop_each_second_and_the_search_every_third(engine):
    assert list_requests(engine, IMAGE, 65) == {
        0: [SEARCH],
        16: [REFINEMENT],
        32: [REFINEMENT],
        48: [SEARCH],
        64: [REFINEMENT],
    }


def test_invalid_size_shortens_the_detection_interval(engine):
    engine.set_eye(visible_fraction=0.75)
    assert list(list_requests(engine, IMAGE, 16)) == [0, 7, 14]


def test_pupil_with_no_edge_is_detected_on_every_frame_and_searched_twice_a_second(engine):
    tasks_by_index = list_requests(engine, BLANK, 17)
    assert list(tasks_by_index) == list(range(17))
    assert [index for index, tasks in tasks_by_index.items() if SEARCH in tasks] == [0, 8, 16]


def test_static_closed_eye_is_searched_at_intervals(engine):
    engine.set_eye(**CLOSED_EYE)
    assert list_requests(engine, BLANK, 16) == {0: [SEARCH], 7: [SEARCH], 14: [SEARCH]}


def test_static_half_closed_eye_is_searched_again_until_it_is_lost(engine):
    track = engine.create_track()
    process_frame(engine, track, IMAGE, 0)
    engine.set_eye(pupil_logit=-8, openness=0.3, visible_fraction=0.3)
    results = [process_frame(engine, track, BLANK, index / 16) for index in range(1, 6)]
    assert [result.source for result in results] == ["detected", "predicted"] * 2 + ["detected"]
    assert [result.state for result in results] == ["closed"] * 4 + ["lost"]


@pytest.mark.parametrize(("visible_fraction", "source"), [(1, "predicted"), (0.75, "detected")])
def test_size_drift_triggers_a_detection_only_if_the_size_is_invalid(
    engine, visible_fraction, source
):
    track = engine.create_track()
    engine.set_eye(visible_fraction=visible_fraction)
    images = [draw_ellipse(semi_major=radius) for radius in (20, 19.2, 18.4)]
    results = [process_frame(engine, track, image, i / 100) for i, image in enumerate(images)]
    assert [result.source for result in results] == ["detected", "predicted", source]


def test_reopening_triggers_a_search_at_once(engine):
    engine.set_eye(**CLOSED_EYE)
    track = engine.create_track()
    assert process_frame(engine, track, BLANK, 0).state == "closed"
    engine.set_eye()
    assert process_frame(engine, track, IMAGE, 0.01).state == "open"


@pytest.mark.parametrize(
    ("x", "radius"), [(152.5, 20), (150, 21), (185, 20)], ids=["step", "dilation", "saccade"]
)
def test_edge_fit_measures_a_change_without_a_network(engine, x, radius):
    track = engine.create_track()
    keyframe = process_frame(engine, track, IMAGE, 0)
    result = process_frame(engine, track, draw_ellipse(x, semi_major=radius), 0.01)
    assert (result.source, result.size_valid, engine.requests) == ("predicted", True, [])
    assert (result.pupil.x, result.pupil.radius) == pytest.approx((x, radius), abs=0.05)
    assert result.openness == keyframe.openness
    assert result.pupil.confidence == pytest.approx(keyframe.pupil.confidence)


@pytest.mark.parametrize(
    "image",
    [
        draw_ellipse(semi_major=17.5),
        draw_ellipse(intensity=90),
        occlude_rows(IMAGE, 80),
        BLANK,
    ],
    ids=["size step", "contrast step", "eyelid motion", "no edge"],
)
def test_change_that_the_edge_fit_cannot_verify_triggers_a_detection(engine, image):
    track = engine.create_track()
    process_frame(engine, track, IMAGE, 0)
    engine.set_eye(openness=0.6)
    result = process_frame(engine, track, image, 0.01)
    assert (result.source, result.openness) == ("detected", 0.6)


@pytest.mark.parametrize(
    ("step_px", "interval_s", "expected"), [(14, 0.01, [FORECAST]), (10, 0.01, []), (14, 0.03, [])]
)
def test_forecast_runs_only_for_a_fast_pupil_at_a_high_frame_rate(
    engine, step_px, interval_s, expected
):
    track = engine.create_track()
    for index in range(3):
        result = process_frame(
            engine, track, draw_ellipse(150 + index * step_px), index * interval_s
        )
    assert engine.requested_tasks == expected
    assert result.pupil.x == pytest.approx(150 + 2 * step_px, abs=0.05)


@pytest.mark.parametrize("mode", ["adaptive", "fixed", "detect"])
@pytest.mark.parametrize(("threshold", "state"), [(5.9, "closed"), (6.1, "lost")])
def test_state_thresholds_come_from_the_search_model(tmp_path, mode, threshold, state):
    changes = {"thresholds": {"closed_untracked_logit": threshold}}
    engine = ScriptedEngine(tmp_path, pupil_search=changes)
    engine.set_eye(**CLOSED_EYE, eye_logit=6)
    assert process_frame(engine, engine.create_track(mode=mode), BLANK, 0).state == state


def test_fixed_mode_extrapolates_with_the_last_size_openness_and_confidence(engine):
    track = engine.create_track(mode="fixed")
    for index, x in enumerate((150, 153)):
        engine.set_eye(x=x, openness=0.7)
        detected = process_frame(engine, track, draw_ellipse(x), index / 100)
    result = process_frame(engine, track, BLANK, 0.02)
    assert engine.requested_tasks == [FORECAST]
    assert (result.source, result.openness, result.size_valid) == ("predicted", 0.7, False)
    assert result.pupil.x == pytest.approx(156, abs=0.05)
    assert result.pupil.radius == detected.pupil.radius
    assert result.pupil.confidence == detected.pupil.confidence


def test_fixed_mode_does_not_predict_a_closed_eye(engine):
    track = engine.create_track(mode="fixed")
    engine.set_eye(openness=0.1)
    results = [process_frame(engine, track, BLANK, index / 100) for index in range(4)]
    assert all(result.pupil for result in results)
    assert {(result.source, result.state) for result in results} == {("detected", "closed")}


@pytest.mark.parametrize(
    ("image", "full_frame", "search_count"),
    [
        (np.hstack([IMAGE, IMAGE]), EyeScript(), 1),
        (np.hstack([IMAGE, IMAGE]), EyeScript(x=PUPIL.x + 320), 2),
        (np.hstack([IMAGE, IMAGE]), EyeScript(pupil_logit=-8), 2),
        (IMAGE, EyeScript(pupil_logit=-8), 1),
    ],
    ids=["same eye", "other eye", "missed", "missed with no smaller crop"],
)
def test_detect_mode_searches_again_around_the_last_pupil(engine, image, full_frame, search_count):
    track = engine.create_track(mode="detect")
    process_frame(engine, track, image, 0)
    engine.set_scripts(SEARCH, full_frame, EyeScript())
    result = process_frame(engine, track, image, 0.01)
    assert engine.requested_tasks == [SEARCH] * search_count
    assert result.pupil is None if image is IMAGE else abs(result.pupil.x - PUPIL.x) < 0.05


def test_roi_is_cropped_and_its_result_is_in_frame_coordinates(engine):
    engine.set_eye(x=PUPIL.x - 40, y=PUPIL.y - 20)
    pupil = process_frame(engine, engine.create_track(roi=(40, 20, 240, 168)), IMAGE, 0).pupil
    assert engine.list_crops(SEARCH)[0][:3] == (119.5, 83.5, 1.5)
    assert (pupil.x, pupil.y) == pytest.approx((PUPIL.x, PUPIL.y), abs=0.05)
