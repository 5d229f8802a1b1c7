"""The frames that the client has read from its source, and may have to resend."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from pupilserve.errors import InvalidInputError
from pupilserve.protocol import wire
from pupilserve.results import Result
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

Frames = Iterable[tuple[Image | bytes, float] | tuple[Image | bytes, float, Point | None]]


@dataclass(frozen=True)
class _Limit:
    frame_count: int
    size_bytes: int

    def is_reached(self, frame_count: int, size_bytes: int) -> bool:
        return frame_count >= self.frame_count or size_bytes >= self.size_bytes


_READ_AHEAD = _Limit(64, 32_000_000)
# Larger, because a camera continues to produce frames while the gateway is unreachable.
_INTERRUPTED_READ_AHEAD = _Limit(4_096, 128_000_000)
_CHECKPOINT_INTERVAL = _Limit(256, 16_000_000)


@dataclass(slots=True)
class _BufferedFrame:
    message: bytes
    """A serialised TrackBatch of this one frame. Concatenated messages parse as one batch."""
    error: str | None = None
    """Why the frame could not be serialised."""


class ReplayBuffer:
    """Retains every frame since the last checkpoint, so that any gateway can resume exactly.

    It reads `frames` on a separate thread, because a camera may block between frames.
    """

    def __init__(self, frames: Frames, config: pb.TrackConfig) -> None:
        self.result_count = 0
        self._config = config
        self._frames: deque[_BufferedFrame] = deque()
        self._first_index = 0  # the frame number of `_frames[0]`
        self._pending_bytes = 0  # of the frames that have no result yet
        self._attempt_id = 0
        self._last_calibration = ""
        self._read_ahead = _READ_AHEAD
        lock = threading.Lock()
        self._has_capacity, self._has_frames = threading.Condition(lock), threading.Condition(lock)
        self._is_source_exhausted = self._is_closed = False
        self._source_error: Exception | None = None
        threading.Thread(target=self._read_source, args=(frames,), daemon=True).start()

    @property
    def is_finished(self) -> bool:
        return self._is_source_exhausted and self.result_count == self._read_count

    @property
    def has_checkpoint(self) -> bool:
        return self._config.HasField("checkpoint")

    def get_max_frame_bytes(self) -> int:
        with self._has_frames:
            return max((len(frame.message) for frame in self._frames), default=0)

    def start_attempt(self) -> Iterator[bytes]:
        """The requests of a new stream: the configuration, the buffered frames, then new ones."""
        with self._has_frames:
            self._end_attempt()
            if self._read_ahead is _INTERRUPTED_READ_AHEAD:
                self._config.catch_up_frames = len(self._frames)
            config_message = pb.TrackBatch(config=self._config).SerializeToString()
            return self._generate_requests(config_message, self._attempt_id, self._first_index)

    def accept_results(self, messages: Iterable[pb.TrackResult]) -> list[Result]:
        """The results in `messages`, except the duplicates that resent frames produce."""
        with self._has_capacity:
            results = [
                self._accept_result(message)
                for message in messages
                if message.frame >= self.result_count
            ]
            self._read_ahead = _READ_AHEAD
            self._has_capacity.notify()
        return results

    def record_interruption(self) -> None:
        with self._has_capacity:
            self._end_attempt()
            self._read_ahead = _INTERRUPTED_READ_AHEAD
            self._has_capacity.notify()

    def discard_checkpoint(self) -> None:
        """The next attempt starts at the first frame with no result, and reports `state_lost`."""
        with self._has_capacity:
            self._discard_completed_frames()
            self._config.ClearField("checkpoint")
            self._config.first_frame = self.result_count
            if self._last_calibration:
                self._config.calibration = self._last_calibration

    def raise_source_error(self) -> None:
        """Raises the exception that `frames` raised, if any."""
        if self._source_error:
            raise self._source_error

    def close(self) -> None:
        with self._has_capacity:
            self._is_closed = True
            self._end_attempt()
            self._has_capacity.notify()

    @property
    def _read_count(self) -> int:
        return self._first_index + len(self._frames)

    def _end_attempt(self) -> None:
        self._attempt_id += 1
        self._has_frames.notify_all()

    def _discard_completed_frames(self) -> None:
        for _ in range(self.result_count - self._first_index):
            self._frames.popleft()
        self._first_index = self.result_count

    def _accept_result(self, message: pb.TrackResult) -> Result:
        result = wire.read_result(message)
        frame = self._frames[self.result_count - self._first_index]
        self.result_count += 1
        self._pending_bytes -= len(frame.message)
        if result.source in ("dropped", "rejected"):  # a replay must skip this frame too
            empty_frame = pb.Frame(timestamp_s=result.timestamp_s)
            frame.message = pb.TrackBatch(frames=[empty_frame]).SerializeToString()
        if result.calibration or result.calibration_problem:  # a failed fit clears the last one
            self._last_calibration = message.calibration
        if message.HasField("checkpoint"):
            self._config.checkpoint = message.checkpoint
            self._config.ClearField("first_frame")
            self._discard_completed_frames()
        return replace(result, source="rejected", error=frame.error) if frame.error else result

    def _generate_requests(
        self, config_message: bytes, attempt_id: int, index: int
    ) -> Iterator[bytes]:
        yield config_message
        while True:
            with self._has_frames:
                while (
                    attempt_id == self._attempt_id
                    and index == self._read_count
                    and not self._is_source_exhausted
                ):
                    self._has_frames.wait()
                if attempt_id != self._attempt_id or index == self._read_count:
                    return
                batch = _collect_batch(islice(self._frames, index - self._first_index, None))
            yield b"".join(batch)
            index += len(batch)

    def _read_source(self, frames: Frames) -> None:
        interval_count = interval_bytes = 0  # since the last request for a checkpoint
        try:
            for source_frame in frames:
                is_due = _CHECKPOINT_INTERVAL.is_reached(interval_count, interval_bytes)
                frame = _encode_frame(*source_frame, wants_checkpoint=is_due)
                interval_count = 0 if is_due else interval_count + 1
                interval_bytes = 0 if is_due else interval_bytes + len(frame.message)
                with self._has_capacity:
                    self._frames.append(frame)
                    self._pending_bytes += len(frame.message)
                    self._has_frames.notify_all()
                    while not self._is_closed and self._read_ahead.is_reached(
                        self._read_count - self.result_count, self._pending_bytes
                    ):
                        self._has_capacity.wait()
                    if self._is_closed:
                        return
        except Exception as error:  # raised to the caller after the preceding frames' results
            self._source_error = error
        finally:
            with self._has_frames:
                self._is_source_exhausted = True
                self._has_frames.notify_all()


def _collect_batch(unsent_frames: Iterator[_BufferedFrame]) -> list[bytes]:
    """The first frame, and as many following ones as fit within the limits of a batch."""
    batch = [next(unsent_frames).message]
    size_bytes = len(batch[0])
    for frame in islice(unsent_frames, wire.MAX_BATCH_FRAMES - 1):
        size_bytes += len(frame.message)
        if size_bytes > wire.MAX_BATCH_BYTES:
            break
        batch.append(frame.message)
    return batch


def _encode_frame(
    image: Image | bytes,
    timestamp_s: float,
    target: Point | None = None,
    *,
    wants_checkpoint: bool = False,
) -> _BufferedFrame:
    request, error_message = pb.TrackBatch(), None
    frame = request.frames.add(wants_checkpoint=wants_checkpoint)
    frame.timestamp_s = timestamp_s
    try:
        wire.write_target(target, frame)
        wire.write_image(image, frame.image)
    except InvalidInputError as error:
        error_message = str(error)  # the frame is sent with no image, to preserve the numbering
    return _BufferedFrame(request.SerializeToString(), error_message)
