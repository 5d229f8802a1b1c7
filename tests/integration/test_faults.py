"""Shutdown, restarts, transport errors and start-up errors."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import httpx
import pytest

from pupilserve import Client, Tracker
from pupilserve.errors import PupilserveError, TooLargeError, UnavailableError
from pupilserve.gateway.process import start_gateway
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY
from pupilserve.protocol import wire
from pupilserve.v1.pupilserve_pb2_grpc import PupilsServicer, add_PupilsServicer_to_server
from scripts.triton.local import find_free_ports, wait_until
from tests.support import (
    ManualStream,
    encode_image,
    get_startup_error,
    is_ready,
    open_stub,
    post_image,
    start_upload,
)


@pytest.mark.parametrize("live", [False, True])
def test_sigterm_drains_accepted_work(frames, live):
    body = encode_image(frames[0][0])
    with start_gateway() as gateway, open_stub(gateway) as stub:
        stream, upload = ManualStream(stub, live=live), start_upload(gateway, len(body), body[:99])
        assert is_ready(gateway)
        for frame in frames:
            stream.send_frame(*frame)
        gateway.process.terminate()
        wait_until(lambda: not is_ready(gateway))
        assert httpx.get(f"{gateway.url}/healthz").is_success
        assert post_image(gateway, body).status_code == 503
        assert ManualStream(stub).call.code() == grpc.StatusCode.UNAVAILABLE
        with upload:
            upload.sendall(body[99:])
            assert b" 200 " in upload.recv(99)
        results = []
        with pytest.raises(grpc.RpcError, match="shutting down"):
            results.extend(map(wire.read_result, stream.call))
        assert [result.frame for result in results] == list(range(len(frames)))
        assert gateway.process.wait(10) == 0
    assert "Traceback" not in "".join(gateway.log)


def test_stalled_client_does_not_block_shutdown():
    with start_gateway("--grace-period-s=2") as gateway, start_upload(gateway, 1_000):
        assert is_ready(gateway)
        gateway.process.terminate()
        assert gateway.process.wait(15) == 0  # well within the upload's idle timeout of 60 s
    assert "Traceback" not in "".join(gateway.log)


def test_results_are_unchanged_by_gateway_restarts(frames):
    flags = (f"--grpc-port={find_free_ports(1)[0]}", "--grace-period-s=1")
    looped_frames = [(frames[index % 100][0], index / 60) for index in range(600)]
    with ExitStack() as stack:
        gateway, results = stack.enter_context(start_gateway(*flags)), []
        for result in stack.enter_context(Client(gateway.grpc_address)).track(
            looped_frames, perclos_window_s=5
        ):
            results.append(result)
            if stop_method := {50: "kill", 370: "terminate"}.get(result.frame):
                getattr(gateway.process, stop_method)()
                gateway.process.wait()
                gateway = stack.enter_context(start_gateway(*flags))
    assert results == list(Tracker(perclos_window_s=5).track(looped_frames))
    assert results[-1].perclos


def test_client_raises_after_reconnect_s(frames):
    with start_gateway() as gateway, Client(gateway.grpc_address, reconnect_s=0.5) as client:
        results = client.track(frames)
        next(results)
        gateway.process.kill()
        with pytest.raises(UnavailableError, match=gateway.grpc_address):
            list(results)
        with pytest.raises(UnavailableError):
            client.detect(frames[0][0])


@pytest.mark.parametrize(
    ("code", "size_bytes", "error_type"),
    [
        (grpc.StatusCode.RESOURCE_EXHAUSTED, 2_000_000, TooLargeError),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, 100, UnavailableError),
        (grpc.StatusCode.UNAVAILABLE, 2_000_000, UnavailableError),
        (grpc.StatusCode.UNIMPLEMENTED, 100, PupilserveError),
    ],
)
def test_error_without_a_trailer_is_classified_by_its_code(code, size_bytes, error_type):
    class FailingServicer(PupilsServicer):
        def DetectEye(self, request, context):
            context.abort(code, "any text")

    server = grpc.server(ThreadPoolExecutor(1))
    add_PupilsServicer_to_server(FailingServicer(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with Client(address) as client, pytest.raises(PupilserveError) as exception_info:
        client.detect(bytes(size_bytes))
    server.stop(None)
    assert exception_info.type is error_type


@pytest.mark.parametrize("flag", ["--http-port", "--grpc-port"])
def test_port_in_use_is_a_one_line_error(flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener:
        port = listener.getsockname()[1]
        assert f"{port}: Address already in use" in get_startup_error(f"{flag}={port}")


@pytest.mark.parametrize("file", ["vcf/1/model.onnx", "lstm/model.json"])
def test_damaged_model_is_a_one_line_error(tmp_path, file):
    models = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "models")
    (models / file).write_bytes((models / file).read_bytes()[:100])
    assert file in get_startup_error("--models", models)


@pytest.mark.parametrize("file", ["vcf/1/model.onnx", "lstm/model.json"])
def test_missing_model_is_a_one_line_error(tmp_path, file):
    models = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "models")
    (models / file).unlink()
    assert file in get_startup_error("--models", models)


def test_invalid_setting_is_a_one_line_error(monkeypatch):
    assert "max_sessions" in get_startup_error("--max-sessions=0")
    monkeypatch.setenv("PUPILSERVE_IDLE_TIMEOUT_S", "soon")
    assert "idle_timeout_s" in get_startup_error()


def test_unknown_variable_does_not_prevent_a_start():
    with start_gateway(prefix=["env", "PUPILSERVE_RESUME_TIMEOUT_S=60"]) as gateway:
        assert is_ready(gateway)
