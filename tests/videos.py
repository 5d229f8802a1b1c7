"""Creates recordings in the formats that recorders produce, and reads the command's outputs."""

import gzip
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import msgpack
import numpy as np
import pytest

from pupilserve import Tracker
from tests.support import parse_csv_rows

MJPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
AUDIO_RATE_HZ = 8_000


def encode_video(
    path,
    frames,
    codec="libx264",
    pixel_format="yuv420p",
    rate_hz=60,
    codec_options=None,
    configure_stream=None,
    audio_s=0,
    **muxer_options,
):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    codec_options = codec_options or ({"qmax": "4"} if codec == "mjpeg" else {})
    with av.open(str(path.absolute()), "w", None, muxer_options) as container:
        stream = container.add_stream(codec, rate_hz, codec_options)
        stream.cctx.pix_fmt = pixel_format
        stream.cctx.height, stream.cctx.width = frames[0][0].shape
        if configure_stream:
            configure_stream(stream)
        if audio_s:
            audio_stream = container.add_stream("aac", AUDIO_RATE_HZ, layout="mono")
            samples = np.zeros((1, AUDIO_RATE_HZ * audio_s), "f")
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = AUDIO_RATE_HZ, 0
            container.mux([*audio_stream.encode(silence), *audio_stream.encode()])
        for image, at_s, *_ in frames:
            video_frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "gray")
            video_frame.pts, video_frame.time_base = round(at_s * rate_hz), Fraction(1, rate_hz)
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    return path


def corrupt_packet(path, packet_index, intact_fraction=0.0):
    """Overwrites the bytes of a packet that follow its first `intact_fraction`."""
    with av.open(str(path)) as container:
        content = [bytes(packet) for packet in container.demux(video=0)][packet_index]
    corrupted = content[: int(len(content) * intact_fraction)].ljust(len(content), b"\xff")
    path.write_bytes(path.read_bytes().replace(content, corrupted))


def write_pupil_core(directory, frames, rate_hz, start_s=2_000.0):
    """Both eyes have the same frames. The left eye's are a third of an interval later."""
    height, width = frames[0][0].shape
    matrix = [[283.0, 0, width / 2], [0, 283.0, height / 2], [0, 0, 1]]
    intrinsics = {"version": 1, f"({width}, {height})": {"camera_matrix": matrix}}
    for eye_id in (0, 1):
        encode_video(directory / f"eye{eye_id}.mp4", frames, rate_hz=rate_hz, **MJPEG)
        times_s = [start_s + frame[1] + eye_id / rate_hz / 3 for frame in frames]
        np.save(directory / f"eye{eye_id}_timestamps.npy", times_s)
        (directory / f"eye{eye_id}.intrinsics").write_bytes(msgpack.packb(intrinsics))
    (directory / "info.player.json").write_text('{"meta_version": "2.3"}')
    (directory / "world.mp4").write_text("not for tracking")
    return directory


def get_column(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


def read_table(path):
    return parse_csv_rows(Path(path).read_text("utf-8"))


def list_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def assert_matches_tracker(rows, frames):
    """The table agrees with a `Tracker` on the frames before they were encoded."""
    results = list(Tracker().track(frames))
    assert get_column(rows, "timestamp_s") == pytest.approx([at_s for _, at_s in frames], abs=1e-3)
    expected = np.array([result.pupil.x if result.pupil else np.nan for result in results])
    assert np.nanmedian(abs(get_column(rows, "x") - expected)) < 0.2
    assert np.mean(np.isnan(get_column(rows, "x")) != np.isnan(expected)) < 0.03


def read_bids_file(stem):
    """The rows, with an empty string for `n/a`, and the sidecar."""
    sidecar = json.loads(Path(f"{stem}.json").read_text())
    lines = gzip.decompress(Path(f"{stem}.tsv.gz").read_bytes()).decode().splitlines()
    rows = (line.replace("n/a", "").split("\t") for line in lines)
    return [dict(zip(sidecar["Columns"], row, strict=True)) for row in rows], sidecar


def validate_bids(directory):
    """The errors that the official validator reports."""
    validator = Path(sys.executable).with_name("bids-validator-deno")
    report = subprocess.run([validator, directory, "--json"], capture_output=True).stdout
    issues = json.loads(report)["issues"]["issues"]
    return [issue for issue in issues if issue["severity"] == "error"]
