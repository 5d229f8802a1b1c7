"""Normal operation of the gateway over gRPC, REST and WebSocket."""

import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pupilserve import Tracker, detect, locate
from pupilserve.errors import InvalidInputError
from pupilserve.protocol import wire
from pupilserve.v1 import pupilserve_pb2 as pb
from tests.support import (
    create_frame_request,
    encode_image,
    get_websocket_url,
    open_stub,
    post_image,
    read_metric,
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "fixed", "predictions": 0},
        {"mode": "detect", "mm_per_px": 0.1},
        {"perclos_window_s": 1, "roi": (20, 10, 280, 220)},
    ],
)
def test_stream_matches_the_embedded_tracker(client, frames, options):
    expected = list(Tracker(**options).track(frames))
    assert any(result.closure for result in expected)
    assert list(client.track(frames, **options)) == expected
    assert (
        list(client.track([(encode_image(image), at_s) for image, at_s in frames], **options))
        == expected
    )


def test_stream_may_have_no_configuration_or_no_frames(gateway, frames, client):
    with open_stub(gateway) as stub:
        messages = stub.Track(create_frame_request(*frame) for frame in frames[:5])
        assert list(map(wire.read_result, messages)) == list(Tracker().track(frames[:5]))
        assert list(stub.Track(iter(()))) == []
    assert list(client.track([])) == []


def test_frames_and_results_are_batched_within_limits(gateway, frames):
    frame_messages = [create_frame_request(*frame).frame for frame in frames[:10]]
    empty_frame = create_frame_request(b"", 1).frame
    with open_stub(gateway) as stub:
        batch = pb.TrackBatch(config={"mode": "MODE_DETECT"}, frames=frame_messages)
        results = [result for reply in stub.TrackBatches(iter([batch])) for result in reply.results]
        assert list(map(wire.read_result, results)) == list(Tracker("detect").track(frames[:10]))
        assert len(list(stub.TrackBatches(iter([pb.TrackBatch(frames=[empty_frame] * 64)])))) < 32
        for invalid_frames, cause in [
            ([empty_frame] * 65, "64 frames"),
            (frame_messages * 2, "one image"),
            ([], "a frame"),
        ]:
            with pytest.raises(grpc.RpcError, match=cause):
                list(stub.TrackBatches(iter([pb.TrackBatch(frames=invalid_frames)])))


def test_client_does_not_delay_a_frame_to_fill_a_batch(client, frames):
    result_received = threading.Semaphore(0)

    def generate_frames():
        for frame in frames[:5]:
            yield frame
            assert result_received.acquire(timeout=30)

    for _ in client.track(generate_frames(), live=True):
        result_received.release()


def test_concurrent_streams_are_independent(client, frames):
    clips = [
        [(np.roll(image, shift_px, 1), at_s) for image, at_s in frames]
        for shift_px in range(0, 30, 5)
    ]
    with ThreadPoolExecutor(6) as pool:
        streamed = list(pool.map(lambda clip: list(client.track(clip)), clips))
    assert streamed == [list(Tracker().track(clip)) for clip in clips]


def test_invalid_frame_is_rejected_and_the_stream_continues(gateway, eye):
    def create_raw_request(**fields):
        return pb.TrackRequest(frame={"image": {"raw": {"width": 20, "height": 20} | fields}})

    invalid_requests = {
        "must have 400 bytes": create_raw_request(pixels=b"123"),
        "channels": create_raw_request(channels=2),
        "bytes_per_sample": create_raw_request(bytes_per_sample=4),
        "limit": create_raw_request(width=60_000, height=60_000),
        "not a PNG": create_frame_request(b"words", 0),
        "empty": pb.TrackRequest(),
        "timestamp_s": create_frame_request(eye[0], float("nan")),
    }
    valid_requests = [create_frame_request(eye[0], index / 100) for index in range(3)]
    with open_stub(gateway) as stub:
        results = list(
            map(
                wire.read_result,
                stub.Track(
                    iter([*valid_requests[:2], *invalid_requests.values(), valid_requests[2]])
                ),
            )
        )
    assert [result.frame for result in results] == list(range(10))
    for cause, result in zip(invalid_requests, results[2:], strict=False):
        assert (result.source, result.pupil) == ("rejected", None)
        assert cause in result.error
    assert results[-1].pupil


def test_unserialisable_frame_keeps_its_index(client, eye):
    frames = [(eye[0], 0.0), (eye[0].astype("f"), 0.1), (eye[0], 0.2)]
    assert list(client.track(frames)) == list(Tracker().track(frames))
    for target in ((1,), (float("nan"), 1)):
        (result,) = client.track([(eye[0], 0.0, target)])
        assert (result.source, "target" in result.error) == ("rejected", True)


def test_client_raises_a_source_error_after_the_preceding_results(client, frames):
    def generate_frames():
        yield from frames[:3]
        raise KeyError("unplugged")

    results = []
    with pytest.raises(KeyError, match="unplugged"):
        results.extend(client.track(generate_frames()))
    assert len(results) == 3


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([pb.TrackRequest(config={"mode": 9})], "mode"),
        ([pb.TrackRequest(config={"mm_per_px": -1})], "mm_per_px"),
        ([pb.TrackRequest(config={})] * 2, "first message"),
    ],
)
def test_invalid_configuration_ends_the_stream(gateway, requests, cause):
    with open_stub(gateway) as stub, pytest.raises(grpc.RpcError) as exception_info:
        list(stub.Track(iter(requests)))
    assert exception_info.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in exception_info.value.details()


def test_invalid_image_error_names_the_cause(gateway, client):
    for path in ("/v1/eye", "/v1/face"):
        for body, cause in [(b"", "empty"), (b"GIF89a", "not a PNG"), (b"--x\r\nbroken", "form")]:
            response = post_image(gateway, body, path)
            assert (response.status_code, response.json()["error"]) == (400, "invalid_input")
            assert cause in response.json()["detail"]
    assert "'file'" in httpx.post(f"{gateway.url}/v1/eye", files={"image": b"x"}).json()["detail"]
    assert "box" in post_image(gateway, b"x", "/v1/face?box=1,2").json()["detail"]
    with pytest.raises(InvalidInputError, match="not a PNG"):
        client.detect(b"words")


def test_no_pupil_is_not_an_error(gateway, client):
    blank = np.zeros((30, 40), np.uint8)
    assert post_image(gateway, encode_image(blank)).json() == {
        "width": 40,
        "height": 30,
        "pupil": None,
    }
    assert client.detect(blank) is None


def test_unary_methods_match_the_library(gateway, eye, astronaut):
    grey_face = astronaut[:, :, 1]
    with open_stub(gateway) as stub:
        eye_response = stub.DetectEye(pb.DetectEyeRequest(image={"encoded": encode_image(eye[0])}))
        request = pb.LocateFacesRequest(image={"encoded": encode_image(grey_face)})
        faces_response = stub.LocateFaces(request)
    assert eye_response.pupil.x == detect(eye[0]).x
    assert faces_response.faces[0].image_left.x == locate(grey_face)[0].image_left.x


def test_health_and_reflection(gateway):
    assert gateway.url.startswith("http://127.0.0.1:")
    assert httpx.get(f"{gateway.url}/healthz").is_success
    assert httpx.get(f"{gateway.url}/readyz").json() == {"ready": True, "problems": []}
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.SERVING
        file_descriptor = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol(
            "pupilserve.v1.Pupils"
        )
        assert [method.name for method in file_descriptor.service[0].method] == [
            "Track",
            "TrackBatches",
            "DetectEye",
            "LocateFaces",
        ]
        health_list = health_pb2_grpc.HealthStub(channel).List(health_pb2.HealthListRequest())
        assert dict(health_list.statuses) == {"": reply, "pupilserve.v1.Pupils": reply}
        reflection_method = channel.stream_stream(
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        )
        request = ServerReflectionRequest(list_services="").SerializeToString()
        assert b"pupilserve.v1.Pupils" in next(reflection_method(iter([request])))


def test_metrics_count_events_with_fixed_cardinality(gateway, client, frames):
    latency_count = "pupilserve_latency_seconds_count"
    series = [
        ("pupilserve_frames_total", {"source": "predicted"}),
        ("pupilserve_errors_total", {"kind": "invalid_input"}),
        *(
            (latency_count, {"transport": "grpc_stream", "stage": stage})
            for stage in ("decode", "queue", "total")
        ),
        (latency_count, {"transport": "http", "stage": "vcf"}),
        (latency_count, {"transport": "grpc_unary", "stage": "total"}),
    ]
    metrics_text = httpx.get(f"{gateway.url}/metrics").text
    before = [read_metric(gateway, name, **labels) for name, labels in series]
    predicted_count = sum(
        result.source == "predicted" for result in client.track([*frames, (b"bad", 9)])
    )
    post_image(gateway, encode_image(frames[0][0]))
    post_image(gateway, b"bad")
    client.detect(frames[0][0])
    after = [read_metric(gateway, name, **labels) for name, labels in series]
    assert np.subtract(after, before).tolist() == [predicted_count, 2, 120, 120, 120, 1, 1]
    assert 'le="5e-05"' in metrics_text
    assert httpx.get(f"{gateway.url}/metrics").text.count("\n") == metrics_text.count("\n")


def test_websocket_tracks_frames_and_validates_its_origin(gateway, frames):
    address = get_websocket_url(gateway)
    with connect(address, origin=gateway.url) as socket:
        socket.send('{"mode": "fixed"}')
        assert json.loads(socket.recv()) == {"ready": True}
        for frame, expected in zip(frames[:6], Tracker("fixed").track(frames), strict=False):
            socket.send(struct.pack("<d", frame[1]) + encode_image(frame[0]))
            result = json.loads(socket.recv())
            assert (result["source"], result["pupil"]["x"]) == (expected.source, expected.pupil.x)
        socket.send("not a frame")
        assert json.loads(socket.recv())["source"] == "rejected"
    with connect(address) as socket:
        socket.send('{"mode": "slow"}')
        assert "mode" in json.loads(socket.recv())["detail"]
    for origin in ("http://elsewhere.example", "null"):
        with pytest.raises(InvalidStatus, match="403"), connect(address, origin=origin):
            pass
