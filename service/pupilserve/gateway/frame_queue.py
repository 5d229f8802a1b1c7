"""A stream's pending frames, and the policy by which a live stream drops them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice

from pupilserve.errors import InvalidInputError
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

# A backlog within both limits is retained: dropping it would lose frames and save no latency.
_MAX_BACKLOG_S = 0.004
_MAX_BACKLOG_BYTES = 3_000_000
# Includes dropped frames, which stay queued until their results are sent.
_MAX_QUEUE_LENGTH = 256
# The processing time is an exponential moving average. Samples are clamped to a multiple of it,
# so that one scheduling stall does not make the stream appear slow.
_SMOOTHING_FACTOR = 0.25
_MAX_SAMPLE_RATIO = 4


@dataclass(slots=True)
class Frame:
    content: Image | bytes | InvalidInputError | None
    """Pixels, an encoded file, the reason for rejecting the frame, or None if it was dropped."""
    timestamp_s: float
    arrival_s: float
    target: Point | None = None
    wants_checkpoint: bool = False

    @property
    def size_bytes(self) -> int:
        content = self.content
        return len(content) if isinstance(content, bytes) else getattr(content, "nbytes", 0)


FrameReader = Callable[[], Awaitable[list[Frame]]]


class FrameQueue:
    """Lossless: it reads only when empty, so the transport's flow control applies backpressure."""

    def __init__(self, read_frames: FrameReader) -> None:
        self.frames: deque[Frame] = deque()
        self._read_frames = read_frames

    async def wait_for_frames(self) -> bool:
        """True once `frames` is not empty, or False at the end of the stream."""
        if not self.frames:
            self.frames.extend(await self._read_frames())
        return bool(self.frames)


class LiveFrameQueue(FrameQueue):
    """It reads ahead, and retains the content of only the newest frames."""

    def __init__(self, read_frames: FrameReader, min_retained_count: int) -> None:
        super().__init__(read_frames)
        self.mean_processing_s = 0.0
        self._min_retained_count = min_retained_count
        self._has_input, self._has_capacity = asyncio.Event(), asyncio.Event()
        self._has_ended = False
        self._read_error: Exception | None = None

    async def read_ahead(self) -> None:
        """Fills the queue until the stream ends. Run it as a task."""
        try:
            while frames := await self._read_frames():
                self.frames.extend(frames)
                self._drop_oldest_frames()
                self._has_input.set()
                while len(self.frames) >= _MAX_QUEUE_LENGTH:
                    self._has_capacity.clear()
                    await self._has_capacity.wait()
        except Exception as error:  # `wait_for_frames` raises it after the preceding frames
            self._read_error = error
        self._has_ended = True
        self._has_input.set()

    async def wait_for_frames(self) -> bool:
        self._has_capacity.set()
        while not self.frames and not self._has_ended:
            self._has_input.clear()
            await self._has_input.wait()
        if self._read_error and not self.frames:
            raise self._read_error
        return bool(self.frames)

    def record_processing_time(self, processing_s: float) -> None:
        mean_s = self.mean_processing_s or processing_s
        sample_s = min(processing_s, _MAX_SAMPLE_RATIO * mean_s)
        self.mean_processing_s = mean_s + _SMOOTHING_FACTOR * (sample_s - mean_s)
        self._drop_oldest_frames()

    def _drop_oldest_frames(self) -> None:
        if len(self.frames) <= self._min_retained_count:
            return
        retained_count = retained_bytes = 0
        for frame in reversed(self.frames):
            retained_bytes += frame.size_bytes
            if retained_count >= self._min_retained_count and (
                retained_bytes > _MAX_BACKLOG_BYTES
                or (retained_count + 1) * self.mean_processing_s > _MAX_BACKLOG_S
            ):
                break
            retained_count += 1
        for frame in islice(self.frames, len(self.frames) - retained_count):
            frame.content = None
