"""Blinks and long closures."""

from dataclasses import dataclass

from pupilserve.bounds import Seconds
from pupilserve.events.detector import EventDetector
from pupilserve.observation import Observation
from pupilserve.results import Closure, EyeState, Result

MAX_BLINK_S = 0.5
_MIN_BLINK_S = 0.02
_MAX_BRIDGED_LOSS_S = 0.13  # a half-closed eye can be classified as lost
_MIN_REOPENING_S = 0.07  # debounces, so that a false pupil does not split a closure


def create_closure(start_s: float, end_s: float, unfinished: bool) -> Closure:
    is_long = end_s - start_s > MAX_BLINK_S
    return Closure("long_closure" if is_long else "blink", start_s, end_s - start_s, unfinished)


@dataclass(slots=True)
class ClosureDetector(EventDetector[Closure]):
    """Reports a closure after the eye has been open for 0.07 s, or lost for 0.13 s.

    A blink is the sequence open, closed, open. A lens that is being covered can be classified as
    closed briefly, so a closure that begins or ends in `lost` is reported only if it is long.
    """

    start_s: Seconds | None = None
    last_closed_s: Seconds = 0.0
    reopened_s: Seconds | None = None
    lost_since_s: Seconds | None = None
    was_open: bool = False

    def update(self, observation: Observation, at_s: float) -> Closure | None:
        if observation.state == "lost":
            if self.lost_since_s is None:
                self.lost_since_s = at_s
            return None if at_s - self.lost_since_s < _MAX_BRIDGED_LOSS_S else self.flush()
        self.lost_since_s = None
        if observation.state == "closed":
            self.last_closed_s, self.reopened_s = at_s, None
            self.start_s = at_s if self.start_s is None else self.start_s
            return None
        if self.start_s is None:
            self.was_open = True
            return None
        self.reopened_s = at_s if self.reopened_s is None else self.reopened_s
        if at_s - self.reopened_s < _MIN_REOPENING_S:
            return None
        closure, self.was_open = self._end_closure(), True
        return closure

    def flush(self) -> Closure | None:
        closure, self.was_open, self.lost_since_s = self._end_closure(), False, None
        return closure

    def get_closed_duration_s(self, state: EyeState) -> float | None:
        """The duration of the current closure. With none, 0, or None if `state` is `lost`."""
        if self.start_s is None or self.reopened_s is not None:
            return None if state == "lost" else 0.0
        return self.last_closed_s - self.start_s

    def _end_closure(self) -> Closure | None:
        start_s, reopened_s = self.start_s, self.reopened_s
        self.start_s = self.reopened_s = None
        if start_s is None:
            return None
        end_s = self.last_closed_s if reopened_s is None else reopened_s
        closure = create_closure(start_s, end_s, unfinished=reopened_s is None)
        is_complete = self.was_open and not closure.unfinished
        is_blink = is_complete and closure.duration_s >= _MIN_BLINK_S
        return closure if is_blink or closure.kind == "long_closure" else None


class PendingClosureTracker:
    """Derives, from a stream's results, the closure that no result has reported yet.

    After the last result, `closure` is the one in progress, or one that is still being debounced.
    """

    def __init__(self) -> None:
        self.closure: Closure | None = None

    def add_result(self, result: Result) -> None:
        at_s, pending = result.timestamp_s, self.closure
        if result.state == "closed":
            self.closure = create_closure(at_s - (result.closed_for_s or 0), at_s, unfinished=True)
        elif pending is None or result.state is None:
            return
        elif result.closure or result.closed_for_s is None:
            self.closure = None
        elif result.state == "open" and pending.unfinished:
            self.closure = create_closure(pending.start_s, at_s, unfinished=False)
        elif at_s - pending.start_s - pending.duration_s >= _MIN_REOPENING_S:
            self.closure = pending if pending.unfinished else None
