import math

import numpy as np

from pupilserve import Result
from pupilserve.recordings.backfill import backfill_rows
from pupilserve.recordings.statistics import Row
from pupilserve.tracking.options import TrackingOptions
from tests.unit.gaze.support import (
    CLIP,
    FRAME_SIZE,
    SLIP_CLIP,
    compute_diameter_ratios,
    compute_errors_deg,
    get_clip_frames,
    track_clip,
)

OPTIONS = TrackingOptions(focal_px=283)


def create_results(clip, estimates):
    pairs = zip(get_clip_frames(clip), estimates, strict=True)
    return [
        Result(index, truth.at_s, "detected", pupil, size_valid=True, **estimate._asdict())
        for index, ((truth, pupil), (_, estimate)) in enumerate(pairs)
    ]


def create_results_without_centre(result_count):
    _, pupil = get_clip_frames(CLIP)[0]
    return [Result(index, index, "detected", pupil) for index in range(result_count)]


def run_backfill(results, options=OPTIONS):
    rows = (Row(0, result, FRAME_SIZE) for result in results)
    return [row.result for row in backfill_rows(rows, [options])]


def test_the_first_frames_and_those_after_a_slip_are_filled_in():
    calibration = track_clip(CLIP)[0].calibration
    _, estimates = track_clip(SLIP_CLIP, 283, calibration)
    options = TrackingOptions(focal_px=283, calibration=calibration)
    results = run_backfill(create_results(SLIP_CLIP, estimates), options)
    assert [result.frame for result in results] == list(range(200))
    assert math.inf in compute_errors_deg(estimates[:20])
    assert math.inf in compute_errors_deg(estimates, 6)
    pairs = list(zip(SLIP_CLIP.simulate_ground_truth(), results, strict=True))
    assert max(compute_errors_deg(pairs)) < 1.5
    assert abs(np.diff(compute_diameter_ratios(pairs))).max() < 0.02


def test_results_are_unchanged_if_the_centre_is_never_estimated():
    results = create_results_without_centre(1_200)  # enough to be spooled to disk
    assert run_backfill(results) == results


def test_an_eye_without_a_centre_changes_neither_the_order_nor_the_other_eye():
    first = create_results(SLIP_CLIP, track_clip(SLIP_CLIP)[1]) * 3
    second = create_results_without_centre(len(first))
    pairs = zip(first, second, strict=True)
    rows = [Row(index, result, FRAME_SIZE) for pair in pairs for index, result in enumerate(pair)]
    filled = list(backfill_rows(rows, [OPTIONS, OPTIONS]))
    assert [row.eye_index for row in filled] == [0, 1] * len(first)
    assert [row.result for row in filled[::2]] == run_backfill(first) != first
    assert [row.result for row in filled[1::2]] == second


def test_rows_are_not_delayed_once_the_centre_is_known():
    results = create_results(CLIP, track_clip(CLIP)[1])
    inputs = iter([Row(0, result, FRAME_SIZE) for result in results])
    outputs = backfill_rows(inputs, [OPTIONS])
    assert [next(outputs).result.frame for _ in range(200)] == list(range(200))
    assert next(inputs).result.frame == 200
