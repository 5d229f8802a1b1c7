"""The Pupil Labs and BIDS exports."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.style import Style
from tests.support import write_video
from tests.videos import get_column, read_bids_file, read_table, validate_bids

CLIP = Clip(
    1, 50, saccade_px=(20, 40), closures_s=((0.5, 0.3),), style=Style(slant_x=0.5, slant_y=0.3)
)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("exports") / "eye.mp4",
        (frame[:2] for frame in CLIP.render_frames()),
    )


def test_pupil_labs_columns_follow_its_conventions(run_track, video):
    run_track(video, "--eye=left", "--pupil-labs=pupil_positions.csv")
    rows = read_table("pupil_positions.csv")
    assert (rows[0].pop("method"), rows[32]["confidence"], rows[32]["diameter"]) == (
        "2d c++",
        "0.0",
        "",
    )
    row, (_, _, truth) = (
        {name: float(cell) for name, cell in rows[0].items()},
        next(CLIP.render_frames()),
    )
    # Pupil Labs uses OpenCV's ellipse fit, so that fit to the true outline is the reference.
    axes, angle_deg = (
        (round(truth.semi_major * 100), round(truth.semi_minor * 100)),
        round(truth.angle_deg),
    )
    outline = cv2.ellipse2Poly(
        (round(truth.x * 100), round(truth.y * 100)), axes, angle_deg, 0, 360, 5
    )
    (x, y), (a, b), angle_deg = cv2.fitEllipse(np.float32(outline) / 100)
    assert (row["ellipse_center_x"], row["ellipse_center_y"]) == pytest.approx((x, y), abs=0.3)
    assert (row["ellipse_axis_a"], row["ellipse_axis_b"], row["diameter"]) == pytest.approx(
        (a, b, b), abs=0.6
    )
    assert row["ellipse_angle"] == pytest.approx(angle_deg, abs=4)
    assert row["eye_id"] == 1
    last = {name: float(rows[-1][name]) for name in ("norm_pos_x", "norm_pos_y", "pupil_timestamp")}
    *_, (_, at_s, truth) = CLIP.render_frames()
    assert list(last.values()) == pytest.approx([truth.x / 320, 1 - truth.y / 240, at_s], abs=0.002)


def test_pupil_labs_confidence_thresholds_select_the_valid_sizes(run_track, video):
    run_track(video, "--eye=left", "--pupil-labs=p.csv", "-o", "t.csv", "--mode=fixed")
    confidences = get_column(read_table("p.csv"), "confidence")
    is_valid = np.array([row["size_valid"] == "True" for row in read_table("t.csv")])
    assert 0 < is_valid.mean() < 0.5
    assert list(confidences >= 0.6) == list(confidences >= 0.98) == list(is_valid)


def test_bids_passes_the_official_validator(run_track, video, tmp_path):
    Path("dataset_description.json").write_text('{"Name": "eyes", "BIDSVersion": "1.11.0"}')
    prefix = "sub-01/beh/sub-01_task-look"
    run_track(video, "--bids", prefix, "--eye=left")
    run_track(video, "--bids", prefix, "--eye=right", "--mm-per-px=0.1")
    samples, sidecar = read_bids_file(f"{prefix}_recording-eye2_physio")
    first = [float(cell) for cell in samples[0].values()]
    assert first[:4] == pytest.approx([0, 159.5, 119.5, 3.8], abs=0.2)
    assert list(samples[32].values())[1:5] == [""] * 4
    events, _ = read_bids_file(f"{prefix}_recording-eye1_physioevents")
    assert [event["trial_type"] for event in events] == ["blink"]
    assert (sidecar["SamplingFrequency"], sidecar["pupil_size"]["Units"]) == (50, "mm")
    assert sidecar["TaskName"] == "look"

    del sidecar["RecordedEye"]
    Path(f"{prefix}_recording-eye2_physio.json").write_text(json.dumps(sidecar))
    # This one deliberate error proves that the validator reads these files.
    assert [error["subCode"] for error in validate_bids(tmp_path)] == ["RecordedEye"]


def test_an_export_requires_the_eye_flag(run_track, video):
    assert "--eye" in run_track(video, "--bids=sub-01_task-x", status=1).stderr
