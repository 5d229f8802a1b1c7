"""The near-eye tracker on rendered clips."""

import math
from itertools import pairwise

import numpy as np
import pytest

from pupilserve import Tracker, detect
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from tests.accuracy.tracks import (
    ENGINE,
    MODES,
    create_frames,
    create_track,
    format_sources,
    process_frame,
    trace_inference,
)
from tests.support import compute_distance_px


def track_clip(clip, **options):
    """The results, and the labels of the same frames."""
    tracker = Tracker(**options)
    pairs = [(tracker.update(image, at_s), label) for image, at_s, label in clip.render_frames()]
    return zip(*pairs, strict=True)


def compute_errors_px(results, labels):
    return np.array(
        [
            compute_distance_px(result.pupil, label) if result.pupil else math.inf
            for result, label in zip(results, labels, strict=True)
        ]
    )


@pytest.mark.parametrize(("rate_hz", "duration_s"), [(30, 10), (120, 4), (250, 3)])
def test_saccades_are_tracked_from_their_first_frame(rate_hz, duration_s):
    results, labels = track_clip(Clip(duration_s, rate_hz, saccade_px=(10, 100), seed=rate_hz))
    assert max(compute_distance_px(*pair) for pair in pairwise(labels)) > 5
    errors_px = compute_errors_px(results, labels)
    assert np.mean(errors_px < 2) >= 0.99
    assert np.median(errors_px) < 0.15
    assert format_sources(results).count("p") > 0.4 * len(results)


def test_smooth_pursuit_is_measured_on_predicted_frames():
    results, labels = track_clip(Clip(1, 120, pursuit_px_s=90))
    is_predicted = [result.source == "predicted" for result in results]
    assert np.median(compute_errors_px(results, labels)[is_predicted]) < 0.1


def test_step_in_exposure_is_not_a_blink():
    tracker = Tracker()
    for index, (image, at_s, label) in enumerate(Clip(1).render_frames()):
        gain = (1.0, 0.3, 1.5)[index // 20]
        result = tracker.update((image * gain).clip(0, 255).astype(np.uint8), at_s)
        assert (result.state, result.closure) == ("open", None)
        assert compute_distance_px(result.pupil, label) < 0.5


@pytest.mark.parametrize(
    ("options", "cycle"),
    [({}, "ddppp"), ({"predictions": 5}, "ddppppp"), ({"predictions": 0}, "d")],
)
def test_fixed_mode_follows_the_schedule_of_the_paper(options, cycle):
    results, labels = track_clip(Clip(0.5, 120, pursuit_px_s=100), mode="fixed", **options)
    assert format_sources(results) == (cycle * 60)[:60]
    assert np.median(compute_errors_px(results, labels)) < 0.8


def test_fixed_mode_predicts_without_reading_the_frame(eye):
    image, _ = eye
    results = list(Tracker("fixed").track([(image, 0), (image, 0.01), (image * 0, 0.02)]))
    assert format_sources(results) == "ddp"
    assert all(result.pupil for result in results)


def test_detect_mode_equals_detect_on_each_frame(frames):
    results = list(Tracker("detect").track(frames[:50]))
    assert format_sources(results) == "d" * 50
    assert [result.pupil for result in results] == [detect(image) for image, _ in frames[:50]]


def test_static_eye_with_sensor_noise_has_low_jitter():
    results, _ = track_clip(Clip(1, style=Style(noise_sigma=0.02)), mode="detect")
    steps_px = np.diff([(result.pupil.x, result.pupil.y) for result in results], axis=0)
    assert np.sqrt((steps_px**2).sum(1).mean()) < 0.1


@pytest.mark.parametrize(
    ("next_s", "height_px"), [(0.02, 240), (0.0, 240), (9.0, 240), (0.03, 232)]
)
def test_discontinuity_in_time_or_size_resets_the_motion_state(eye, next_s, height_px):
    image, label = eye
    later_frames = [(image[:height_px], next_s + index / 100) for index in range(3)]
    results = list(Tracker().track([(image, 0), (image, 0.01), (image, 0.02), *later_frames]))
    assert format_sources(results) == "dppdpp"
    assert all(compute_distance_px(result.pupil, label) < 0.3 for result in results)
    assert results[3].speed_px_s is None


def test_unix_timestamps_are_supported(frames):
    results = list(Tracker().track((image, 1.8e9 + at_s) for image, at_s in frames))
    assert [result.timestamp_s for result in results] == [1.8e9 + at_s for _, at_s in frames]
    assert format_sources(results).count("p") > 50


def test_speed_and_diameter_match_the_labels():
    results, labels = track_clip(Clip(1, pursuit_px_s=120), mm_per_px=0.1)
    for result, (previous, label) in zip(results[1:], pairwise(labels), strict=True):
        assert result.speed_px_s == pytest.approx(60 * compute_distance_px(previous, label), abs=24)
        assert result.diameter_mm == pytest.approx(0.2 * label.semi_major, rel=0.02)
    unscaled_results, _ = track_clip(Clip(0.1))
    assert unscaled_results[-1].diameter_mm is None


def test_source_is_detected_exactly_if_a_pupil_network_ran(frames):
    results, model_names = trace_inference(frames)
    expected = "".join("d" if set(names) - {"lstm"} else "p" for names in model_names)
    assert format_sources(results) == expected
    assert set(expected) == {"d", "p"}


@pytest.mark.parametrize("rate_hz", [30, 240])
def test_detection_interval_is_independent_of_the_frame_rate(eye, rate_hz):
    results = Tracker().track(create_frames((eye[0], int(4.5 * rate_hz)), rate_hz=rate_hz))
    assert format_sources(results).count("d") == 5


def test_lstm_forecast_avoids_detections_of_a_fast_pupil():
    def run_with_constant_forecast(name, batch):
        return batch[:, -1:, :2].repeat(3, 1) if name == "lstm" else ENGINE.run_model(name, batch)

    image, label = Eye(Style(iris_radius_px=16)).render_frame(Pose())
    shifts_px = [-60, -55, -46, -32, -14, 6, 26, 46]
    frames = [(np.roll(image, dx, 1), index / 120) for index, dx in enumerate(shifts_px)]
    results, _ = trace_inference(frames)
    baseline_results, _ = trace_inference(frames, run_with_constant_forecast)
    assert [result.pupil.x - label.x for result in results] == pytest.approx(shifts_px, abs=0.3)
    assert format_sources(results).count("p") > format_sources(baseline_results).count("p")


@pytest.mark.parametrize("iris_radius_px", [12, 50])
def test_closed_eye_needs_few_detections_and_reopens_without_delay(iris_radius_px):
    eye = Eye(
        Style(
            iris_radius_px=iris_radius_px,
            skin_intensity=0.3,
            sclera_intensity=0.33,
            iris_intensity=0.22,
        )
    )
    images = [eye.render_frame(Pose(lid_opening=lid))[0] for lid in [0] * 14 + [1]]
    results, model_names = trace_inference((image, i / 50) for i, image in enumerate(images))
    assert sum(map(bool, model_names[:-1])) <= 3
    assert [result.state for result in results] == ["closed"] * 14 + ["open"]


@pytest.mark.parametrize(("pupil_ratio", "lowest_lid"), [(0.25, 0.7), (0.4, 0.7), (0.55, 0.8)])
def test_openness_is_updated_when_a_lid_moves_without_occluding_the_pupil(pupil_ratio, lowest_lid):
    eye, tracker, results = Eye(Style(upper_lid=1.0, lower_lid=1.0)), Tracker(), []
    for index, lid in enumerate([1, 1, 0.9, 0.9, 0.8, 0.8, lowest_lid, 0.9, 1]):
        image, label = eye.render_frame(Pose(pupil_radius=pupil_ratio, lid_opening=lid))
        results.append(tracker.update(image, index / 120))
        assert label.visible_fraction > 0.98
        # The crop of a small pupil excludes the lids until they are near, which biases it upwards.
        assert results[-1].openness == pytest.approx(label.openness, abs=0.18)
    assert format_sources(results) == ("dpdpdpddd" if lowest_lid < 0.8 else "dpdpdppdd")
    openness = [result.openness for result in results]
    assert openness[1:6:2] == openness[0:5:2]  # a predicted frame repeats the last detection's
    assert openness[6] < min(openness[0], openness[-1]) - 0.05


def test_roi_results_are_in_frame_coordinates(eye):
    image, label = eye
    assert compute_distance_px(Tracker(roi=(40, 20, 260, 200)).update(image, 0).pupil, label) < 0.1
    assert (
        "extends outside the 320x240 frame"
        in Tracker(roi=(100, 0, 260, 200)).update(image, 0).error
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("concatenate", [np.hstack, np.vstack])
def test_binocular_frames_are_tracked_on_one_eye(mode, concatenate):
    """The first eye is tracked, although the second is later the more open one."""
    style = Style(width_px=240, height_px=240, iris_radius_px=38)
    closed, narrow, opened = (
        Eye(style).render_frame(Pose(lid_opening=lid))[0] for lid in (0, 0.6, 1)
    )
    pairs = [(opened, closed), (narrow, opened), (closed, opened), (narrow, opened)]
    frames = create_frames(*((concatenate(pair), 20) for pair in pairs), rate_hz=10)
    results = list(Tracker(mode).track(frames))
    assert max(max(result.pupil.x, result.pupil.y) for result in results if result.pupil) < 240
    assert [result.state for result in results[5::20]] == ["open", "open", "closed", "open"]


@pytest.mark.parametrize("options", [{}, {"mode": "fixed"}, {"mode": "detect"}, {"focal_px": 400}])
def test_track_restored_at_every_frame_gives_identical_results(frames, options):
    options, checkpoint = options | {"perclos_window_s": 1}, None
    for frame, expected in zip(frames, Tracker(**options).track(frames), strict=True):
        track = create_track(checkpoint, **options)
        assert process_frame(track, *frame) == expected
        checkpoint = track.save_checkpoint()
    assert len(checkpoint) < 20_000
