"""Reads a frame source on a separate thread, so that decoding overlaps with tracking."""

import queue
import threading
import time
from collections.abc import Callable, Iterator

from pupilserve.recordings.frames import Frame, FrameSource, create_error_frame

_MAX_PREFETCHED_FRAMES = 16
# Arrival times are accurate only if the producer never blocks, so for such a source the queue is
# bounded by this size instead, and frames beyond it are rejected.
_MAX_LIVE_QUEUE_BYTES = 256_000_000
_POLL_INTERVAL_S = 0.1
_JOIN_TIMEOUT_S = 1


class FramePrefetcher:
    """Sends every frame to each consumer. Consumers must stay within a few frames of each other."""

    def __init__(
        self, source: FrameSource, consumer_count: int, is_stopped: Callable[[], object]
    ) -> None:
        self.error: Exception | None = None
        """The exception that ended the source, to report after the frames before it."""
        self._may_block = not (source.clock and source.clock.is_arrival_time)
        self._is_stopped, self._is_closed = is_stopped, False
        self._queues = [queue.SimpleQueue[Frame | None]() for _ in range(consumer_count)]
        self._has_capacity = threading.Event()
        self._thread = threading.Thread(target=self._fill_queues, args=[source.frames], daemon=True)
        self._thread.start()

    def iter_frames(self, consumer_index: int) -> Iterator[Frame]:
        frame_queue = self._queues[consumer_index]
        low_water_mark = _MAX_PREFETCHED_FRAMES // 2
        while not (self._is_stopped() or self._is_closed):
            try:
                frame = frame_queue.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if frame is None:
                return
            # Waking the producer once for several frames costs less than waking it for every one.
            if not self._has_capacity.is_set() and frame_queue.qsize() <= low_water_mark:
                self._has_capacity.set()
            yield frame

    def close(self) -> None:
        self._is_closed = True
        self._has_capacity.set()
        self._thread.join(_JOIN_TIMEOUT_S)  # a thread blocked on a stalled stream is abandoned

    def _fill_queues(self, frames: Iterator[Frame]) -> None:
        try:
            for frame in frames:
                if (
                    not self._may_block
                    and self._get_queue_length() * frame.image.nbytes > _MAX_LIVE_QUEUE_BYTES
                ):
                    frame = create_error_frame("tracking fell behind the camera", frame.timestamp_s)
                frame = frame._replace(captured_s=time.monotonic())
                for frame_queue in self._queues:
                    frame_queue.put(frame)
                while (
                    self._may_block
                    and not self._is_closed
                    and self._get_queue_length() >= _MAX_PREFETCHED_FRAMES
                ):
                    self._has_capacity.clear()
                    self._has_capacity.wait(_POLL_INTERVAL_S)
                if self._is_closed:
                    return
        except Exception as error:
            self.error = error
        finally:
            for frame_queue in self._queues:
                frame_queue.put(None)

    def _get_queue_length(self) -> int:
        return max(frame_queue.qsize() for frame_queue in self._queues)
