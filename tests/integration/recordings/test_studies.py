"""Studies, Pupil Core recordings, and gaze calibration from a targets file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pupilserve import Calibration
from pupilserve.synthetic.gaze_clip import GazeClip, compute_gaze_error_deg
from tests.support import encode_image
from tests.videos import (
    corrupt_packet,
    encode_video,
    get_column,
    list_files,
    read_bids_file,
    read_table,
    validate_bids,
    write_pupil_core,
)

CLIP = GazeClip(rate_hz=15, target_duration_s=1, viewing_duration_s=2)


@pytest.fixture(scope="module")
def gaze_frames():
    return list(CLIP.render_frames())


@pytest.fixture(scope="module")
def pupil_core(gaze_frames, tmp_path_factory):
    return write_pupil_core(tmp_path_factory.mktemp("core") / "000", gaze_frames, 15)


def write_targets(path, start_s=0):
    rows = (f"{start_s + n},{start_s + n + 1},{x},{y}\n" for n, (x, y) in enumerate(CLIP.targets))
    Path(path).write_text("start_s,end_s,x,y\n" + "".join(rows))
    return path


def compute_median_error_deg(rows, x, y):
    """During the free viewing that follows the targets."""
    gazes = zip(get_column(rows, x), get_column(rows, y), strict=True)
    pairs = zip(gazes, CLIP.simulate_ground_truth(), strict=True)
    return np.median(
        [
            compute_gaze_error_deg(gaze, truth.gaze)
            for gaze, truth in pairs
            if truth.at_s > CLIP.calibration_duration_s + 0.2
        ]
    )


def test_a_study_of_pupil_core_recordings(run_track, pupil_core, gaze_frames):
    for subject in ("sub-01", "sub-02"):
        shutil.copytree(pupil_core, f"study/{subject}/000")
    corrupt_packet(Path("study/sub-02/000/eye1.mp4"), 30)
    write_pupil_core(Path("study/sub-03/000"), gaze_frames[:60] + gaze_frames[75:], 15)
    outputs = ("-o", "tables", "--report=reports", "--bids=bids", "--task=look")
    output = run_track("study", *outputs, "--jobs=2", status=1)
    assert "[3/3]" in output.stderr
    assert list_files("tables") == [*(f"sub-0{n}/000.csv" for n in "123"), "summary.csv"]
    assert list_files("reports") == [f"sub-0{n}/000.html" for n in "123"]
    names = ("recording", "eye", "status", "rejected_frames", "gap_s")
    assert [[row[name] for name in names] for row in read_table("tables/summary.csv")] == [
        ["sub-01/000", "right", "ok", "0", "0.0"],
        ["sub-01/000", "left", "ok", "0", "0.0"],
        ["sub-02/000", "right", "problems", "0", "0.0"],
        ["sub-02/000", "left", "problems", "1", "0.0"],
        ["sub-03/000", "right", "ok", "0", "1.0"],
        ["sub-03/000", "left", "ok", "0", "1.0"],
    ]
    rows = read_table("tables/sub-01/000.csv")
    assert rows == run_track(pupil_core).rows
    for eye, side in enumerate(("right", "left")):
        assert {row["eye"] for row in rows[eye::2]} == {side}
        assert list(get_column(rows[eye::2], "timestamp_s")) == list(
            np.load(pupil_core / f"eye{eye}_timestamps.npy")
        )
    # The frames from before the eye's centre was estimated are backfilled.
    true_mm = [truth.diameter_mm for truth in CLIP.simulate_ground_truth()]
    assert get_column(rows[::2], "diameter_mm")[:10] == pytest.approx(true_mm[:10], rel=0.15)

    samples, sidecar = read_bids_file(
        "bids/sub-03/beh/sub-03_task-look_run-000_recording-eye2_physio"
    )
    assert (len(samples), sidecar["pupil_size"]["Units"]) == (len(gaze_frames), "mm")
    assert validate_bids("bids") == []


def test_pupil_core_eye_selection_and_invalid_files(run_track, frames):
    directory = write_pupil_core(Path("000"), frames[:5], 60)
    assert "000 (left): 5 frames" in run_track(directory, "--eye=left").stderr
    assert "own timestamps" in run_track(directory, "--fps=30", status=1).stderr
    (directory / "eye0.intrinsics").unlink()
    assert "right: the directory has no focal length" in run_track(directory).stderr
    (directory / "eye0.intrinsics").write_text("text")
    assert "eye0.intrinsics is damaged" in run_track(directory, status=1).stderr
    np.save(directory / "eye1_timestamps.npy", np.arange(4) / 60)
    assert (
        "has 4 timestamps, but 000/eye1.mp4 has 5"
        in run_track(directory, "--focal-px=283", status=1).stderr
    )


def test_nested_recordings_keep_their_layout_and_fail_independently(run_track, frames):
    for name in ("P 1/dark/eye.mp4", "P 2/dark/eye.mp4", "sub-3/ses-b/func/sub-3_task-x_run-2.avi"):
        encode_video(f"study/{name}", frames[:3])
    Path("study/P 1/bad.mp4").write_text("not a video")
    Path("study/P 2/frames").mkdir()
    for name in ("logo.png", "P 2/frames/1.png", "P 2/frames/2.png"):
        Path("study", name).write_bytes(encode_image(frames[0][0]))
    flags = ("-o", "study/out", "--overlay=study/out", "--bids=bids", "--eye=left", "--fps=60")
    assert "bad.mp4 cannot be read" in run_track("study", *flags, status=1).stderr
    assert [name for name in list_files("study/out") if name.endswith("csv")] == [
        "P 1/dark/eye.csv",
        "P 2/dark/eye.csv",
        "P 2/frames.csv",
        "sub-3/ses-b/func/sub-3_task-x_run-2.csv",
        "summary.csv",
    ]
    assert [
        name.split("_rec")[0] for name in list_files("bids") if name.endswith("physio.json")
    ] == [
        "sub-3/ses-b/func/sub-3_ses-b_task-x_run-2",
        "sub-P1/beh/sub-P1_task-darkeye",
        "sub-P2/beh/sub-P2_task-darkeye",
        "sub-P2/beh/sub-P2_task-frames",
    ]
    run_track("study", *flags, "--force", status=1)  # its outputs are not taken as recordings
    assert [row["status"] for row in read_table("study/out/summary.csv")] == ["failed", *["ok"] * 4]

    for subject in (1, 2):
        Path(f"study/P {subject}/dark/eye_t.csv").write_text(f"time_s\n{subject}\n3\n3.01\n")
    videos = sorted(Path("study").glob("P*/dark/eye.mp4"))
    run_track(*videos, "-o", "named", "--timestamps={folder}/{name}_t.csv")
    assert read_table("named/P 2/dark/eye.csv")[0]["timestamp_s"] == "2.0"


def test_gaze_from_targets_from_a_server_and_from_a_saved_calibration(
    run_track, gaze_frames, gateway
):
    video = encode_video("eye.mp4", gaze_frames, rate_hz=15, codec_options={"crf": "12"})
    flags = ("--focal-px=283", "--targets", write_targets("targets.csv"))
    output = run_track(video, *flags, "--save-calibration=c.json")
    assert compute_median_error_deg(output.rows, "gaze_x", "gaze_y") < 1
    assert f"an error of {Calibration.load('c.json').error:.3g}" in output.stderr
    assert run_track(video, *flags, "--server", gateway.grpc_address).stdout == output.stdout

    rows = run_track(video, "--calibration=c.json").rows
    assert (
        compute_gaze_error_deg(
            (get_column(rows, "gaze_x")[10], get_column(rows, "gaze_y")[10]), CLIP.targets[0]
        )
        < 1
    )

    video_ending_on_target = encode_video(
        "short.mp4", gaze_frames[: 9 * 15], rate_hz=15, codec_options={"crf": "12"}
    )
    run_track(video_ending_on_target, *flags, "--save-calibration=c.json", "--force")
    assert Calibration.load("c.json").targets == 9


def test_binocular_gaze_and_its_exports(run_track, pupil_core):
    directory = Path(shutil.copytree(pupil_core, "sub-01"))
    for frame in range(150, 156):
        corrupt_packet(directory / "eye1.mp4", frame)
    flags = ("--targets", write_targets("t.csv", 2_000), "--save-calibration=c.json")
    exports = ("--pupil-labs=pupil_positions.csv", "--bids=bids/", "--overlay=o.mp4")
    run_track(directory, *flags, *exports, "-o", "table.csv", status=1)
    rows = read_table("table.csv")
    right, left = rows[::2], rows[1::2]
    assert compute_median_error_deg(right, "both_gaze_x", "both_gaze_y") < 1
    assert not any(row["gaze_x"] for row in left[150:156])
    assert get_column(left, "both_gaze_x")[150:156] == pytest.approx(
        get_column(right, "gaze_x")[150:156], abs=20
    )
    assert Path("c.left.json").exists()
    assert run_track(directory, "--calibration=c.json", status=1).rows[20]["both_gaze_x"]

    rows_3d = [row for row in read_table("pupil_positions.csv") if row["method"] == "3d c++"]
    assert get_column(rows_3d, "diameter_3d")[0] == pytest.approx(
        get_column(rows, "diameter_mm")[0], abs=1e-3
    )
    assert get_column(read_table("gaze_positions.csv"), "norm_pos_x")[-1] == pytest.approx(
        get_column(rows, "both_gaze_x")[-1]
    )
    for label, x in (("eye2", "gaze_x"), ("eye3", "both_gaze_x")):
        samples, _ = read_bids_file(f"bids/sub-01/beh/sub-01_task-unknown_recording-{label}_physio")
        assert get_column(samples, "x_coordinate") == pytest.approx(
            get_column(right, x), nan_ok=True
        )
    assert validate_bids("bids") == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("50,51,0,0\n", "the targets run from 50 to 51 s, and the frames from 0"),
        ("0,1,0,0\n0.5,2,1,1\n", "line 3: start_s is before"),
        ("1,0,0,0\n", "line 2: end_s must be after start_s"),
        ("0,1,,0\n", "line 2: x has no value"),
        ("0,0.05,0,0\n", "no calibration"),
    ],
)
def test_unusable_targets_are_reported(run_track, frames, rows, message):
    Path("t.csv").write_text(f"start_s,end_s,x,y\n{rows}")
    assert (
        message in run_track(encode_video("v.mp4", frames[:6]), "--targets=t.csv", status=1).stderr
    )


def test_an_inaccessible_entry_fails_only_its_own_recording(run_track, short_video):
    Path("study").mkdir()
    shutil.copy(short_video, "study/a.mp4")
    Path("study/sub-02").symlink_to("sub-02")
    assert "symbolic links" in run_track("study", "-o", "out", status=1).stderr
    assert [row["status"] for row in read_table("out/summary.csv")] == ["ok", "failed"]


def test_a_pupil_core_file_that_is_a_dangling_link_is_reported(run_track, frames):
    directory = write_pupil_core(Path("000"), frames[:5], 60)
    (directory / "eye0.intrinsics").unlink()
    (directory / "eye0.intrinsics").symlink_to("missing")
    assert "eye0.intrinsics: No such file" in run_track(directory, status=1).stderr
