"""gRPC streams of pre-serialised messages, so that the client uses little CPU time."""

import asyncio
import random
import time
from functools import cache
from itertools import chain
from typing import NamedTuple

import cv2
import grpc
import numpy as np

from benchmarks.data import load_labels
from pupilserve.synthetic.clips import Clip
from pupilserve.v1 import pupilserve_pb2 as pb
from tests.support import create_frame_request

TRACK_METHOD = "/pupilserve.v1.Pupils/Track"
TRACK_BATCHES_METHOD = "/pupilserve.v1.Pupils/TrackBatches"
CHECKPOINT_INTERVAL_FRAMES = 200  # about `Client`'s interval at this frame size
CONNECT_ALLOWANCE_S = 0.3
MAX_START_JITTER_S = 0.1


class Response(NamedTuple):
    latency_s: float
    frame_index: int
    source: int


@cache
def load_teyed_frames():
    """The teyed recording at 320x240, with its timestamps at 25 Hz."""
    images = (cv2.resize(label.load_image(), (320, 240)) for label in load_labels("eye/teyed"))
    return [(image, index / 25) for index, image in enumerate(images)]


@cache
def render_120_hz_frames():
    """Eight seconds at 320x240, with saccades and two blinks."""
    clip = Clip(8, 120, saccade_px=(10, 60), closures_s=((2, 0.25), (6, 0.25)), dilation=0.2)
    return [(image, timestamp_s) for image, timestamp_s, _ in clip.render_frames()]


def serialize_frames(frames):
    """One message per frame. On the wire, such a `TrackRequest` is also a valid `TrackBatch`."""
    requests = [create_frame_request(*frame) for frame in frames]
    for request in requests[::CHECKPOINT_INTERVAL_FRAMES]:
        request.frame.wants_checkpoint = True
    return [request.SerializeToString() for request in requests]


async def run_stream(
    address, messages, frame_count, first_index=0, rate_hz=None, live=False, start_s=None
):
    """Sends `frame_count` of `messages`, cyclically from `first_index`. Returns the `Response`s.

    With `rate_hz`, frames are sent on a schedule from `start_s` (open loop). Otherwise each is
    sent after the previous result (closed loop).
    """
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        await channel.channel_ready()
        call, send_times_s, responses = channel.stream_stream(TRACK_BATCHES_METHOD)(), [], []
        if live:
            await call.write(pb.TrackBatch(config={"live": True}).SerializeToString())

        async def send_frame(index, send_time_s):
            send_times_s.append(send_time_s)
            await call.write(messages[(first_index + index) % len(messages)])

        async def receive_results():
            content, now_s = await call.read(), time.perf_counter()
            for result in pb.TrackResults.FromString(content).results:
                latency_s = now_s - send_times_s[len(responses)]
                responses.append(Response(latency_s, result.frame, result.source))

        async def send_on_schedule():
            first_due_s = start_s or time.perf_counter()
            for index in range(frame_count):
                due_s = first_due_s + index / rate_hz
                await asyncio.sleep(due_s - time.perf_counter())
                # The latency includes any delay in sending, to avoid coordinated omission.
                await send_frame(index, min(due_s, time.perf_counter()))

        async with asyncio.TaskGroup() as tasks:
            if rate_hz:
                tasks.create_task(send_on_schedule())
            while len(responses) < frame_count:
                if not rate_hz:
                    await send_frame(len(responses), time.perf_counter())
                await receive_results()
        await call.done_writing()
        assert await call.read() is grpc.aio.EOF
    return responses


async def run_closed_loop_streams(address, messages, stream_count, frame_count):
    streams = (
        run_stream(address, messages, frame_count, first_index)
        for first_index in _get_first_indices(stream_count)
    )
    return list(chain(*await asyncio.gather(*streams)))


async def run_live_streams(address, messages, stream_count, frame_count, rate_hz):
    """The streams start at random phases, after all have connected."""
    rng, connected_s = random.Random(0), time.perf_counter() + CONNECT_ALLOWANCE_S
    streams = (
        run_stream(
            *(address, messages, frame_count, first_index, rate_hz),
            live=True,
            start_s=connected_s + rng.uniform(0, MAX_START_JITTER_S),
        )
        for first_index in _get_first_indices(stream_count)
    )
    return list(chain(*await asyncio.gather(*streams)))


def _get_first_indices(stream_count):
    """Evenly spaced, so that concurrent streams send different frames."""
    return [index * len(load_teyed_frames()) // stream_count for index in range(stream_count)]


def compute_latency_percentiles_ms(responses):
    """The median and the 99th percentile."""
    return np.percentile([response.latency_s for response in responses], [50, 99]) * 1e3
