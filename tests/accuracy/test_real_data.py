"""Limits on the errors on real data. Each has a margin of several images to the figure in docs/."""

import json
from statistics import median

import pytest

import pupilserve
from pupilserve.datasets.csv_dataset import read_dataset
from pupilserve.evaluation.run import evaluate_models
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY
from pupilserve.vision.images import read_image
from tests.support import parse_csv_rows, run_command


def evaluate_dataset(directory):
    lines = run_command("evaluate", directory, "--json").stdout.splitlines()
    return list(map(json.loads, lines))


def track_video(path, *flags):
    return parse_csv_rows(run_command("track", path, *flags).stdout)


def test_low_quality_video_has_a_stable_size_and_averted_gaze_is_no_closure(data):
    rows = track_video(data / "video/vr_headset_1.mp4")
    diameters_px = [2 * float(row["semi_major"]) for row in rows[1300:1321] if row["semi_major"]]
    assert median(diameters_px) == pytest.approx(42, abs=7)
    assert "long_closure" not in {row["closure"] for row in rows[660:1000]}


@pytest.mark.parametrize("name", ["mouse_face.mp4", "mouse_bright.mp4"])
def test_mouse_pupil_size_agrees_between_modes(data, name):
    path = data / "video" / name
    size_ratios = [
        float(tracked["semi_major"]) / float(detected["semi_major"])
        for tracked, detected in zip(
            track_video(path), track_video(path, "--mode=detect"), strict=True
        )
        if tracked["size_valid"] == detected["size_valid"] == "True"
    ]
    assert len(size_ratios) > 300
    assert sum(abs(ratio - 1) > 0.1 for ratio in size_ratios) <= 4


@pytest.mark.parametrize(
    ("dataset", "minimums", "maximums"),
    [
        ("eye/teyed", {"dr5_percent": 99}, {"median_diameter_error_percent": 0.7}),
        ("eye/itmo", {"dr5_percent": 98, "dr2_percent": 92}, {}),
        ("eye/korde", {"dr5_percent": 82}, {}),
        ("eye/mrl", {"dr5_percent": 81}, {"false_pupils_percent": 5}),
        ("face/bioid", {"within_0.025_percent": 78, "within_0.05_percent": 98}, {}),
        ("face/portraits", {"within_0.05_percent": 90}, {}),
    ],
)
def test_single_image_scores_are_within_limits(data, dataset, minimums, maximums):
    (scores,) = evaluate_dataset(data / dataset)
    assert scores["split"] == "test"
    for name, minimum in minimums.items():
        assert scores[name] >= minimum, name
    for name, maximum in maximums.items():
        assert scores[name] <= maximum, name


@pytest.mark.parametrize(("dataset", "face_counts"), [("none", [0, 0, 0, 0]), ("group", [6, 6])])
def test_face_counts_are_exact(data, dataset, face_counts):
    images = map(read_image, (data / "face" / dataset).iterdir())
    assert [len(pupilserve.locate(image)) for image in images] == face_counts


def test_blink_f1_on_face_videos(data):
    frames = [frame for frame in read_dataset(data / "blinks/zju") if frame.split == "val"]
    assert evaluate_models(frames, BUNDLED_MODEL_DIRECTORY)["blinks"]["f1"] > 0.92


def test_lstm_is_within_five_percent_of_the_best_baseline_on_both_splits(data):
    scores_by_split = evaluate_dataset(data / "motion")
    assert len(scores_by_split) == 2
    for scores in scores_by_split:
        baselines = ("hold", "damped_velocity", "constant_velocity")
        best_error_px = min(scores[f"{name}_error_px"] for name in baselines)
        assert scores["lstm_error_px"] <= 1.05 * best_error_px
