import math
from dataclasses import replace

import numpy as np
import pytest

from pupilserve import Gaze, Result
from pupilserve.gaze.backfill import backfill_result
from tests.unit.gaze.support import (
    CLIP,
    FRAME_SIZE,
    SLIP_CLIP,
    compute_diameter_ratios,
    compute_errors_deg,
    get_clip_frames,
    track_clip,
)


@pytest.fixture(scope="module")
def calibration():
    return track_clip(CLIP)[0].calibration


@pytest.fixture(scope="module")
def results(calibration):
    frames, (_, estimates) = get_clip_frames(SLIP_CLIP), track_clip(SLIP_CLIP, 283, calibration)
    return [
        Result(index, truth.at_s, "detected", pupil, size_valid=True, **estimate._asdict())
        for index, ((truth, pupil), (_, estimate)) in enumerate(zip(frames, estimates, strict=True))
    ]


@pytest.fixture(scope="module")
def backfill(results, calibration):
    """Backfills a result from the next one with an axis, after applying `changes` to that one."""

    def apply_backfill(result, **changes):
        reference = next(later for later in results[result.frame :] if later.optical_axis)
        return backfill_result(
            result, FRAME_SIZE, replace(reference, **changes), 283.0, calibration
        )

    return apply_backfill


def test_fills_frames_at_start_and_after_slip(results, backfill):
    truths = SLIP_CLIP.simulate_ground_truth()
    online = list(zip(truths, results, strict=True))
    assert math.inf in compute_errors_deg(online[:20]) and math.inf in compute_errors_deg(online, 6)
    backfilled = list(zip(truths, map(backfill, results), strict=True))
    assert max(compute_errors_deg(backfilled)) < 1.5
    assert abs(np.diff(compute_diameter_ratios(backfilled))).max() < 0.02


def test_result_is_unchanged_if_it_has_axis_or_no_pupil(results, backfill):
    for result in (results[-1], replace(results[0], pupil=None)):
        assert backfill(result) is result


def test_result_is_unchanged_if_reference_has_no_centre(results, backfill):
    assert backfill(results[0], eye_centre_mm=None) is results[0]


def test_outlier_has_no_diameter_and_has_axis_only_if_size_is_invalid(results, backfill):
    pupil = results[0].pupil
    outlier = replace(results[0], pupil=replace(pupil, semi_minor=0.6 * pupil.semi_minor))
    assert backfill(outlier) is outlier
    result = backfill(replace(outlier, size_valid=False))
    assert result.optical_axis and result.diameter_mm is None


def test_existing_diameter_and_gaze_are_preserved(results, backfill):
    result = backfill(replace(results[0], diameter_mm=7.0, gaze=Gaze(1, 2)))
    assert result.optical_axis and (result.diameter_mm, result.gaze) == (7.0, Gaze(1, 2))


def test_invalidated_calibration_yields_no_gaze(results, backfill):
    result = backfill(results[0], gaze=None)
    assert result.optical_axis and result.gaze is None
