"""One stream of frames on any transport: resumption, ordering, time slicing and idle timeout."""

import asyncio
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Protocol

from pupilserve.errors import IdleError, InvalidInputError, UnavailableError
from pupilserve.gateway.frame_queue import Frame, FrameQueue, LiveFrameQueue
from pupilserve.gateway.metrics import TransportLabel
from pupilserve.gateway.runner import Timing
from pupilserve.gateway.service import InferenceService
from pupilserve.results import Result
from pupilserve.tracking.options import TrackingOptions
from pupilserve.tracking.track import Track

_IDLE_CHECK_INTERVAL_S = 0.25
_DRAIN_IDLE_TIMEOUT_S = 0.25
# After this much processing, a stream sends its results and yields to the other streams.
_TIME_SLICE_S = 0.002
# Slower live frames use a worker thread, so that the event loop can read ahead and drop frames.
_MAX_INLINE_PROCESSING_S = 0.0003

FrameResponse = tuple[Result, bytes | None]
"""A frame's result, and the checkpoint after that frame if the client requested one."""


@dataclass(frozen=True)
class StreamConfig:
    """The content of a stream's first message."""

    options: TrackingOptions
    live: bool = False
    first_frame: int | None = None
    checkpoint: bytes | None = None
    catch_up_frames: int = 0


class StreamTransport(Protocol):
    label: TransportLabel

    async def read_config(self) -> StreamConfig: ...

    async def accept_stream(self) -> None:
        """Signals to the client that its configuration was accepted."""

    async def read_frames(self) -> list[Frame]:
        """The frames of the next message. Empty at the end of the stream."""

    async def write_responses(self, responses: list[FrameResponse]) -> None: ...


class Stream:
    def __init__(self, service: InferenceService, transport: StreamTransport) -> None:
        self._service, self._transport = service, transport
        self._histograms = service.metrics.latency[transport.label]
        self._timeout = asyncio.timeout(None)
        self._idle_since_s: float | None = perf_counter()  # None while frames are being processed
        self._live_queue: LiveFrameQueue | None = None
        self._catch_up_count = 0
        self._must_report_state_lost = False

    async def serve_client(self) -> None:
        """Responds to every frame, until the client finishes or an error ends the stream."""
        service, transport = self._service, self._transport
        try:
            async with self._timeout:
                self._check_idle_timeout()
                with service.admit_pending_stream(transport.label):
                    config = await transport.read_config()
                service.require_readiness()
                with service.admit_session():
                    track = self._create_track(config)
                    await transport.accept_stream()
                    await self._process_frames(track, config)
        except TimeoutError as error:
            service.require_readiness()  # while draining, the status is `unavailable`
            timeout_s = service.settings.idle_timeout_s
            raise IdleError(f"the client sent and read nothing for {timeout_s:g} s") from error
        finally:
            self._idle_timer.cancel()

    def _create_track(self, config: StreamConfig) -> Track:
        track = Track(self._service.detectors, config.options, config.checkpoint)
        resumed_streams = self._service.metrics.resumed_streams
        if config.checkpoint is not None:
            if config.first_frame not in (None, track.next_frame):
                raise InvalidInputError(
                    f"the checkpoint resumes at frame {track.next_frame},"
                    f" but first_frame is {config.first_frame}"
                )
            resumed_streams["checkpoint"].inc()
        elif config.first_frame:
            track.next_frame = config.first_frame
            self._must_report_state_lost = True
            resumed_streams["lost"].inc()
        return track

    def _check_idle_timeout(self) -> None:
        """Polls, because rescheduling a timer for every frame would cost more."""
        service = self._service
        is_draining = service.drain_start_s is not None
        timeout_s = _DRAIN_IDLE_TIMEOUT_S if is_draining else service.settings.idle_timeout_s
        if self._idle_since_s and perf_counter() - self._idle_since_s > timeout_s:
            self._timeout.reschedule(0)
        else:
            loop = asyncio.get_running_loop()
            self._idle_timer = loop.call_later(_IDLE_CHECK_INTERVAL_S, self._check_idle_timeout)

    async def _read_frames(self) -> list[Frame]:
        """After SIGTERM, the client has half of `grace_period_s` to send its in-flight frames."""
        start_s = self._service.drain_start_s
        if start_s and perf_counter() - start_s > self._service.settings.grace_period_s / 2:
            raise UnavailableError("the gateway is shutting down")
        return await self._transport.read_frames()

    async def _process_frames(self, track: Track, config: StreamConfig) -> None:
        """A live stream is lossless for its first `catch_up_frames` frames."""
        self._catch_up_count, lossless_queue = config.catch_up_frames, FrameQueue(self._read_frames)
        while self._catch_up_count > 0 or not config.live:
            if not await lossless_queue.wait_for_frames():
                return
            await self._run_time_slice(track, lossless_queue)
        live_queue = LiveFrameQueue(self._read_frames, self._service.settings.live_queue_frames)
        live_queue.frames.extend(lossless_queue.frames)
        lossless_queue.frames.clear()
        self._live_queue = live_queue
        # Not a task group, which would wrap the errors that determine the stream's status.
        reader = asyncio.create_task(live_queue.read_ahead())
        try:
            while await live_queue.wait_for_frames():
                await self._run_time_slice(track, live_queue)
        finally:
            reader.cancel()

    async def _run_time_slice(self, track: Track, queue: FrameQueue) -> None:
        self._idle_since_s = None
        responses: list[FrameResponse] = []
        frames, deadline_s = queue.frames, perf_counter() + _TIME_SLICE_S
        while not responses or (frames and perf_counter() < deadline_s):
            frame = frames.popleft()
            result = await self._process_frame(track, frame)
            if self._must_report_state_lost:
                result, self._must_report_state_lost = replace(result, state_lost=True), False
            responses.append((result, track.save_checkpoint() if frame.wants_checkpoint else None))
            self._catch_up_count -= 1
        self._idle_since_s = perf_counter()
        await self._transport.write_responses(responses)

    async def _process_frame(self, track: Track, frame: Frame) -> Result:
        service, live_queue = self._service, self._live_queue
        content, at_s = frame.content, frame.timestamp_s
        # While catching up, a frame with no image is one that the previous stream dropped.
        if content is None or (
            self._catch_up_count > 0 and isinstance(content, bytes) and not content
        ):
            result = track.skip_frame(at_s, "dropped")
        elif isinstance(content, InvalidInputError):
            result = track.skip_frame(at_s, "rejected", str(content))
        else:
            timing = Timing(self._histograms, frame.arrival_s)
            use_thread = (
                live_queue is not None
                and live_queue.mean_processing_s > _MAX_INLINE_PROCESSING_S
                and not service.engine.is_remote
            )
            try:
                result = await service.runner.process_image(
                    content,
                    lambda image: track.process_frame(image, at_s, frame.target),
                    timing,
                    use_thread,
                )
            except InvalidInputError as error:
                result = track.skip_frame(at_s, "rejected", str(error))
            if live_queue and timing.processing_s:
                live_queue.record_processing_time(timing.processing_s)
        service.metrics.frame_counts[result.source] += 1
        if result.error:
            service.metrics.errors[InvalidInputError.kind].inc()
        return result
