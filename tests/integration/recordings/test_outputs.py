"""The outputs of `pupilserve track`: their flags, streaming, and closing after a failure."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from tests.support import encode_image
from tests.videos import (
    encode_video,
    read_bids_file,
    read_table,
)

TRACK_COMMAND = (sys.executable, "-m", "pupilserve", "track")


@pytest.fixture(scope="module")
def long_video(frames, tmp_path_factory):
    path = encode_video(
        tmp_path_factory.mktemp("long") / "long.h264", [(frames[0][0], n / 60) for n in range(100)]
    )
    path.write_bytes(20 * path.read_bytes())
    return path


def test_a_destination_with_a_trailing_slash_is_a_directory(run_track, video):
    run_track(video, "-o", "new/")
    assert [path.name for path in Path("new").iterdir()] == [f"{video.stem}.csv"]


@pytest.mark.parametrize("flag", ["--overlay", "--report", "--pupil-labs", "--summary"])
def test_a_full_disk_is_reported(run_track, video, flag):
    eye = ["--eye=left"] * (flag == "--pupil-labs")
    output = run_track(video, flag, "/dev/full", "-o", "t.csv", *eye, status=1)
    assert "/dev/full: No space left on device" in output.stderr
    assert f": {len(read_table('t.csv'))} frames in" in output.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--predictions=2",
        "--tls",
        "--models=. --server=127.0.0.1:1",
        "--mm-per-px=0.1 --face",
        "--focal-px=283 --face",
        "--eye=left",
        "--force",
        "--jobs=2",
        "--save-calibration=c.json",
        "--task=read --bids=sub-01_task-x --eye=left",
    ],
)
def test_a_flag_with_no_effect_is_an_error(run_track, video, flags):
    name = re.match(r"[\w-]+", flags)[0]
    assert f"{name} has no effect" in run_track(video, *flags.split(), status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_closes_every_output(long_video, tmp_path, number):
    flags = ["-o", "/dev/stdout", "--overlay=o.mp4", "--report=r.html", "--summary=s.csv"]
    with subprocess.Popen(
        [*TRACK_COMMAND, long_video, *flags, "--bids=sub-1_task-x", "--eye=left"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the test runner may ignore it
    ) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        process.send_signal(number)
        frame_count = len(lines + process.stdout.readlines()) - 1
    assert process.returncode == 128 + number
    (totals,) = read_table(tmp_path / "s.csv")
    assert (totals["status"], int(totals["frames"])) == ("cut_short", frame_count)
    with av.open(str(tmp_path / "o.mp4")) as container:
        assert container.streams.video[0].frames == frame_count < 2_000
    assert len(read_bids_file(tmp_path / "sub-1_task-x_recording-eye1_physio")[0]) == frame_count
    assert (tmp_path / "r.html").read_text().rstrip().endswith("</html>")


def test_rows_are_streamed_to_a_pipe(frames, tmp_path):
    jpegs = b"".join(encode_image(image, ".jpg") for image, _ in frames[:20])
    command = [*TRACK_COMMAND, "/dev/stdin", "--fps=60"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(jpegs)
        process.stdin.flush()
        lines = [process.stdout.readline() for _ in range(10)]  # much less than one buffer
        process.terminate()  # while it waits for more input
        process.wait(60)
    assert lines[-1].startswith(b"8,")
    assert process.returncode == 0


def test_the_overlay_has_every_frame_with_its_result_and_caption(run_track, frames):
    for index, (image, _) in enumerate(frames[:80]):
        Path(f"{index}.pgm").write_bytes(
            encode_image(image[:-1, :-1], ".pgm") if index not in (0, 5) else b""
        )
    run_track(".", "--fps=60", "--overlay=o.mp4", status=1)
    with av.open("o.mp4") as container:
        video_frames = list(container.decode(video=0))
        assert container.streams.video[0].cctx.name == "h264"
    assert video_frames[0].format.name == "yuv420p"
    assert [video_frame.time for video_frame in video_frames] == pytest.approx(
        np.arange(80) / 60, abs=1e-3
    )
    colours = [np.moveaxis(p.to_ndarray(format="bgr24").astype(int), 2, 0) for p in video_frames]
    blue, green, _ = colours[1]
    assert np.mean(np.nonzero(green - blue > 25), 1) == pytest.approx((119.5, 159.5), abs=2)
    has_caption = [(red - green > 25)[:20].any() for _, green, red in colours]
    assert (has_caption[1], has_caption[5], has_caption[67]) == (False, True, True)
    assert np.median(colours[5]) < 5  # a rejected frame is black, not a repeat of the previous one


def test_memory_does_not_grow_with_the_video_length(long_video, tmp_path, gateway):
    flags = ["--server", gateway.grpc_address, "-o", "/dev/stdout", "--report", tmp_path / "r.html"]
    with psutil.Popen([*TRACK_COMMAND, long_video, *flags], stdout=subprocess.PIPE) as process:
        rss_bytes = [
            process.memory_info().rss for n, _ in enumerate(process.stdout) if n in (200, 1_500)
        ]
    assert rss_bytes[1] - rss_bytes[0] < 20_000_000  # the frames in between total 100 MB


def test_a_full_temporary_directory_stops_the_run_and_closes_every_output(
    run_track, long_video, monkeypatch
):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b", 0))  # noqa: SIM115
    flags = ("-o", "t.csv", "--report=r.html", "--bids=sub-1_task-x", "--eye=left")
    assert "No space left on device" in run_track(long_video, *flags, status=1).stderr
    samples, _ = read_bids_file("sub-1_task-x_recording-eye1_physio")
    assert len(samples) == len(read_table("t.csv")) < 2_000
    assert Path("r.html").read_text().rstrip().endswith("</html>")


def test_a_table_is_written_to_a_fifo(run_track, short_video):
    os.mkfifo("fifo")
    with subprocess.Popen(["cat", "fifo"], stdout=subprocess.PIPE, text=True) as reader:
        run_track(short_video, "-o", "fifo")
        assert reader.stdout.read() == run_track(short_video).stdout
