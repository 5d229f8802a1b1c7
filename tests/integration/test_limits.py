"""The documented limits, and behaviour under overload."""

import socket
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import cv2
import grpc
import psutil
import pytest
from websockets.sync.client import connect

from pupilserve import Client, Tracker
from pupilserve.errors import OverloadedError, TooLargeError
from pupilserve.gateway.process import start_gateway
from pupilserve.v1 import pupilserve_pb2 as pb
from scripts.triton.local import wait_until
from tests.support import (
    ManualStream,
    create_frame_request,
    encode_image,
    get_websocket_url,
    open_stub,
    post_image,
    read_metric,
    start_upload,
)

MB = 1_000_000


def create_black_png(side_px):
    def create_chunk(chunk_type, body):
        return (
            struct.pack(">I", len(body))
            + chunk_type
            + body
            + struct.pack(">I", zlib.crc32(chunk_type + body))
        )

    compressor = zlib.compressobj(1)
    rows = (
        b"".join(compressor.compress(bytes(1 + side_px // 8)) for _ in range(side_px))
        + compressor.flush()
    )
    header = struct.pack(">IIBBBBB", side_px, side_px, 1, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + create_chunk(b"IHDR", header)
        + create_chunk(b"IDAT", rows)
        + create_chunk(b"IEND", b"")
    )


@pytest.fixture
def limited_gateway(eye):
    """A gateway whose memory is limited to 60 MB above its normal use. This needs Linux."""
    with start_gateway("--max-image-bytes=2000000") as gateway:
        with Client(gateway.grpc_address) as client:
            client.locate(eye[0])
        read_metric(gateway, "pupilserve_ready")
        process = psutil.Process(gateway.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 60 * MB,) * 2)
        yield gateway
        assert post_image(gateway, encode_image(eye[0])).json()["pupil"]


@pytest.mark.parametrize("side_px", [12_000, 30_000])
def test_decompression_bomb_is_not_decoded(limited_gateway, side_px):
    bomb = create_black_png(side_px)
    response = post_image(limited_gateway, bomb)
    assert response.status_code == 413
    assert "64,000,000 pixels" in response.json()["detail"]
    with Client(limited_gateway.grpc_address) as client:
        with pytest.raises(TooLargeError):
            client.locate(bomb)
        assert "limit" in next(client.track([(bomb, 0)])).error


def test_oversized_body_is_not_buffered(limited_gateway):
    with start_upload(limited_gateway, 900 * MB) as connection:
        assert b" 413 " in connection.recv(99)
    response = post_image(limited_gateway, (bytes(MB) for _ in range(200)))
    assert response.status_code == 413
    assert "2,000,000 bytes" in response.json()["detail"]
    with Client(limited_gateway.grpc_address) as client:
        with pytest.raises(TooLargeError):
            client.detect(bytes(200 * MB))
        with pytest.raises(TooLargeError):
            list(client.track([(bytes(200 * MB), 0)]))


def test_empty_submessages_are_rejected_before_parsing(limited_gateway):
    empty_submessages = b"\x12\x00" * 990_000
    with grpc.insecure_channel(limited_gateway.grpc_address) as channel:
        for name in ("LocateFaces", "TrackBatches"):
            with pytest.raises(grpc.RpcError, match="one image"):
                list(
                    channel.stream_stream(f"/pupilserve.v1.Pupils/{name}")(
                        iter([empty_submessages])
                    )
                )


def test_low_max_image_bytes_still_allows_a_full_batch(frames):
    with (
        start_gateway("--max-image-bytes=80000") as gateway,
        Client(gateway.grpc_address) as client,
    ):
        assert list(client.track(frames)) == list(Tracker().track(frames))
        for call in (client.detect, lambda image: list(client.track([(image, 0)]))):
            with pytest.raises(TooLargeError):
                call(bytes(100_000))


def test_compressed_message_is_not_decompressed_past_the_limit(limited_gateway):
    request = pb.DetectEyeRequest(image={"encoded": bytes(400 * MB)})
    with open_stub(limited_gateway) as stub, pytest.raises(grpc.RpcError) as exception_info:
        stub.DetectEye(request, compression=grpc.Compression.Gzip)
    assert exception_info.value.code() in (
        grpc.StatusCode.RESOURCE_EXHAUSTED,
        grpc.StatusCode.UNIMPLEMENTED,
    )


@pytest.mark.parametrize("live", [False, True])
def test_client_that_never_reads_gets_backpressure_and_starves_no_other(
    limited_gateway, frames, live
):
    send_counter = count()

    def generate_requests():
        yield pb.TrackRequest(config={"live": live})
        request = create_frame_request(frames[0][0][90:150, 130:190], 0)
        while next(send_counter) < 400_000:
            yield request

    # A small flow control window on the client too, to simulate a stalled network.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(limited_gateway.grpc_address, options) as channel:
        call = channel.stream_stream(
            "/pupilserve.v1.Pupils/Track", pb.TrackRequest.SerializeToString
        )(generate_requests())
        with Client(limited_gateway.grpc_address) as client:
            assert list(client.track(frames)) == list(Tracker().track(frames))

        def has_stalled():
            before = read_metric(limited_gateway, "pupilserve_frames_total")
            time.sleep(0.5)
            return read_metric(limited_gateway, "pupilserve_frames_total") == before

        wait_until(has_stalled)
        assert call.is_active()
        assert next(send_counter) < 20_000


def test_live_stream_drops_and_reports_the_oldest_frames(client, eye):
    slow_image = encode_image(
        cv2.resize(eye[0], None, fx=10, fy=10), ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1
    )
    frames = [(slow_image, index / 100) for index in range(60)]
    results = list(client.track(frames, live=True))
    assert [(result.frame, result.timestamp_s) for result in results] == [
        (index, index / 100) for index in range(60)
    ]
    assert sum(result.source == "dropped" for result in results) > 20
    assert all(bool(result.pupil) == (result.source != "dropped") for result in results)
    assert all(result.pupil for result in results[-2:])
    assert all(result.pupil for result in client.track(frames[:20]))


def test_sessions_are_bounded(eye):
    with start_gateway("--max-sessions=2") as gateway, open_stub(gateway) as stub:
        first, second = ManualStream(stub), ManualStream(stub)
        assert read_metric(gateway, "pupilserve_open_sessions") == 2
        rejected = ManualStream(stub)
        assert not rejected.is_accepted
        assert rejected.call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        first.finish_stream()
        third = ManualStream(stub)
        assert third.is_accepted
        assert third.process_frame(eye[0], 0).pupil == second.process_frame(eye[0], 0).pupil
        second.call.cancel()
        wait_until(lambda: read_metric(gateway, "pupilserve_open_sessions") == 1)


def test_pending_streams_are_bounded_and_use_no_session(eye):
    with start_gateway("--max-sessions=1") as gateway, Client(gateway.grpc_address) as client:
        address = get_websocket_url(gateway)
        with connect(address), connect(address) as second:
            assert "overloaded" in second.recv()
            assert next(client.track([(eye[0], 0)])).pupil


@pytest.mark.parametrize("flag", ["--max-requests=1", "--max-request-bytes=60000"])
def test_requests_over_capacity_are_rejected(eye, flag):
    body = encode_image(eye[0], ".pgm")
    with start_gateway(flag) as gateway, Client(gateway.grpc_address) as client:
        with start_upload(gateway, 99_000, bytes(50_000)):
            time.sleep(0.3)
            response = post_image(gateway, body)
            assert (response.status_code, response.headers["retry-after"]) == (429, "1")
            with pytest.raises(OverloadedError):
                client.detect(body)
            assert next(client.track([(body, 0)])).pupil
        wait_until(lambda: post_image(gateway, body).is_success)


def test_idle_calls_time_out_and_the_client_resumes(frames):
    def generate_frames_with_pause():
        yield from frames[:60]
        time.sleep(1.5)
        yield from frames[60:]

    with start_gateway("--idle-timeout-s=0.5") as gateway, open_stub(gateway) as stub:
        assert ManualStream(stub).call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert read_metric(gateway, "pupilserve_errors_total", kind="idle") == 1
        with start_upload(gateway, 1_000) as connection:
            assert b" 408 " in connection.recv(99)
        with Client(gateway.grpc_address) as client:
            assert list(client.track(generate_frames_with_pause())) == list(Tracker().track(frames))


@pytest.mark.parametrize(
    "partial_request",
    [b"", b"GET /healthz HTT", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea"],
)
def test_connection_with_incomplete_headers_is_closed(partial_request):
    with start_gateway("--idle-timeout-s=0.3") as gateway:
        port = int(gateway.url.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port), timeout=4) as connection:
            connection.sendall(partial_request)
            assert connection.makefile("rb").read().count(b"200 OK") == partial_request.count(
                b"\r\n\r\n"
            )


def test_decoding_large_images_does_not_block_streams(gateway, client, eye):
    large_file = encode_image(
        cv2.resize(eye[0], (8000, 6000)), ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1
    )
    with ThreadPoolExecutor(4) as pool, open_stub(gateway) as stub:
        stream, result_count = ManualStream(stub), 0
        futures = [pool.submit(client.detect, large_file) for _ in range(4)]
        wait_until(lambda: any(future.done() for future in futures))
        while not all(future.done() for future in futures):
            result_count += bool(stream.process_frame(eye[0], result_count / 100).pupil)
        stream.finish_stream()
    assert all(future.result() for future in futures)
    assert result_count > 30  # with decoding on the event loop, there would be only a few
