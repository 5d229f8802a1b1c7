"""Decodes and processes one image, on the event loop or a worker thread, and times each stage."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

from pupilserve.gateway.metrics import LatencyHistogram
from pupilserve.inference.engine import Engine
from pupilserve.inference.generators import InferenceGenerator, run_inference, run_inference_async
from pupilserve.vision.images import Image, decode_image, read_pixel_count

# A file within both limits is decoded on the event loop.
_MAX_INLINE_PIXELS, _MAX_INLINE_BYTES = 400_000, 400_000
_LARGE_IMAGE_PIXELS = 4_000_000


@dataclass(slots=True)
class Timing:
    histograms_by_stage: dict[str, LatencyHistogram]
    arrival_s: float
    processing_s: float = 0.0
    """Set by `ImageRunner.process_image`. It excludes the time in the queue."""


class ImageRunner:
    def __init__(self, engine: Engine, max_pixels: int) -> None:
        self._engine, self._max_pixels = engine, max_pixels
        # With a remote engine, the threads mostly wait for I/O.
        self._executor = ThreadPoolExecutor(16 if engine.is_remote else 2)
        # A separate queue, so that large images delay nothing else and are decoded one at a time.
        self._large_image_executor = ThreadPoolExecutor(1)

    async def process_image[T](
        self,
        content: Image | bytes,
        process: Callable[[Image], InferenceGenerator[T]],
        timing: Timing,
        use_thread: bool = False,
    ) -> T:
        """Decodes `content` if it is an encoded file, and runs `process` on the pixels."""
        executor = self._executor if use_thread else None
        if isinstance(content, bytes):
            executor = await self._select_executor(content) or executor
        generator = _process_with_timing(content, process, timing)
        if executor is None:
            return await run_inference_async(generator, self._engine.run_model)
        job = executor.submit(run_inference, generator, self._engine.run_model_blocking)
        future = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            # A running thread cannot be cancelled. Waiting for it means that it still counts
            # against the limits, and that the event loop outlives its calls to the engine.
            job.cancel()
            await asyncio.gather(future, return_exceptions=True)
            raise

    async def convert_file[T](self, encoded: bytes, convert: Callable[[bytes], T]) -> T:
        """Validates the image's size, and runs `convert` on a worker thread."""
        executor = await self._select_executor(encoded) or self._executor
        return await asyncio.wrap_future(executor.submit(convert, encoded))

    async def _select_executor(self, encoded: bytes) -> ThreadPoolExecutor | None:
        """Validates the size in the file's header. None means the event loop."""
        if len(encoded) > _MAX_INLINE_BYTES:  # even the header may be slow to parse
            job = self._executor.submit(read_pixel_count, encoded, self._max_pixels)
            pixel_count = await asyncio.wrap_future(job)
        elif (pixel_count := read_pixel_count(encoded, self._max_pixels)) <= _MAX_INLINE_PIXELS:
            return None
        return self._large_image_executor if pixel_count > _LARGE_IMAGE_PIXELS else self._executor

    def close(self) -> None:
        for executor in (self._executor, self._large_image_executor):
            executor.shutdown(wait=False, cancel_futures=True)


def _process_with_timing[T](
    content: Image | bytes, process: Callable[[Image], InferenceGenerator[T]], timing: Timing
) -> InferenceGenerator[T]:
    histograms, start_s = timing.histograms_by_stage, perf_counter()
    histograms["queue"].record_duration(start_s - timing.arrival_s)
    generator = process(decode_image(content) if isinstance(content, bytes) else content)
    histograms["decode"].record_duration(perf_counter() - start_s)
    try:
        request = next(generator)
        while True:
            request_s = perf_counter()
            output = yield request
            histograms[request[0]].record_duration(perf_counter() - request_s)
            request = generator.send(output)
    except StopIteration as stop:
        end_s = perf_counter()
        histograms["total"].record_duration(end_s - timing.arrival_s)
        timing.processing_s = end_s - start_s
        result: T = stop.value
        return result
