"""The transport-independent service: readiness, admission control and single-image requests."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from time import perf_counter

from pupilserve.errors import IdleError, OverloadedError, UnavailableError
from pupilserve.gateway.authentication import Authenticator
from pupilserve.gateway.metrics import Metrics, TransportLabel
from pupilserve.gateway.runner import ImageRunner, Timing
from pupilserve.gateway.settings import Settings
from pupilserve.inference.engine import Engine
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.protocol.replies import EyeReply, FacesReply
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.images import Image

logger = logging.getLogger(__name__)


class InferenceService:
    def __init__(self, settings: Settings, engine: Engine, authenticator: Authenticator) -> None:
        self.settings, self.engine, self.authenticator = settings, engine, authenticator
        self.detectors = Detectors(engine.repository)
        self.runner = ImageRunner(engine, settings.max_pixels)
        self.drain_start_s: float | None = None
        self._engine_errors = ["the engine has not been checked yet"]
        self._session_count = 0
        self._pending_stream_counts: Counter[TransportLabel] = Counter()
        self._request_timeouts: set[asyncio.Timeout] = set()  # one for each admitted request
        self._request_bytes = 0
        self.metrics = Metrics([model.name for model in self.detectors.list_models()])
        self.metrics.open_sessions.set_function(lambda: self._session_count)
        self.metrics.max_sessions.set(settings.max_sessions)
        self.metrics.ready.set_function(lambda: not self.readiness_errors)

    @property
    def readiness_errors(self) -> list[str]:
        """Empty if the gateway is ready."""
        return ["the gateway is shutting down"] if self.drain_start_s else self._engine_errors

    @property
    def is_idle(self) -> bool:
        return not self._request_timeouts and not self._session_count

    async def update_readiness(self) -> None:
        errors = await self.engine.get_readiness_errors()
        if errors and errors != self._engine_errors:
            logger.warning("not ready: %s", "; ".join(errors))
        if self._engine_errors and not errors:
            logger.info("ready")
        self._engine_errors = errors

    def require_readiness(self) -> None:
        if errors := self.readiness_errors:
            raise UnavailableError("; ".join(errors))

    def cancel_requests(self) -> None:
        for timeout in self._request_timeouts:
            if not timeout.expired():
                timeout.reschedule(0)

    async def close(self) -> None:
        self.runner.close()
        await self.engine.close()

    @contextmanager
    def admit_pending_stream(self, transport: TransportLabel) -> Iterator[None]:
        """Counts a stream until its first message. It has no session yet, so a separate limit."""
        limit = self.settings.max_sessions
        if self._pending_stream_counts[transport] >= limit:
            raise OverloadedError(f"{limit} streams have not sent a first message; retry later")
        self._pending_stream_counts[transport] += 1
        try:
            yield
        finally:
            self._pending_stream_counts[transport] -= 1

    @contextmanager
    def admit_session(self) -> Iterator[None]:
        """Reserves one of `max_sessions` slots for an open stream."""
        if self._session_count >= self.settings.max_sessions:
            raise OverloadedError(f"all {self.settings.max_sessions} sessions are in use")
        self._session_count += 1
        try:
            yield
        finally:
            self._session_count -= 1

    @asynccontextmanager
    async def admit_request(self) -> AsyncIterator[Callable[[int], None]]:
        """Reserves one of `max_requests` slots before the body is read.

        Yields a callback that takes each chunk's size. It raises `OverloadedError` if all requests
        together exceed `max_request_bytes`, unless this request is the only one with any bytes.
        """
        settings, reserved_bytes = self.settings, 0

        def reserve_bytes(size_bytes: int) -> None:
            nonlocal reserved_bytes
            reserved_bytes += size_bytes
            self._request_bytes += size_bytes
            if self._request_bytes > max(settings.max_request_bytes, reserved_bytes):
                raise OverloadedError(
                    f"pending images exceed {settings.max_request_bytes:,} bytes; retry later"
                )

        self.require_readiness()
        if len(self._request_timeouts) >= settings.max_requests:
            raise OverloadedError(f"{settings.max_requests} images are pending; retry later")
        try:
            async with asyncio.timeout(settings.idle_timeout_s) as timeout:
                self._request_timeouts.add(timeout)
                yield reserve_bytes
        except TimeoutError as error:
            self.require_readiness()  # `cancel_requests` also expires the timeout
            raise IdleError(f"the request timed out after {settings.idle_timeout_s:g} s") from error
        finally:
            self._request_timeouts.discard(timeout)
            self._request_bytes -= reserved_bytes

    async def detect_pupil(self, content: Image | bytes, transport: TransportLabel) -> EyeReply:
        def create_reply(image: Image) -> InferenceGenerator[EyeReply]:
            detection = yield from self.detectors.pupil_detector.detect_pupil(image)
            return EyeReply.from_image(image, detection.pupil)

        timing = Timing(self.metrics.latency[transport], perf_counter())
        return await self.runner.process_image(content, create_reply, timing)

    async def locate_faces(
        self,
        content: Image | bytes,
        boxes: Sequence[Sequence[float]],
        min_face_px: float | None,
        transport: TransportLabel,
    ) -> FacesReply:
        def create_reply(image: Image) -> InferenceGenerator[FacesReply]:
            locator = self.detectors.face_locator
            faces = yield from locator.locate_faces(image, boxes or None, min_face_px)
            return FacesReply.from_image(image, faces)

        timing = Timing(self.metrics.latency[transport], perf_counter())
        return await self.runner.process_image(content, create_reply, timing, use_thread=True)
