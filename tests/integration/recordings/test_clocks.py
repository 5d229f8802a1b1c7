"""The timestamps of each source, and the accounting of gaps and clock restarts."""

import functools
import http.server
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import pytest

from tests.support import encode_image
from tests.videos import (
    MJPEG,
    assert_matches_tracker,
    encode_video,
    get_column,
    read_bids_file,
    read_table,
)

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0"}
BIDS = ("--bids", "sub-01_task-x", "--eye=left")
BIDS_STEM = "sub-01_task-x_recording-eye1_physio"


@contextmanager
def serve_http(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uneven.mp4", {}),
        ("uneven.mkv", {"audio_s": 3}),
        ("long audio.mp4", {"audio_s": 3}),
        ("skips.avi", MJPEG),
        ("deep.mkv", {"codec": "ffv1", "pixel_format": "gray12le"}),
    ],
)
def test_variable_frame_rate_timestamps_are_preserved(run_track, frames, name, options):
    uneven = [frame for index, frame in enumerate(frames[:50]) if index % 7 not in (2, 3)]
    rows = run_track(encode_video(name, uneven, **options)).rows
    offset_s = float(rows[0]["timestamp_s"])  # audio priming can shift all Matroska timestamps
    assert offset_s < 0.2
    assert_matches_tracker(rows, [(image, at_s + offset_s) for image, at_s in uneven])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h264.avi", {"codec_options": B_FRAMES}),
        ("mpeg4.avi", {"codec": "mpeg4", "codec_options": {"bf": "2", "qmax": "3"}}),
        ("raw.h264", {"codec_options": B_FRAMES}),
    ],
)
def test_containers_without_presentation_timestamps(run_track, frames, name, options):
    output = run_track(encode_video(name, frames, **options))
    assert_matches_tracker(output.rows, frames)
    assert "120 frames in 2.0 s" in output.stderr
    assert "blinks: 1," in output.stderr


def test_a_source_without_timestamps_needs_a_frame_rate(run_track, frames, short_video):
    Path("images").mkdir()
    for index, (image, _) in enumerate(frames[:5]):
        Path(f"images/{index}.png").write_bytes(encode_image(image))
    undeclared = {"x265-params": "vui-timing-info=0:log-level=none"}
    untimed_sources = [
        "images",
        encode_video("raw.mjpeg", frames[:5], **MJPEG),
        encode_video("raw.hevc", frames[:5], "libx265", codec_options=undeclared),
    ]
    for source in untimed_sources:
        rejection = run_track(source, status=1)
        assert (rejection.stdout, "--fps" in rejection.stderr) == ("", True)
    for source in (*untimed_sources, short_video):
        output = run_track(source, "--fps=50")
        assert list(get_column(output.rows, "timestamp_s")) == [0, 0.02, 0.04, 0.06, 0.08]
        assert "times from --fps 50" in output.stderr


def test_live_mjpeg_gets_arrival_times(run_track, frames):
    sent_s = []

    class CameraHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            for image, _ in frames[:60]:
                jpeg = encode_image(image, ".jpg")
                header = (
                    f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                )
                self.wfile.write(header.encode() + jpeg + b"\r\n")
                sent_s.append(time.monotonic())
                time.sleep(1 / 100)

    with serve_http(CameraHandler) as address:
        output = run_track(f"http://{address}/video")
    assert "times from the frames' arrival" in output.stderr
    delays_s = get_column(output.rows, "timestamp_s") - sent_s
    assert np.median(abs(delays_s - np.median(delays_s))) < 0.1  # assuming 25 Hz would give 0.45 s


def test_messages_omit_the_password_and_query_of_a_url(run_track, frames, tmp_path):
    encode_video("eye.mp4", frames[:20])
    encode_video("raw.mjpeg", frames[:5], **MJPEG)

    class FileHandler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with serve_http(functools.partial(FileHandler, directory=tmp_path)) as address:
        output = run_track(f"http://me:secret@{address}/eye.mp4")
        missing = run_track(f"http://me:secret@{address}/none?secret", status=1)
        assert (
            "--fps" in run_track(f"http://{address}/raw.mjpeg", status=1).stderr
        )  # it is not live
    assert_matches_tracker(output.rows, frames[:20])
    assert "secret" not in output.stderr + missing.stderr


@pytest.mark.parametrize(
    "content",
    [
        "time_s\n7.0\n7.01\n7.02\n7.04\n7.05\n",
        "\ufeffTime (ms)\r\n7000\r\n7010\r\n7020\r\n7040\r\n7050\r\n\r\n",
        "Zeit [s]\n7\n7,01\n7,02\n7,04\n7,05",
        "Camera 2\n\nframe;timestampUs;exposure_ms\n0;7e6;2\n1;7010000;2\n"
        "2;7020000;2\n3;7040000;2\n4;7050000;2",
        "frame\tt_ns\n0\t7000000000\n1\t7010000000\n2\t7020000000\n3\t7040000000\n4\t7050000000",
        "seconds,frame\n7,0\n7.01,1\n7.02,2\n7.04,3\n7.05,4\n",
        "# timecode format v2\n7000.000\n7010.000\n7020.000\n7040.000\n7050.000\n",
        np.array([[7], [7.01], [7.02], [7.04], [7.05]]),
    ],
)
def test_timestamp_file_formats(run_track, short_video, content):
    path = Path("times.csv" if isinstance(content, str) else "times.npy")
    path.write_text(content, "utf-8") if isinstance(content, str) else np.save(path, content)
    output = run_track(short_video, "--timestamps", path)
    assert list(get_column(output.rows, "timestamp_s")) == [7, 7.01, 7.02, 7.04, 7.05]
    assert f"times from {path}" in output.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time_s\n0\n1\n2\n3\n", "has 4 timestamps, but"),
        ("time_s\n0\n1\n2\n3\n4\n5\n", "has 5 frames"),
        ("0\n1\n2\n3\n4\n", "unit is ambiguous"),
        ("timestamps\n0\n1\n2\n3\n4\n", "unit is ambiguous"),
        ("host_time_s,camera_time_us\n0,0\n", "several timestamp columns"),
        ("frame,time_s\n0,0\n1,\n", "line 3: time_s has no value"),
        ('time_ms\n933\n967\n"1,000"\n"1,033"\n"1,067"\n', "line 4: '1,000' has an ambiguous"),
        ("time_ms\n933\n967\n1.000\n1.033\n1.067\n", "line 4: '1.000' has an ambiguous"),
        ("time_ns\n" + "1.7E+18\n" * 5, "do not increase"),
        (np.arange(5) * 8.3, "unit is ambiguous"),
        (np.array([0, 0.1, np.nan, 0.3, 0.4]), "no timestamp for frame 2"),
        (np.zeros((5, 2)), "shape (5, 2)"),
    ],
)
def test_invalid_or_ambiguous_timestamps_are_rejected(run_track, short_video, content, message):
    path = Path("times.csv" if isinstance(content, str) else "times.npy")
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    assert message in run_track(short_video, "--timestamps", path, "-o", "t.csv", status=1).stderr
    assert not Path("t.csv").exists()


def read_video_times_s(path):
    with av.open(path) as container:
        return [video_frame.time for video_frame in container.decode(video=0)]


def test_every_output_agrees_on_a_gap(run_track, frames):
    gapped = frames[:20] + frames[50:]
    outputs = ("-o", "t.csv", "--summary", "s.csv", "--overlay", "o.mp4", *BIDS)
    assert "1 gap, of 0.50 s" in run_track(encode_video("gap.mp4", gapped), *outputs).stderr
    rows, (totals,) = read_table("t.csv"), read_table("s.csv")
    assert {i: gap_s for i, gap_s in enumerate(get_column(rows, "gap_s")) if gap_s} == {20: 0.5}
    for state in ("open", "closed", "lost"):
        recorded_s = sum(row["state"] == state for row in rows) / 60
        assert float(totals[f"{state}_s"]) == pytest.approx(
            recorded_s + 0.5 * (state == "lost"), abs=1e-3
        )
    assert read_video_times_s("o.mp4") == pytest.approx([at_s for _, at_s in gapped], abs=1e-3)
    samples, sidecar = read_bids_file(BIDS_STEM)
    assert sidecar["SamplingFrequency"] == 60
    assert get_column(samples, "timestamp") == pytest.approx(np.arange(120) / 60, abs=1e-5)
    assert [i for i, row in enumerate(samples) if not row["frame"]] == list(range(20, 50))


def test_a_clock_restart_begins_a_segment(run_track, frames):
    Path("joined.ts").write_bytes(2 * encode_video("one.ts", frames).read_bytes())
    output = run_track("joined.ts", "-o", "t.csv", "--overlay", "o.mp4", *BIDS)
    assert "240 frames in 4.0 s" in output.stderr
    assert "2 segments" in output.stderr
    rows, expected_elapsed_s = read_table("t.csv"), pytest.approx(np.arange(240) / 60, abs=1e-3)
    assert list(get_column(rows, "stretch")) == [0] * 120 + [1] * 120
    assert rows[120]["timestamp_s"] == rows[0]["timestamp_s"]
    assert get_column(rows, "elapsed_s") == expected_elapsed_s
    assert read_video_times_s("o.mp4") == expected_elapsed_s
    samples, events = (read_bids_file(BIDS_STEM + suffix)[0] for suffix in ("", "events"))
    assert get_column(samples, "timestamp") - float(rows[0]["timestamp_s"]) == expected_elapsed_s
    assert [event["trial_type"] for event in events] == ["blink", "clock_restart", "blink"]
    assert get_column(events, "onset")[2] - get_column(events, "onset")[0] == pytest.approx(
        2, abs=0.02
    )


def test_jitter_gives_no_gap_and_no_missing_bids_sample(run_track, frames):
    np.save("t.npy", np.arange(120) / 60 + np.random.default_rng(0).uniform(0, 0.004, 120))
    assert "gap" not in run_track(encode_video("v.mp4", frames), "--timestamps=t.npy", *BIDS).stderr
    assert list(get_column(read_bids_file(BIDS_STEM)[0], "frame")) == list(range(120))


def test_a_frame_rate_too_low_for_blinks_is_reported(run_track, short_video):
    assert "too low to detect blinks" in run_track(short_video, "--fps=1").stderr
    assert "too low" not in run_track(short_video, "--fps=15").stderr
