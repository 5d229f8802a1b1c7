"""Resuming a stream on another gateway."""

import json
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import cv2
import grpc
import numpy as np
import pytest
from websockets.sync.client import connect

from pupilserve import Client, Tracker
from pupilserve.gateway.process import start_gateway
from pupilserve.protocol import wire
from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.gaze_clip import GazeClip
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.v1.pupilserve_pb2_grpc import PupilsServicer, add_PupilsServicer_to_server
from scripts.triton.local import find_free_ports, wait_until
from tests.support import (
    ROOT,
    ManualStream,
    create_frame_request,
    encode_image,
    get_websocket_url,
    open_stub,
    read_metric,
    write_video,
)

CLIP = GazeClip(target_duration_s=1.2, viewing_duration_s=10, closures_s=((12.0, 0.3), (15.5, 3.6)))
OPTIONS = {"focal_px": CLIP.focal_px, "perclos_window_s": 15}
# One during the calibration and one during the long closure, each shortly after a checkpoint.
KILL_FRAMES = (290, 540)
SESSION_ID_TAG = 7 << 3 | 2  # the reserved field 7 of TrackConfig, length-delimited


@pytest.fixture(scope="module")
def gaze_frames():
    """A calibration, a blink, and a closure of 3.6 s."""
    return list(CLIP.render_frames())


def test_16_streams_survive_killing_each_of_two_gateways(gaze_frames):
    clips = [
        [(np.roll(image, shift_px, 1), *rest) for image, *rest in gaze_frames]
        for shift_px in range(-8, 8)
    ]
    ports, barrier = find_free_ports(2), threading.Barrier(len(clips) + 1, timeout=120)

    def track_clip(clip):
        def generate_frames():
            for index, frame in enumerate(clip):
                if index in KILL_FRAMES:
                    barrier.wait()
                    barrier.wait()
                yield frame

        return list(client.track(generate_frames(), **OPTIONS))

    def start_replica(port):
        return stack.enter_context(start_gateway(f"--grpc-port={port}"))

    with ExitStack() as stack:
        first, second = map(start_replica, ports)
        client = stack.enter_context(Client(f"ipv4:{first.grpc_address},{second.grpc_address}"))
        streams = stack.enter_context(ThreadPoolExecutor(len(clips))).map(track_clip, clips)
        stack.callback(barrier.abort)
        barrier.wait()
        session_counts = [
            read_metric(replica, "pupilserve_open_sessions") for replica in (first, second)
        ]
        first.process.kill()
        barrier.wait()
        first = start_replica(ports[0])
        barrier.wait()
        wait_until(lambda: read_metric(second, "pupilserve_open_sessions") == len(clips))
        second.process.kill()
        barrier.wait()
        streamed = list(streams)
        assert read_metric(first, "pupilserve_resumed_streams_total", state="checkpoint") == len(
            clips
        )

    assert min(session_counts) > 0  # random balancing fails this once in 30,000 runs
    for results, clip in zip(streamed, clips, strict=True):
        assert results == list(Tracker(**OPTIONS).track(clip))
        closures = [result.closure.duration_s for result in results if result.closure]
        assert closures == pytest.approx([0.2, 3.5], abs=0.2)
        assert results[-1].perclos == pytest.approx(sum(closures) / 15, abs=0.03)
        assert results[-1].gaze


def test_calibration_is_returned_and_loaded_on_every_interface(
    gateway, client, gaze_frames, tmp_path
):
    results = list(client.track(gaze_frames[:350], focal_px=CLIP.focal_px))
    calibration = [result.calibration for result in results if result.calibration][-1]
    assert any(result.calibration_problem for result in results)
    calibration.save(tmp_path / "saved.json")
    frames = [frame[:2] for frame in gaze_frames[:350]]
    expected = list(Tracker(calibration=calibration).track(frames))
    assert expected[-1].gaze
    for source in (calibration, tmp_path / "saved.json"):
        assert list(client.track(frames, calibration=source)) == expected

    def track_over_websocket(frames, **config):
        with connect(get_websocket_url(gateway)) as socket:
            socket.send(json.dumps(config))
            socket.recv()
            for image, at_s, *target in frames:
                if target:
                    socket.send(json.dumps({"target": target[0]}))
                socket.send(struct.pack("<d", at_s) + encode_image(image, ".pgm"))
                yield json.loads(socket.recv())

    calibrations = [
        result["calibration"]
        for result in track_over_websocket(gaze_frames[:350], focal_px=CLIP.focal_px)
    ]
    last_calibration = list(filter(None, calibrations))[-1]
    assert last_calibration == json.loads(calibration.to_json())
    assert (
        list(track_over_websocket(frames, calibration=last_calibration))[-1]["gaze"]["x"]
        == expected[-1].gaze.x
    )


def test_live_stream_resumes_from_only_the_tracked_frames(eye):
    """Slow frames are dropped before the interruption, but none that are read during it."""
    slow_image = encode_image(
        cv2.resize(eye[0], None, fx=5, fy=5), ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1
    )
    blank_image = encode_image(np.full((1200, 1600), 128, np.uint8), ".jpg")
    frames = [(blank_image if index % 9 == 0 else slow_image, index / 100) for index in range(130)]
    flags, is_killed = (f"--grpc-port={find_free_ports(1)[0]}",), threading.Event()

    def generate_frames():
        yield from frames[:50]
        is_killed.wait()
        time.sleep(0.2)
        yield from frames[50:]

    with ExitStack() as stack:
        gateway, results = stack.enter_context(start_gateway(*flags)), []
        client = stack.enter_context(Client(gateway.grpc_address))
        executor = stack.enter_context(ThreadPoolExecutor(1))
        for result in client.track(generate_frames(), live=True, perclos_window_s=1):
            results.append(result)
            if result.frame == 49:
                gateway.process.kill()
                is_killed.set()
                executor.submit(stack.enter_context, start_gateway(*flags))
    dropped = [result.frame for result in results if result.source == "dropped"]
    assert 0 < max(dropped) < 50
    tracked = [result for result in results if result.source != "dropped"]
    decoded = {
        content: cv2.imdecode(np.frombuffer(content, "B"), 0)
        for content in (slow_image, blank_image)
    }
    tracker = Tracker(perclos_window_s=1)
    for result in tracked:
        content, at_s = frames[result.frame]
        assert result == replace(tracker.update(decoded[content], at_s), frame=result.frame)


def create_checkpoint(stub, frames, **config):
    requests = [create_frame_request(*frame) for frame in frames]
    requests[-1].frame.wants_checkpoint = True
    *earlier_results, last_result = stub.Track(iter([pb.TrackRequest(config=config), *requests]))
    assert not any(result.HasField("checkpoint") for result in earlier_results)
    return last_result.checkpoint


@pytest.mark.parametrize("face", [False, True])
def test_any_client_can_resume_from_a_checkpoint(gateway, frames, astronaut, face):
    if face:
        frames = [(np.roll(astronaut[:300], index, 1), index / 30) for index in range(80)]
    with open_stub(gateway) as stub:
        checkpoint = create_checkpoint(stub, frames[:68], face=face)
        stream = ManualStream(stub, checkpoint=checkpoint, face=face)
        resumed = [stream.process_frame(*frame) for frame in frames[68:]]
        stream.finish_stream()
    assert resumed == list(Tracker(face=face).track(frames))[68:]
    assert len(checkpoint) < 5_000


@pytest.mark.parametrize("first_frame", [None, 60])
def test_session_id_is_rejected_with_the_upgrade_step(gateway, first_frame):
    config = pb.TrackConfig(first_frame=first_frame)
    config.MergeFromString(bytes([SESSION_ID_TAG, 2]) + b"id")
    with open_stub(gateway) as stub, pytest.raises(grpc.RpcError) as raised:
        list(stub.Track(iter([pb.TrackRequest(config=config)])))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "resume with `checkpoint`" in raised.value.details()


@pytest.mark.parametrize(("first_frame", "is_state_lost"), [(60, True), (0, False), (None, False)])
def test_resuming_without_a_checkpoint_reports_state_lost(
    gateway, frames, first_frame, is_state_lost
):
    config = pb.TrackConfig(first_frame=first_frame, mm_per_px=0.1)
    requests = [
        pb.TrackRequest(config=config),
        *(create_frame_request(*frame) for frame in frames[:3]),
    ]
    initial_count = read_metric(gateway, "pupilserve_resumed_streams_total", state="lost")
    with open_stub(gateway) as stub:
        call = stub.Track(iter(requests))
        results = list(map(wire.read_result, call))
        assert dict(call.initial_metadata())["pupilserve-session"]
    assert results == [
        replace(result, frame=(first_frame or 0) + index, state_lost=is_state_lost and index == 0)
        for index, result in enumerate(Tracker(mm_per_px=0.1).track(frames[:3]))
    ]
    final_count = read_metric(gateway, "pupilserve_resumed_streams_total", state="lost")
    assert final_count - initial_count == is_state_lost


def test_invalid_checkpoint_is_rejected(gateway, frames):
    with open_stub(gateway) as stub:
        valid_checkpoint = create_checkpoint(stub, frames[:5])
        for config in (
            {"checkpoint": b""},
            {"checkpoint": valid_checkpoint[:-5]},
            {"checkpoint": valid_checkpoint + b" " * 300_000},
            {"checkpoint": b"[" * 100_000},
            {"checkpoint": valid_checkpoint, "first_frame": 9},
        ):
            call = ManualStream(stub, **config).call
            assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert "checkpoint" in call.details()


def test_client_reports_state_lost_after_a_checkpoint_format_change(gateway, gaze_frames):
    class UpgradeProxy(PupilsServicer):
        """Forwards streams, makes their checkpoints unreadable, and aborts the first stream."""

        has_aborted = False

        def TrackBatches(self, requests, context):
            call = stub.TrackBatches(requests)
            context.send_initial_metadata(call.initial_metadata() or ())
            try:
                for reply in call:
                    for result in reply.results:
                        if result.checkpoint:
                            result.checkpoint = b'{"format": 999}'
                    yield reply
                    if reply.results[-1].frame > 350 and not self.has_aborted:
                        self.has_aborted = True
                        call.cancel()
                        context.abort(grpc.StatusCode.UNAVAILABLE, "upgrading")
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

    server = grpc.server(ThreadPoolExecutor(2))
    add_PupilsServicer_to_server(UpgradeProxy(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    with open_stub(gateway) as stub, Client(address) as client:
        server.start()
        results = list(client.track(gaze_frames, **OPTIONS))
        server.stop(None)
    assert [result.frame for result in results] == list(range(len(gaze_frames)))
    (lost_result,) = [result for result in results if result.state_lost]
    assert lost_result.frame > 350
    calibration = [
        result.calibration for result in results[: lost_result.frame] if result.calibration
    ][-1]
    expected = Tracker(**OPTIONS, calibration=calibration).track(gaze_frames[lost_result.frame :])
    assert [(result.perclos, result.gaze) for result in results[lost_result.frame :]] == [
        (result.perclos, result.gaze) for result in expected
    ]


def test_new_stream_skips_an_unready_replica(gateway, frames):
    with start_gateway(f"--triton=127.0.0.1:{find_free_ports(1)[0]}") as unready:
        replicas = f"ipv4:{unready.grpc_address}" + f",{gateway.grpc_address}" * 3
        with Client(replicas) as client:
            for _ in range(24):
                assert len(list(client.track(frames[:1]))) == 1


def test_unfinished_stream_does_not_block_exit_or_import_an_engine(gateway):
    program = f"""
import itertools, sys, numpy, pupilserve
frames = ((numpy.zeros((20, 20), "B"), n) for n in itertools.count())
results = pupilserve.Client("{gateway.grpc_address}").track(frames, focal_px=283)
next(results)
assert not {{"numba", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_alarm_example_triggers_one_second_into_a_closure(gateway, tmp_path):
    open_face, closed_face = (render_face(lid_openings=(lid, lid))[0] for lid in (1, 0))
    frames = [
        (closed_face if 10 <= index < 14 or 30 <= index < 70 else open_face, index / 20)
        for index in range(80)
    ]
    video = write_video(tmp_path / "driver.mp4", frames)
    example = ROOT / "examples/alarm_on_closure.py"
    command = [sys.executable, example, video, "--server", gateway.grpc_address]
    alarm, cleared = subprocess.check_output(command, text=True, timeout=60).splitlines()
    assert alarm.startswith("ALARM")
    times_s = [float(line.split()[-2]) for line in (alarm, cleared)]
    assert times_s == pytest.approx([2.5, 3.5], abs=0.11)
