import asyncio

import pytest

from pupilserve.gateway.frame_queue import Frame, LiveFrameQueue


def create_reader(messages):
    """Returns each of `messages` in turn, or raises it, and then ends the stream."""
    iterator = iter(messages)

    async def read_frames():
        message = next(iterator, [])
        if isinstance(message, Exception):
            raise message
        return message

    return read_frames


@pytest.mark.parametrize(
    ("processing_s", "size_bytes", "retained_count"),
    [(0.01, 10, 2), (0.0009, 10, 4), (0.0001, 10, 10), (0.0001, 900_000, 3)],
)
def test_live_queue_retains_the_newest_frames(processing_s, size_bytes, retained_count):
    frames = [Frame(bytes(size_bytes), index / 100, 0.0) for index in range(10)]
    queue = LiveFrameQueue(create_reader([frames]), min_retained_count=2)
    queue.record_processing_time(processing_s)
    asyncio.run(queue.read_ahead())
    expected = [False] * (10 - retained_count) + [True] * retained_count
    assert [frame.content is not None for frame in queue.frames] == expected


def test_one_stall_has_a_bounded_effect_on_the_mean():
    queue = LiveFrameQueue(create_reader([]), min_retained_count=2)
    queue.record_processing_time(0.001)
    queue.record_processing_time(1.0)
    assert queue.mean_processing_s < 0.002


def test_read_error_is_raised_after_the_preceding_frames():
    reader = create_reader([[Frame(b"x", 0.0, 0.0)], ConnectionResetError()])
    queue = LiveFrameQueue(reader, min_retained_count=2)
    asyncio.run(queue.read_ahead())
    assert asyncio.run(queue.wait_for_frames())
    queue.frames.popleft()
    with pytest.raises(ConnectionResetError):
        asyncio.run(queue.wait_for_frames())
