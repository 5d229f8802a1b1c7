"""The eye model, target collection and the mapper together, on sequences of ellipses."""

import math
from dataclasses import astuple, replace
from itertools import product

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from pupilserve import Calibration, Pupil
from pupilserve.errors import InvalidInputError
from pupilserve.gaze.tracker import GazeTracker
from pupilserve.synthetic.gaze_clip import NINE_TARGETS, SCREEN_DISTANCE_PX
from tests.unit.gaze.support import (
    AVERAGE_EYE_CLIP,
    CLIP,
    FRAME_SIZE,
    compute_diameter_ratios,
    compute_errors_deg,
    create_gaze_frames,
    get_clip_frames,
    project_pupils,
    track_clip,
    track_frames,
)

SLIP_CLIP = replace(CLIP, viewing_duration_s=12, slip_start_s=16)
RING = tuple((960 + 700 * math.cos(step), 540 + 450 * math.sin(step)) for step in range(12))
TWO_ROWS = tuple(product((160.0, 560.0, 960.0, 1360.0, 1760.0), (60.0, 1020.0)))
ADAPTER = TypeAdapter(GazeTracker)


@pytest.fixture
def tracker():
    return GazeTracker.from_options(283, None)


def delay_frames(frames, delay_s):
    return [(truth._replace(at_s=truth.at_s + delay_s), pupil) for truth, pupil in frames]


def convert_to_degrees(x, y):
    dx, dy = x - 960, y - 540
    azimuth = math.atan2(dx, SCREEN_DISTANCE_PX)
    elevation = -math.atan2(dy, math.hypot(dx, SCREEN_DISTANCE_PX))
    return math.degrees(azimuth), math.degrees(elevation)


def test_average_eye_yields_true_axis_centre_and_diameter(tracker):
    clip = AVERAGE_EYE_CLIP
    estimates = track_frames(tracker, project_pupils(clip, clip.simulate_ground_truth()))[-40:]
    for truth, estimate in estimates:
        expected = clip.create_projection(truth)
        assert math.degrees(math.dist(estimate.optical_axis, expected.optical_axis)) < 0.5
        assert math.dist(estimate.eye_centre_mm, expected.centre_mm) < 0.4
    assert compute_diameter_ratios(estimates) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("gaze", [(960, 540), (160, 60)])
def test_single_gaze_direction_yields_no_estimate(tracker, gaze):
    estimates = track_frames(tracker, create_gaze_frames([gaze] * 200))
    assert not any(any(estimate) for _, estimate in estimates)


@pytest.mark.parametrize(
    ("changes", "max_error_deg"),
    [
        ({}, 0.25),
        ({"slip_mm": (-3, 2, -1.5)}, 0.3),
        ({"slip_mm": (0, 0, 2)}, 0.3),
        ({"slip_mm": (0.3, 0, 0)}, 0.3),
        ({"slip_start_s": 13, "slip_duration_s": 5}, 0.3),
        ({"is_irregular": True}, 0.8),
    ],
)
def test_gaze_recovers_after_slip(changes, max_error_deg):
    _, estimates = track_clip(replace(SLIP_CLIP, **changes))
    assert np.median(compute_errors_deg(estimates, 21)) < max_error_deg


def test_slip_yields_no_gaze_instead_of_wrong_gaze():
    errors_deg = np.array(
        compute_errors_deg(track_clip(SLIP_CLIP)[1], 16 + SLIP_CLIP.slip_duration_s)
    )
    assert 0 < np.isinf(errors_deg).sum() <= 1.5 * CLIP.rate_hz
    assert errors_deg[np.isfinite(errors_deg)].max() < 2


def test_gaze_recovers_from_slip_during_fixation():
    tracker, _ = track_clip(CLIP)
    frames = create_gaze_frames([(500, 300)] * 60, start_s=20, slip_mm=(1, -1.7, 0))
    assert max(compute_errors_deg(track_frames(tracker, frames), 22)) < 1


@pytest.mark.parametrize("is_irregular", [False, True])
def test_diameter_is_continuous_across_centre_updates(is_irregular):
    clip = replace(
        SLIP_CLIP, slip_mm=(1, -1.7, 0), slip_duration_s=0.01, targets=(), viewing_duration_s=22
    )
    _, estimates = track_clip(replace(clip, is_irregular=is_irregular))
    assert len({estimate.eye_centre_mm for _, estimate in estimates}) > 20
    assert abs(np.diff(compute_diameter_ratios(estimates))).max() < 0.02


def test_centre_is_constant_through_long_fixation_and_outliers():
    tracker, estimates = track_clip(CLIP)
    centre, rng = estimates[-1][1].eye_centre_mm, np.random.default_rng(0)
    fixation = create_gaze_frames([(400, 800)] * 20) * 60
    for index, (_, pupil) in enumerate(fixation + get_clip_frames(CLIP)[-120:] * 2):
        is_outlier = rng.random() < 0.15 or 100 <= index % 200 < 110
        if is_outlier:  # an eyelid occludes part of the pupil
            semi_minor = pupil.semi_minor * rng.uniform(0.5, 0.8)
            pupil = replace(pupil, y=pupil.y + 3, semi_minor=semi_minor)
        pupil = None if index % 90 < 5 else pupil
        estimate = tracker.add_frame(pupil, True, 20 + index / 20, FRAME_SIZE)
        assert estimate.eye_centre_mm in (centre, None)
        assert not (is_outlier and estimate.diameter_mm)
    assert max(compute_errors_deg(track_frames(tracker, fixation[:5]))) < 0.2


@pytest.mark.parametrize(
    "clock",
    [lambda at_s: 5.0, lambda at_s: -at_s, lambda at_s: at_s + 1e9 * (at_s > 7)],
    ids=["constant", "decreasing", "discontinuous"],
)
def test_calibrates_with_irregular_timestamps(tracker, clock):
    estimates = [
        (truth, tracker.add_frame(pupil, True, clock(truth.at_s), FRAME_SIZE, truth.target))
        for truth, pupil in get_clip_frames(CLIP)
    ]
    assert np.median(compute_errors_deg(estimates, 14)) < 0.15


def test_calibrates_with_five_targets():
    targets = (NINE_TARGETS[0], *NINE_TARGETS[4:6], *NINE_TARGETS[7:])
    tracker, estimates = track_clip(replace(CLIP, targets=targets))
    assert tracker.calibration.targets == 5
    assert np.median(compute_errors_deg(estimates, 8)) < 0.24


@pytest.mark.parametrize(
    ("convert", "units_per_degree"),
    [(convert_to_degrees, 1), (lambda x, y: (5 - y / 1e4, x / 1e4), 0.0043)],
)
def test_calibrates_in_any_target_units(tracker, convert, units_per_degree):
    frames = [
        (truth._replace(target=truth.target and convert(*truth.target)), pupil)
        for truth, pupil in get_clip_frames(CLIP)
    ]
    errors = [
        math.dist(astuple(estimate.gaze), convert(*truth.gaze))
        for truth, estimate in track_frames(tracker, frames)[-100:]
    ]
    assert np.median(errors) < 0.15 * units_per_degree


@pytest.mark.parametrize("missed", [(0,), (4,), (2, 7)])
def test_missed_targets_are_rejected(missed):
    tracker, estimates = track_clip(
        replace(CLIP, missed_target_indices=missed, viewing_duration_s=3)
    )
    assert tracker.calibration.missed == tuple(NINE_TARGETS[index] for index in missed)
    assert np.median(compute_errors_deg(estimates, 13.6)) < 0.24


def test_calibrates_with_long_saccade_latency():
    _, estimates = track_clip(replace(CLIP, saccade_latency_s=0.9, viewing_duration_s=3))
    assert np.median(compute_errors_deg(estimates, 13.6)) < 0.15


@pytest.mark.parametrize("lag_s", [0, 0.2])
def test_calibrates_with_moving_target_in_bounded_state(tracker, lag_s):
    def compute_path(times_s):
        return [(960 + 800 * math.sin(0.7 * t), 540 + 480 * math.sin(1.1 * t)) for t in times_s]

    times_s = np.arange(500) / 20
    track_frames(tracker, create_gaze_frames(compute_path(times_s - lag_s), compute_path(times_s)))
    assert len(ADAPTER.dump_json(tracker)) < 18_000
    estimates = track_frames(tracker, delay_frames(get_clip_frames(CLIP)[-100:], 12))
    assert np.median(compute_errors_deg(estimates)) < 0.24


@pytest.mark.parametrize("targets", [RING, TWO_ROWS])
@pytest.mark.parametrize(("focal_px", "max_error_deg"), [(283, 0.24), (None, 2)])
def test_gaze_interpolates_between_peripheral_targets(targets, focal_px, max_error_deg):
    clip = replace(CLIP, targets=targets, target_duration_s=0.7, viewing_duration_s=4)
    assert np.median(compute_errors_deg(track_clip(clip, focal_px)[1], 8.5)) < max_error_deg


def test_calibrates_with_large_grid():
    grid = tuple(product(np.linspace(160, 1760, 10).tolist(), np.linspace(60, 1020, 7).tolist()))
    clip = replace(
        CLIP, targets=grid, target_duration_s=0.5, saccade_latency_s=0.2, viewing_duration_s=2
    )
    assert np.median(compute_errors_deg(track_clip(clip)[1], 35.1)) < 0.15


def test_calibrates_with_slip_between_targets():
    _, estimates = track_clip(replace(CLIP, slip_start_s=7.6))
    assert np.median(compute_errors_deg(estimates, 14)) < 0.4


@pytest.mark.parametrize("focal_px", [283, None])
@pytest.mark.parametrize(
    ("changes", "prefix"),
    [
        ({"targets": NINE_TARGETS[3:7]}, "too few targets"),
        (
            {"targets": tuple((160 + 300.0 * step, 200 + 90.0 * step) for step in range(6))},
            "the targets lie in a line",
        ),
        ({"saccade_latency_s": 1.6}, "the fit is bad"),
        ({"saccade_latency_s": 99}, "the eye hardly moved"),
    ],
)
def test_invalid_calibration_yields_error_and_no_gaze(focal_px, changes, prefix):
    tracker, estimates = track_clip(replace(CLIP, viewing_duration_s=0.5, **changes), focal_px)
    *_, last_error = filter(None, (estimate.calibration_problem for _, estimate in estimates))
    assert last_error.startswith(prefix)
    assert tracker.calibration_problem.startswith(prefix)
    assert not (tracker.calibration or estimates[-1][1].gaze)


def test_calibration_is_deferred_until_centre_is_known(tracker):
    """The size is invalid during the targets, so only free viewing updates the eye model."""
    for truth, pupil in get_clip_frames(CLIP):
        tracker.add_frame(pupil, truth.at_s > 14, truth.at_s, FRAME_SIZE, truth.target)
        if truth.at_s == 14:
            error = tracker.calibration_problem
    assert error.startswith("the eye's centre is not known yet")
    assert tracker.calibration.targets == 9


def test_polynomial_mapping_fails_after_slip_until_recalibrated():
    tracker, estimates = track_clip(SLIP_CLIP, None)
    assert np.median(compute_errors_deg(estimates[:320], 14)) < 0.7
    assert np.median(compute_errors_deg(estimates, 17)) > 5
    new_targets = tuple((x * 0.8 + 200, y * 0.8 + 100) for x, y in NINE_TARGETS)
    frames = get_clip_frames(replace(CLIP, targets=new_targets, slip_start_s=-1))
    estimates = track_frames(tracker, delay_frames(frames, 30))
    assert np.median(compute_errors_deg(estimates, 44)) < 0.8


def test_reported_error_is_leave_one_out(tracker):
    """One target is displaced by 30 px, which a fit without that target cannot predict."""
    frames = [
        (truth._replace(target=(990.0, 540.0)) if truth.target == NINE_TARGETS[0] else truth, pupil)
        for truth, pupil in get_clip_frames(CLIP)
    ]
    track_frames(tracker, frames)
    assert track_clip(CLIP)[0].calibration.error < 5
    assert 9 < tracker.calibration.error < 20


def test_reading_calibration_and_restoring_checkpoint_do_not_change_results(tracker):
    frames, (_, estimates) = get_clip_frames(SLIP_CLIP), track_clip(SLIP_CLIP)
    for (truth, pupil), (_, expected) in zip(frames, estimates, strict=True):
        assert tracker.add_frame(pupil, True, truth.at_s, FRAME_SIZE, truth.target) == expected
        if truth.target == NINE_TARGETS[-1] and truth.at_s > 13:
            assert tracker.calibration.targets == 9
        tracker = ADAPTER.validate_json(ADAPTER.dump_json(tracker))


@pytest.mark.parametrize(
    ("original", "replacement", "location"),
    [
        ('"searching"', '"unknown"', "model.state"),
        ('"focal_px":283.0', '"focal_px":0', "model.camera.focal_px"),
        ('"reference_count":0', '"reference_count":21', "model.observations.reference_count"),
        ('"rows":""', '"rows":"AAAAAAAAAAA="', "model.observations.rows"),
        ('"outlier_duration_s":0.0', '"outlier_duration_s":-1', "slip_detector.outlier_duration_s"),
        ('"fixations":""', '"fixations":[]', "collector.fixations"),
    ],
)
def test_out_of_range_state_is_rejected(tracker, original, replacement, location):
    with pytest.raises(ValidationError, match=location):
        ADAPTER.validate_json(ADAPTER.dump_json(tracker).decode().replace(original, replacement))


def test_saved_calibration_is_valid_after_headset_is_remounted(tmp_path):
    track_clip(CLIP)[0].calibration.save(tmp_path / "saved.json")
    remounted = replace(CLIP, targets=(), slip_start_s=-1, slip_mm=(-2, 1, 2.5), seed=1)
    _, estimates = track_clip(remounted, None, Calibration.load(tmp_path / "saved.json"))
    assert not estimates[0][1].gaze
    assert np.median(compute_errors_deg(estimates, 3)) < 0.4


def test_calibration_for_another_camera_is_rejected():
    calibration = track_clip(CLIP)[0].calibration
    with pytest.raises(InvalidInputError, match="192x192, and this one is 400x400"):
        GazeTracker.from_options(None, calibration).validate_frame((400, 400))
    with pytest.raises(InvalidInputError, match="283 px, not 140"):
        GazeTracker.from_options(140, calibration).validate_frame(FRAME_SIZE)


def test_random_ellipses_yield_no_estimate(tracker):
    rng = np.random.default_rng(0)
    for index in range(300):
        x, y, minor, angle_deg = rng.uniform((0, 0, 8, 0), (192, 192, 20, 180)).tolist()
        pupil = Pupil(x, y, 20, 20, minor, angle_deg, 1)
        estimate = tracker.add_frame(pupil, True, index / 10, FRAME_SIZE, NINE_TARGETS[index // 34])
        assert not (estimate.optical_axis or estimate.gaze)
