"""Publishing results on Lab Streaming Layer."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pylsl
import pytest

from pupilserve import Tracker
from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import Clock, EyeInfo, RecordingInfo
from pupilserve.recordings.statistics import RecordingStatistics, Summary
from pupilserve.recordings.writers.lsl import LslWriter
from tests.support import ASTRONAUT_PUPILS, run_command, write_video
from tests.videos import read_table


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    """Restricts LSL, in this process and its children, to two free loopback ports."""
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=first.type) as second:
        for probe in (first, second):
            probe.bind(("127.0.0.1", 0))
        query_port, data_port = first.getsockname()[1], second.getsockname()[1]
    path = tmp_path_factory.mktemp("lsl") / "lsl_api.cfg"
    path.write_text(
        f"[ports]\nIPv6 = disable\nMulticastPort = {query_port}\n"
        f"BasePort = {data_port}\nPortRange = 1\n"
        "[multicast]\nResolveScope = machine\nMachineAddresses = {127.0.0.1}\n"
        "ListenAddress = 127.0.0.1\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LSLAPICFG", str(path))
        yield


def receive_stream(*arguments):
    """The stream info, samples and timestamps that `track --lsl` publishes."""
    with ThreadPoolExecutor() as pool:
        command = pool.submit(run_command, "track", *arguments, "--lsl", "pupils <1>")
        while not (streams := pylsl.resolve_byprop("type", "Gaze", timeout=1)):
            assert not command.done(), command.result()
        inlet = pylsl.StreamInlet(streams[0], recover=False)
        info, pulled = inlet.info(timeout=30), []
        with pytest.raises(pylsl.util.LostError):
            while True:
                pulled.append(inlet.pull_sample(timeout=60))
                assert pulled[-1][1] <= pylsl.local_clock() < pulled[-1][1] + 30
    command.result()
    samples = pd.DataFrame([sample for sample, _ in pulled], columns=info.get_channel_labels())
    return info, samples, np.array([at_s for _, at_s in pulled])


def test_every_frame_of_two_eyes_is_published_at_the_frame_rate(loopback, light_reflex, tmp_path):
    frames = [(np.hstack([image, image]), at_s) for image, at_s in light_reflex.frames[60:85]]
    regions = ["--roi=0,0,192,192", "--roi=192,0,192,192"]
    video = write_video(tmp_path / "both.mp4", frames)
    info, samples, timestamps_s = receive_stream(
        video, *regions, "--mm-per-px=0.1", "-o", tmp_path / "both.csv"
    )
    rows = read_table(tmp_path / "both.csv")
    assert (info.name(), info.nominal_srate()) == (
        "pupils <1>",
        pytest.approx(light_reflex.rate_hz),
    )
    assert info.get_channel_types()[:4] == ["PupilX", "PupilY", "Diameter", "Diameter"]
    assert info.get_channel_units()[:4] == ["pixels", "pixels", "pixels", "mm"]
    assert np.allclose(np.diff(timestamps_s), 1 / light_reflex.rate_hz, atol=0.005)
    for eye in ("roi1", "roi2"):
        eye_rows = [row for row in rows if row["eye"] == eye]
        for column in ("frame", "x", "diameter_mm", "openness"):
            expected = [float(row[column] or "nan") for row in eye_rows]
            assert np.allclose(samples[f"{eye}_{column}"], expected, atol=1e-3, equal_nan=True)
        assert (
            3 <= samples[f"{eye}_closed"].sum() == sum(row["state"] == "closed" for row in eye_rows)
        )


def test_a_live_face_is_stamped_with_its_capture_time(loopback, astronaut):
    face = EyeInfo("", Clock("arrival", is_arrival_time=True))
    writer = LslWriter("face", RecordingInfo("camera", (face,), is_face=True, is_live=True))
    inlet = pylsl.StreamInlet(*pylsl.resolve_byprop("name", "face", timeout=30), recover=False)
    info = inlet.info(timeout=30)
    inlet.open_stream(timeout=30)
    frame, now_s = Frame(astronaut[..., 1], 0, captured_s=time.monotonic() - 7), pylsl.local_clock()
    statistics = RecordingStatistics(0, face, 0)
    writer.write_frame(
        frame, [statistics.add_frame(frame, Tracker(face=True).update(astronaut, 0))]
    )
    sample, timestamp_s = inlet.pull_sample(timeout=30)
    writer.close(Summary((statistics,)))
    assert timestamp_s == pytest.approx(now_s - 7, abs=0.1)
    assert info.get_channel_labels()[:2] == ["image_left_x", "image_left_y"]
    assert info.desc().child("channels").child("channel").child_value("eye") == "right"
    assert sample[:2] == pytest.approx(ASTRONAUT_PUPILS[0], abs=2)


@pytest.mark.parametrize(("name", "message"), [(" ", "needs a name"), ("pupils", "no free port")])
def test_an_outlet_that_fails_overwrites_nothing(
    loopback, run_track, short_video, monkeypatch, name, message
):
    def raise_outlet_error(_):
        raise RuntimeError("no free port")

    monkeypatch.setattr(pylsl, "StreamOutlet", raise_outlet_error)
    Path("t.csv").write_text("existing data")
    output = run_track(short_video, "-o", "t.csv", "--force", "--lsl", name, status=1)
    assert message in output.stderr
    assert Path("t.csv").read_text() == "existing data"
