"""The gateway's overhead: CPU time against the tracker alone, live streams, start-up and memory."""

import asyncio
import gc
import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

import cv2
import httpx
import numpy as np
import uvloop

from benchmarks.load_generator import (
    compute_latency_percentiles_ms,
    load_teyed_frames,
    render_120_hz_frames,
    run_live_streams,
    run_stream,
    serialize_frames,
)
from benchmarks.processes import (
    SERVER_CORE_PREFIX,
    get_cpu_time_s,
    get_resident_memory_mb,
    pin_to_client_core,
    start_pinned_gateway,
)
from benchmarks.tables import format_number, format_table
from checks.support import run_in_background
from pupilserve import Client, Tracker
from pupilserve.memory import configure_allocator
from pupilserve.v1 import pupilserve_pb2 as pb
from scripts.triton.local import LocalTriton, wait_until
from tests.support import ManualStream, encode_image, is_ready, open_stub

FRAME_COUNT = 12_000
ROUND_COUNT = 3
LIVE_RATE_HZ = 120
LIVE_DURATION_S = 6
LIVE_STREAM_COUNTS = (8, 16, 24, 32, 40, 48, 56, 64)
FRAME_INTERVAL_MS = 1e3 / LIVE_RATE_HZ
OPEN_STREAM_COUNT = 100
LIVE_HEADER = [
    *("Streams", "Video", "Latency p50 (ms)", "Latency p99 (ms)", "Dropped frames"),
    *("Gateway CPU", "Client CPU"),
]


class LiveStatistics(NamedTuple):
    p50_ms: float
    p99_ms: float
    dropped_count: int
    gateway_utilisation: float
    client_utilisation: float

    @property
    def is_real_time(self):
        return self.p99_ms < FRAME_INTERVAL_MS and not self.dropped_count

    def format_cells(self):
        return [
            *(format_number(self.p50_ms), format_number(self.p99_ms), self.dropped_count),
            *(f"{self.gateway_utilisation:.0%}", f"{self.client_utilisation:.0%}"),
        ]


def extend_frames(frames):
    """Loops `frames` to `FRAME_COUNT`, with increasing timestamps."""
    interval_s = frames[1][1] - frames[0][1]
    return [(frames[index % len(frames)][0], index * interval_s) for index in range(FRAME_COUNT)]


def measure_server_cpu_us(pid, request_results):
    """The CPU time of process `pid`, per item of `request_results()`."""
    start_s = get_cpu_time_s(pid)
    result_count = sum(1 for _ in request_results())
    return (get_cpu_time_s(pid) - start_s) / result_count * 1e6


def measure_tracker_cpu_us(frames):
    start_s = time.process_time()
    result_count = sum(1 for _ in Tracker().track(frames))
    return (time.process_time() - start_s) / result_count * 1e6


def iter_recorded_stream_rows(gateway, video, frames):
    with Client(gateway.grpc_address) as client:
        rounds = [
            (
                measure_tracker_cpu_us(frames),
                measure_server_cpu_us(gateway.process.pid, lambda: client.track(frames)),
            )
            for _ in range(ROUND_COUNT)
        ]
    tracker_us, gateway_us = np.median(rounds, 0)
    title = f"{video}, recorded stream"
    yield [f"{title}: CPU time of the tracker alone", f"{tracker_us:.0f} µs"]
    yield [f"{title}: CPU time of the gateway", f"{gateway_us:.0f} µs"]
    yield [f"{title}: ratio of gateway to tracker", f"{gateway_us / tracker_us:.2f}x"]


def iter_unbatched_rows(gateway, messages):
    def create_row(server, pid, address):
        cpu_us = measure_server_cpu_us(
            pid, lambda: uvloop.run(run_stream(address, messages, FRAME_COUNT // 2))
        )
        return [f"teyed, one frame per message: CPU time of {server}", f"{cpu_us:.0f} µs"]

    command = [*SERVER_CORE_PREFIX, sys.executable, "-m", "benchmarks.echo_server"]
    with run_in_background(*command, stdout=subprocess.PIPE, text=True) as process:
        yield create_row("a gRPC echo server", process.pid, process.stdout.readline().strip())
    yield create_row("the gateway", gateway.process.pid, gateway.grpc_address)


def measure_triton_calls_per_frame(frames):
    with (
        LocalTriton() as triton,
        start_pinned_gateway(triton) as gateway,
        Client(gateway.grpc_address) as client,
    ):
        wait_until(lambda: is_ready(gateway))
        # With one stream, each call is its own batch.
        _, initial_batch_count = triton.get_inference_counts()
        frame_count = sum(1 for _ in client.track(frames))
        _, batch_count = triton.get_inference_counts()
    return (batch_count - initial_batch_count) / frame_count


async def measure_live_streams(gateway, messages, stream_count, posted_image=None):
    """`posted_image`, if any, is posted twice a second while the streams run."""

    def read_clocks():
        gateway_s = get_cpu_time_s(gateway.process.pid)
        return np.array([gateway_s, time.process_time(), time.perf_counter()])

    frame_count = LIVE_DURATION_S * LIVE_RATE_HZ
    async with httpx.AsyncClient(timeout=30) as client:
        start_clocks = read_clocks()
        streams = asyncio.create_task(
            run_live_streams(
                gateway.grpc_address, messages, stream_count, frame_count, LIVE_RATE_HZ
            )
        )
        while posted_image and not streams.done():
            (await client.post(f"{gateway.url}/v1/face", content=posted_image)).raise_for_status()
            await asyncio.sleep(0.5)
        responses = await streams
        gateway_s, client_s, wall_s = read_clocks() - start_clocks
    return LiveStatistics(
        *compute_latency_percentiles_ms(responses),
        dropped_count=sum(response.source == pb.SOURCE_DROPPED for response in responses),
        gateway_utilisation=gateway_s / wall_s,
        client_utilisation=client_s / wall_s,
    )


def measure_live_capacity(gateway, video, messages):
    """Adds streams until two counts fail `is_real_time`.

    Returns the table's rows, and the highest count before the first failure.
    """
    rows, max_stream_count, failure_count = [], 0, 0
    for stream_count in LIVE_STREAM_COUNTS:
        statistics = uvloop.run(measure_live_streams(gateway, messages, stream_count))
        rows.append([stream_count, video, *statistics.format_cells()])
        failure_count += not statistics.is_real_time
        if failure_count == 0:
            max_stream_count = stream_count
        elif failure_count == 2:
            break
    return rows, max_stream_count


def create_large_image_row(gateway, messages, stream_count=8):
    first_image, _ = load_teyed_frames()[0]
    content = encode_image(cv2.resize(first_image, (4000, 3000)), ".jpg")
    statistics = uvloop.run(measure_live_streams(gateway, messages, stream_count, content))
    video = "teyed, with a 12-megapixel JPEG posted twice a second"
    return [stream_count, video, *statistics.format_cells()]


def measure_startup_s():
    start_s = time.perf_counter()
    with start_pinned_gateway() as gateway:
        wait_until(lambda: is_ready(gateway))
        return time.perf_counter() - start_s


def measure_open_stream_memory_mb():
    with start_pinned_gateway() as gateway, open_stub(gateway) as stub:
        streams = [ManualStream(stub) for _ in range(OPEN_STREAM_COUNT)]
        for frame in load_teyed_frames()[:70]:
            for stream in streams:
                stream.process_frame(*frame)
        return get_resident_memory_mb(gateway.process.pid)


def run_benchmark():
    cv2.setNumThreads(1)  # as in the gateway
    configure_allocator()
    videos = {"teyed": load_teyed_frames(), "rendered, 120 Hz": render_120_hz_frames()}
    looped_videos = {video: extend_frames(frames) for video, frames in videos.items()}
    messages_by_video = {video: serialize_frames(frames) for video, frames in videos.items()}
    measure_tracker_cpu_us(looped_videos["teyed"][:100])  # loads the models and compiled kernels
    gc.freeze()  # the client's garbage collection pauses would count as gateway latency
    rows, live_rows = [], []
    with pin_to_client_core():
        with start_pinned_gateway() as gateway:
            for video, frames in looped_videos.items():
                rows += iter_recorded_stream_rows(gateway, video, frames)
            rows += iter_unbatched_rows(gateway, messages_by_video["teyed"])
            condition = f"p99 below {FRAME_INTERVAL_MS:.1f} ms and no dropped frames"
            for video, messages in messages_by_video.items():
                video_rows, max_stream_count = measure_live_capacity(gateway, video, messages)
                live_rows += video_rows
                rows.append([f"{video}: maximum live streams with {condition}", max_stream_count])
            live_rows.append(create_large_image_row(gateway, messages_by_video["teyed"]))
        calls_per_frame = measure_triton_calls_per_frame(render_120_hz_frames())
        startup_s = median(measure_startup_s() for _ in range(ROUND_COUNT))
        memory_mb = measure_open_stream_memory_mb()
    rows += [
        ["rendered, 120 Hz: Triton calls per frame", format_number(calls_per_frame, 3)],
        ["Start-up time until ready", f"{startup_s:.2f} s"],
        [f"Memory with {OPEN_STREAM_COUNT} open streams", f"{memory_mb:.0f} MB"],
    ]
    return {
        "gateway": format_table(["Measure", "Result"], rows),
        "live": format_table(LIVE_HEADER, live_rows),
    }
