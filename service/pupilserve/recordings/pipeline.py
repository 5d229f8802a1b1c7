"""The streaming pass over one recording: open frame sources in, rows out to a writer."""

import copy
import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple

from pupilserve.errors import InvalidInputError, PupilserveError
from pupilserve.events.closures import PendingClosureTracker
from pupilserve.recordings.frames import Frame, FrameSource
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.postprocessing import postprocess_rows
from pupilserve.recordings.prefetch import FramePrefetcher
from pupilserve.recordings.sources.targets import TargetSchedule
from pupilserve.recordings.statistics import RecordingStatistics, Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.results import Result
from pupilserve.tracking.options import TrackingOptions
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

TrackFunction = Callable[[Iterable[tuple[Image, float, Point | None]]], Iterator[Result]]
"""`Tracker.track` or `Client.track`."""
StopCallback = Callable[[], str | None]
"""Returns the reason to stop now, or None to continue."""
_TrackedFrame = tuple[Frame, Sequence[Row]]


class Pipeline(NamedTuple):
    """`options` and `track_functions` have one element for each of `info.eyes`."""

    info: RecordingInfo
    sources: Sequence[FrameSource]
    options: Sequence[TrackingOptions]
    track_functions: Sequence[TrackFunction]
    targets: TargetSchedule | None
    get_stop_reason: StopCallback


def run_pipeline(pipeline: Pipeline, open_writer: Callable[[], Writer]) -> Summary:
    """Calls `open_writer` only when every eye has its first result.

    A source or tracking error before that is raised. A later one is the summary's `stop_reason`.
    """
    eyes = pipeline.info.eyes
    with ExitStack() as stack:
        streams = []
        for camera_index, source in enumerate(pipeline.sources):
            eye_indices = [i for i, eye in enumerate(eyes) if eye.camera_index == camera_index]
            prefetcher = FramePrefetcher(source, len(eye_indices), pipeline.get_stop_reason)
            stack.callback(prefetcher.close)
            streams += [
                _EyeStream(pipeline, eye_index, prefetcher, consumer_index)
                for consumer_index, eye_index in enumerate(eye_indices)
            ]
        origin_s = min(stream.start_tracking() for stream in streams)
        statistics = tuple(RecordingStatistics(i, eye, origin_s) for i, eye in enumerate(eyes))
        eye_rows = list(map(_EyeStream.iter_rows, streams, statistics))
        merge_rows = _merge_by_frame if len(pipeline.sources) == 1 else _merge_by_time
        writer = open_writer()
        stop_reason = "it was aborted"
        try:
            rows = _dispatch_frames(merge_rows(eye_rows), writer)
            for row in postprocess_rows(rows, pipeline.info, pipeline.options):
                writer.write_row(row)
            reasons = (stream.stop_reason for stream in streams if stream.stop_reason)
            stop_reason = "; ".join(dict.fromkeys(reasons))
        finally:
            summary = Summary(statistics, stop_reason or None)
            writer.close(summary)
        return summary


def _merge_by_frame(eye_rows: Sequence[Iterator[tuple[Frame, Row]]]) -> Iterator[_TrackedFrame]:
    """For eyes that share a camera."""
    for pairs in zip_longest(*eye_rows):
        frames, rows = zip(*filter(None, pairs), strict=True)
        yield frames[0], rows


def _merge_by_time(eye_rows: Sequence[Iterator[tuple[Frame, Row]]]) -> Iterator[_TrackedFrame]:
    """For eyes that have separate cameras."""
    for frame, row in heapq.merge(*eye_rows, key=lambda pair: pair[1].elapsed_s):
        yield frame, (row,)


def _dispatch_frames(tracked_frames: Iterator[_TrackedFrame], writer: Writer) -> Iterator[Row]:
    for frame, rows in tracked_frames:
        writer.write_frame(frame, rows)
        yield from rows


class _EyeStream:
    """Tracks one eye, and pairs each result with its frame."""

    def __init__(
        self, pipeline: Pipeline, eye_index: int, prefetcher: FramePrefetcher, consumer_index: int
    ) -> None:
        self._pipeline, self._prefetcher = pipeline, prefetcher
        self._in_flight: deque[Frame] = deque()  # a client reads frames ahead of their results
        inputs = self._iter_inputs(prefetcher.iter_frames(consumer_index))
        self._pairs = self._attach_frames(pipeline.track_functions[eye_index](inputs))
        self.stop_reason: str | None = None

    def start_tracking(self) -> float:
        """Tracks the first frame and returns its timestamp.

        Raises if the tracker rejects a readable first frame, as it would reject all the others.
        """
        name = self._pipeline.info.name
        if (first_pair := next(self._pairs, None)) is None:
            raise InvalidInputError(self.stop_reason or f"{name} has no frames")
        frame, result = first_pair
        if result.source == "rejected" and not frame.error:
            raise InvalidInputError(f"{name}: {result.error}")
        self._pairs = chain([first_pair], self._pairs)
        return frame.timestamp_s

    def iter_rows(self, statistics: RecordingStatistics) -> Iterator[tuple[Frame, Row]]:
        """During a closure each row is delayed by one frame, as the last row must report it."""
        pending, delayed = PendingClosureTracker(), None
        for frame, result in self._pairs:
            if delayed:
                yield delayed
            pending.add_result(result)
            delayed = (frame, statistics.add_frame(frame, result))
            if not pending.closure:
                yield delayed
                delayed = None
        if delayed and pending.closure:
            statistics.add_final_closure(pending.closure, delayed[1])
            yield delayed

    def _iter_inputs(self, frames: Iterator[Frame]) -> Iterator[tuple[Image, float, Point | None]]:
        targets = self._pipeline.targets
        # The tracker uses a target only after it has ended, so the last frame has no target.
        pairs = pairwise(chain(frames, [None])) if targets else ((frame, None) for frame in frames)
        for frame, next_frame in pairs:
            assert frame
            self._in_flight.append(frame)
            target = targets.get_target(frame.timestamp_s) if targets and next_frame else None
            yield frame.image, frame.timestamp_s, target

    def _attach_frames(self, results: Iterator[Result]) -> Iterator[tuple[Frame, Result]]:
        try:
            for result in results:
                frame = self._in_flight.popleft()
                yield frame, copy.replace(result, error=frame.error) if frame.error else result
            if reason := self._pipeline.get_stop_reason():
                # Stopping is the normal end of a live source.
                self.stop_reason = None if self._pipeline.info.is_live else reason
            elif self._prefetcher.error:
                raise self._prefetcher.error
        except (PupilserveError, OSError) as error:
            self.stop_reason = str(error)
            self._prefetcher.close()  # otherwise its other consumer would wait for this one
