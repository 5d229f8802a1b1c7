"""PERCLOS: the closed fraction of the tracked time in a rolling window."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from pupilserve.bounds import Duration
from pupilserve.results import EyeState

_BUCKET_COUNT = 120
_MIN_TRACKED_S = 10  # over a shorter time, one blink would indicate drowsiness
_TOLERANCE_S = 1e-6


@dataclass(slots=True)
class Perclos:
    """The window is a fixed number of buckets, so memory is independent of the frame rate."""

    buckets: Annotated[list[tuple[Duration, Duration]], Field(max_length=_BUCKET_COUNT)] = field(
        default_factory=list
    )
    """The closed and the tracked seconds of each completed bucket."""
    past_closed_s: Duration = 0.0
    past_tracked_s: Duration = 0.0
    closed_s: Duration = 0.0
    tracked_s: Duration = 0.0
    elapsed_s: Duration = 0.0
    warm_up_s: Duration = 0.0
    """The tracked time since the start, or since a loss that nearly emptied the window."""

    def add_interval(self, state: EyeState, interval_s: float, window_s: float) -> float | None:
        """Counts `interval_s` as time in `state`. Returns PERCLOS, or None during the warm-up."""
        if state != "lost":
            self.warm_up_s += interval_s
            self.tracked_s += interval_s
            self.closed_s += interval_s * (state == "closed")
        self.elapsed_s += interval_s
        if self.elapsed_s >= window_s / _BUCKET_COUNT:
            self._finish_buckets(window_s / _BUCKET_COUNT)
        if self.warm_up_s < min(_MIN_TRACKED_S, window_s) - _TOLERANCE_S:
            return None
        tracked_s = self.past_tracked_s + self.tracked_s
        return min((self.past_closed_s + self.closed_s) / tracked_s, 1.0) if tracked_s else None

    def _finish_buckets(self, bucket_s: float) -> None:
        count, self.elapsed_s = divmod(self.elapsed_s, bucket_s)
        bucket = (self.closed_s / count, self.tracked_s / count)
        self.buckets += [bucket] * int(min(count, _BUCKET_COUNT))
        del self.buckets[:-_BUCKET_COUNT]
        self.past_closed_s, self.past_tracked_s = map(sum, zip(*self.buckets, strict=True))
        self.warm_up_s = min(self.warm_up_s, 2 * self.past_tracked_s)
        self.closed_s = self.tracked_s = 0.0
