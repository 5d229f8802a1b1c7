"""A soak test: twenty minutes at 80% of the gateway's capacity, with clients that reconnect."""

import asyncio
import os
import random
import time
from collections import Counter

import uvloop

from benchmarks.load_generator import (
    load_teyed_frames,
    run_closed_loop_streams,
    run_stream,
    serialize_frames,
)
from benchmarks.processes import (
    get_cpu_time_s,
    get_resident_memory_mb,
    pin_to_client_core,
    start_pinned_gateway,
)
from benchmarks.tables import format_table
from pupilserve.v1 import pupilserve_pb2 as pb

DURATION_S = float(os.environ.get("SOAK_S", 1_200))
WARM_UP_S = 120
CLIENT_COUNT = 16
LOAD_FRACTION = 0.8
CAPACITY_FRAMES_PER_CLIENT = 3_000
TRACKED_SOURCES = (pb.SOURCE_DETECTED, pb.SOURCE_PREDICTED)


async def run_client(address, messages, rate_hz, deadline_s, counts, rng):
    """Opens one stream of 1 to 10 s after another, and adds their totals to `counts`."""
    while time.monotonic() < deadline_s:
        frame_count, first_index = round(rate_hz * rng.uniform(1, 10)), rng.randrange(len(messages))
        responses = await run_stream(address, messages, frame_count, first_index, rate_hz)
        tracked_count = sum(
            response.frame_index == index and response.source in TRACKED_SOURCES
            for index, response in enumerate(responses)
        )
        counts.update(streams=1, frames=frame_count, lost=frame_count - tracked_count)


async def measure_capacity_hz(address, messages):
    start_s = time.monotonic()
    responses = await run_closed_loop_streams(
        address, messages, CLIENT_COUNT, CAPACITY_FRAMES_PER_CLIENT
    )
    return len(responses) / (time.monotonic() - start_s)


async def run_soak_test(gateway, messages):
    pid, address = gateway.process.pid, gateway.grpc_address
    capacity_hz = await measure_capacity_hz(address, messages)
    start_s, start_cpu_s = time.monotonic(), get_cpu_time_s(pid)
    rate_hz, deadline_s = LOAD_FRACTION * capacity_hz / CLIENT_COUNT, start_s + DURATION_S
    counts, rng, memory_mb = Counter(), random.Random(0), []
    async with asyncio.TaskGroup() as tasks:
        clients = [
            tasks.create_task(run_client(address, messages, rate_hz, deadline_s, counts, rng))
            for _ in range(CLIENT_COUNT)
        ]
        await asyncio.sleep(WARM_UP_S)
        while not all(client.done() for client in clients):
            memory_mb.append(get_resident_memory_mb(pid))
            await asyncio.sleep(1)
    elapsed_s = time.monotonic() - start_s
    return [
        ["Capacity, measured beforehand", f"{capacity_hz:,.0f} frames/s"],
        ["Sustained load", f"{counts['frames'] / elapsed_s:,.0f} frames/s"],
        ["Duration", f"{elapsed_s / 60:.1f} minutes"],
        ["Gateway CPU", f"{(get_cpu_time_s(pid) - start_cpu_s) / elapsed_s:.0%} of one core"],
        ["Streams", f"{counts['streams']:,}"],
        ["Frames lost or out of order", f"{counts['lost']} of {counts['frames']:,}"],
        [f"Memory after {WARM_UP_S} s of warm-up", f"{memory_mb[0]:.1f} MB"],
        ["Memory at its peak", f"{max(memory_mb):.1f} MB"],
        ["Memory at the end", f"{memory_mb[-1]:.1f} MB"],
        ["Memory growth from warm-up to the end", f"{memory_mb[-1] / memory_mb[0] - 1:.1%}"],
        ["Memory growth from warm-up to the peak", f"{max(memory_mb) / memory_mb[0] - 1:.1%}"],
    ]


def run_benchmark():
    if DURATION_S <= WARM_UP_S:
        raise SystemExit(f"SOAK_S={DURATION_S:g} must exceed the warm-up of {WARM_UP_S} s")
    messages = serialize_frames(load_teyed_frames())
    with pin_to_client_core(), start_pinned_gateway() as gateway:
        rows = uvloop.run(run_soak_test(gateway, messages))
    return {"soak": format_table(["Measure", "Result"], rows)}
