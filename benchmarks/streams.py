"""Latency and throughput of 1, 8 and 32 streams, embedded and through Triton, and the sizing."""

import time
from typing import NamedTuple

import numpy as np
import uvloop

from benchmarks.load_generator import (
    compute_latency_percentiles_ms,
    load_teyed_frames,
    run_closed_loop_streams,
    serialize_frames,
)
from benchmarks.processes import get_cpu_time_s, pin_to_client_core, start_pinned_gateway
from benchmarks.tables import format_number, format_table
from scripts.triton.local import LocalTriton

FRAME_COUNT = 12_000
STREAM_COUNTS = (1, 8, 32)
CAMERA_RATES_HZ = (30, 120, 250)
TARGET_UTILISATION = 0.5
HEADER = [
    *("Engine", "Streams", "Frames/s", "Latency p50 (ms)", "Latency p99 (ms)"),
    *("Gateway CPU time (µs)", "Triton CPU time (µs)", "Triton calls per frame", "Mean batch size"),
]
DECIMAL_PLACES = (0, 2, 2, 0, 0, 2, 2)
SIZING_HEADER = ["Engine", "Frame rate (Hz)", "Streams per gateway", "Triton cores per gateway"]


class StreamStatistics(NamedTuple):
    """CPU times are per frame. Triton's figures are NaN for the embedded engine."""

    frames_per_s: float
    p50_ms: float
    p99_ms: float
    gateway_cpu_us: float
    triton_cpu_us: float
    calls_per_frame: float
    mean_batch_size: float


def measure_streams(gateway, triton, messages, stream_count):
    def read_counters():
        triton_counters = [np.nan] * 3
        if triton:
            triton_counters = [get_cpu_time_s(triton.process.pid), *triton.get_inference_counts()]
        gateway_s = get_cpu_time_s(gateway.process.pid)
        return np.array([time.perf_counter(), gateway_s, *triton_counters])

    start_counters, frames_per_stream = read_counters(), FRAME_COUNT // stream_count
    responses = uvloop.run(
        run_closed_loop_streams(gateway.grpc_address, messages, stream_count, frames_per_stream)
    )
    per_frame = (read_counters() - start_counters) / len(responses)
    wall_s, gateway_s, triton_s, calls_per_frame, batches_per_frame = per_frame
    return StreamStatistics(
        1 / wall_s,
        *compute_latency_percentiles_ms(responses),
        gateway_cpu_us=gateway_s * 1e6,
        triton_cpu_us=triton_s * 1e6,
        calls_per_frame=calls_per_frame,
        mean_batch_size=calls_per_frame / batches_per_frame,
    )


def iter_sizing_rows(engine, statistics):
    for rate_hz in CAMERA_RATES_HZ:
        stream_count = int(TARGET_UTILISATION * 1e6 / statistics.gateway_cpu_us / rate_hz)
        triton_cores = stream_count * rate_hz * statistics.triton_cpu_us / 1e6 / TARGET_UTILISATION
        yield [engine, rate_hz, stream_count, format_number(triton_cores)]


def run_benchmark():
    rows, sizing_rows, messages = [], [], serialize_frames(load_teyed_frames())
    with pin_to_client_core(), LocalTriton() as server:
        for engine, triton in (("embedded", None), ("Triton", server)):
            with start_pinned_gateway(triton) as gateway:
                statistics_by_count = {
                    count: measure_streams(gateway, triton, messages, count)
                    for count in STREAM_COUNTS
                }
            rows += [
                [engine, count, *map(format_number, statistics, DECIMAL_PLACES)]
                for count, statistics in statistics_by_count.items()
            ]
            # A single stream's cost, because cameras load a server less evenly than a benchmark.
            sizing_rows += iter_sizing_rows(engine, statistics_by_count[1])
    return {
        "streams": format_table(HEADER, rows),
        "sizing": format_table(SIZING_HEADER, sizing_rows),
    }
