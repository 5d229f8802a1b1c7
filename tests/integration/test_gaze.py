"""Gaze and diameter from rendered frames with a slip, through the client and the command."""

import csv

import numpy as np
import pytest

from pupilserve import Calibration
from pupilserve.synthetic.gaze_clip import GazeClip, compute_gaze_error_deg
from tests.support import parse_csv_rows, run_command, write_video

CLIP = GazeClip(
    target_duration_s=1.2, viewing_duration_s=12, slip_start_s=15, closures_s=((12, 0.3),)
)


@pytest.fixture(scope="module")
def gaze_frames():
    return list(CLIP.render_frames())


def assert_accuracy(gazes, diameters_mm):
    truths = CLIP.simulate_ground_truth()
    for start_s, end_s, max_error_deg in ((CLIP.calibration_duration_s, 15, 0.24), (20, 99, 0.5)):
        rows = [
            (compute_gaze_error_deg(gaze, truth.gaze), diameter_mm / truth.diameter_mm)
            for truth, gaze, diameter_mm in zip(truths, gazes, diameters_mm, strict=True)
            if start_s <= truth.at_s < end_s and truth.pose.lid_opening == 1
        ]
        errors_deg, diameter_ratios = np.transpose(rows)
        assert np.median(errors_deg) < max_error_deg
        assert abs(diameter_ratios.mean() - 1) < 0.04
        assert diameter_ratios.std() < 0.006


def test_client_calibrates_and_recovers_from_slip(client, gaze_frames):
    results = list(client.track(gaze_frames, focal_px=283))
    gazes = [result.gaze and (result.gaze.x, result.gaze.y) for result in results]
    assert_accuracy(gazes, [result.diameter_mm for result in results])
    assert results[0].diameter_mm is None


def test_command_calibrates_backfills_and_recovers_from_slip(gaze_frames, tmp_path):
    video = write_video(tmp_path / "eye.mp4", [frame[:2] for frame in gaze_frames])
    with (tmp_path / "targets.csv").open("w") as file:
        writer = csv.DictWriter(file, ["start_s", "end_s", "x", "y"])
        writer.writeheader()
        writer.writerows(CLIP.get_target_rows())
    options = ["--focal-px=283", "--targets=targets.csv", "--save-calibration=saved.json"]
    rows = parse_csv_rows(run_command("track", video, *options, cwd=tmp_path).stdout)
    diameters_mm = [float(row["diameter_mm"] or "nan") for row in rows]
    gazes = [row["gaze_x"] and (float(row["gaze_x"]), float(row["gaze_y"])) for row in rows]
    assert_accuracy(gazes, diameters_mm)
    assert diameters_mm[0] == pytest.approx(CLIP.diameter_mm, rel=0.05)
    assert Calibration.load(tmp_path / "saved.json").targets == 9
