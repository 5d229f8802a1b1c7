"""Time accounting, from which every output takes its gaps, segments and totals.

A frame's state lasts until the next frame. Before a gap, and at the end of a segment, it lasts one
nominal interval, which is the median of the recent frame intervals. The rest of a gap is `lost`.
"""

from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import NamedTuple

from pupilserve.calibration import Calibration
from pupilserve.events.closures import create_closure
from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import EyeInfo
from pupilserve.results import Closure, EyeState, Gaze, Result

# One late frame is indistinguishable from one missing frame, so a gap is two or more missing.
MIN_GAP_INTERVALS = 2.5
# A step of about two nominal intervals is a skipped camera tick. A shorter one is a late frame.
_MIN_SKIPPED_TICK_INTERVALS = 1.9
# The minimum gap for arrival times, as networks deliver frames in bursts. It also applies to other
# clocks until `_MIN_INTERVAL_COUNT` measured intervals have confirmed the declared rate.
_MIN_UNCERTAIN_GAP_S = 0.25
_MIN_INTERVAL_COUNT = 2
# A longer step is a clock reset. As a gap, it would fill a resampled table with empty rows.
_MAX_GAP_S = 3600
# The median's window is short, so that it adapts when a camera changes its rate.
_INTERVAL_WINDOW_SIZE = 15
# The eyelids are closed for about this long in a blink.
_MAX_BLINK_SAMPLING_INTERVAL_S = 0.1


@dataclass(slots=True)
class Row:
    """One eye's result for one frame, with its position in the recording."""

    eye_index: int
    """An index into `RecordingInfo.eyes`."""
    result: Result
    frame_size: tuple[int, int]
    """Width and height, or zeros for an unreadable frame."""
    elapsed_s: float = 0.0
    """Monotonic time since the recording's first frame, with the segments concatenated."""
    segment_index: int = 0
    """The number of clock restarts so far. It is the table's `stretch`."""
    gap_s: float = 0.0
    """The duration of the gap that ends at this frame."""
    closure: Closure | None = None
    """`result.closure`, with its start on the time axis of `elapsed_s`."""
    file_name: str | None = None
    binocular_gaze: Gaze | None = None
    """The combined gaze of both eyes, or that of one while the other is lost."""


class RecordingStatistics:
    """One eye's totals. `origin_s` is the timestamp at which `elapsed_s` is 0."""

    def __init__(self, eye_index: int, eye: EyeInfo, origin_s: float) -> None:
        self.eye, self.origin_s = eye, origin_s
        self.frame_count = self.valid_size_count = self.gap_count = 0
        self.segment_count = 1
        self.gap_s = self.first_elapsed_s = 0.0
        self.has_eye_centre = False
        self.source_counts: Counter[str] = Counter()
        self.state_counts: Counter[str] = Counter()
        """Rejected and dropped frames count as `lost`."""
        self.closure_counts: Counter[str] = Counter()
        """By `Closure.kind`, including unfinished closures."""
        self.unfinished_closures: list[Closure] = []
        self.calibration: Calibration | None = None
        """The result of the most recent fit to the targets."""
        self.calibration_problem: str | None = None
        self._eye_index = eye_index
        self._clock_offset_s = origin_s
        """The timestamp minus `elapsed_s`, in the current segment."""
        self._elapsed_s = 0.0
        self._state: EyeState = "lost"
        self._state_durations_s: dict[EyeState, float] = {"open": 0.0, "closed": 0.0, "lost": 0.0}
        self._tick_count, self._tick_duration_s = 0, 0.0
        self._intervals_s: deque[float] = deque(maxlen=_INTERVAL_WINDOW_SIZE)
        self._nominal_interval_s = 1 / eye.clock.rate_hz if eye.clock.rate_hz else 0.0

    @property
    def state_durations_s(self) -> dict[EyeState, float]:
        """The time open, closed and lost, which sums to `duration_s`."""
        durations_s = self._state_durations_s
        return durations_s | {self._state: durations_s[self._state] + self._nominal_interval_s}

    @property
    def duration_s(self) -> float:
        return sum(self.state_durations_s.values())

    @property
    def rate_hz(self) -> float | None:
        """The mean frame rate, excluding gaps."""
        recorded_s = self.duration_s - self.gap_s
        return self.frame_count / recorded_s if recorded_s else None

    @property
    def tick_rate_hz(self) -> float | None:
        """The camera's uniform rate, counting the isolated ticks that have no frame."""
        if not self._tick_count:
            return self.eye.clock.rate_hz
        return self._tick_count / self._tick_duration_s

    @property
    def calibration_error(self) -> float | None:
        return self.calibration.error if self.calibration else None

    @property
    def can_resolve_blinks(self) -> bool:
        """False if the frame rate is so low that a blink can fall between two frames."""
        return not self.rate_hz or round(1 / self.rate_hz, 3) <= _MAX_BLINK_SAMPLING_INTERVAL_S

    @property
    def perclos(self) -> float | None:
        """The fraction of all tracked time for which the eye was closed."""
        durations_s = self.state_durations_s
        tracked_s = durations_s["open"] + durations_s["closed"]
        return durations_s["closed"] / tracked_s if tracked_s else None

    def add_frame(self, frame: Frame, result: Result) -> Row:
        # Before the clock advances: a closure that a restart has ended began on the old clock.
        closure = result.closure and self._record_closure(result.closure)
        gap_s = 0.0
        if self.frame_count:
            gap_s = self._advance_clock(result.timestamp_s)
        else:
            self.first_elapsed_s = self._elapsed_s = result.timestamp_s - self._clock_offset_s
        self._state = result.state or "lost"
        self.frame_count += 1
        self.state_counts[self._state] += 1
        self.source_counts[result.source] += 1
        self.valid_size_count += result.size_valid
        self.has_eye_centre |= result.eye_centre_mm is not None
        if result.calibration or result.calibration_problem:
            self.calibration = result.calibration
            self.calibration_problem = result.calibration_problem
        height, width = frame.image.shape
        timing = (self._elapsed_s, self.segment_count - 1, gap_s)
        return Row(self._eye_index, result, (width, height), *timing, closure, frame.file_name)

    def add_final_closure(self, closure: Closure, last_row: Row) -> None:
        """Puts on `last_row` the closure that no result had reported when the frames ended."""
        if self._state == "closed":  # the last frame has a duration, as in `state_durations_s`
            end_s = closure.start_s + closure.duration_s + self._nominal_interval_s
            closure = create_closure(closure.start_s, end_s, unfinished=True)
        last_row.result = replace(last_row.result, closure=closure)
        last_row.closure = self._record_closure(closure)

    def _record_closure(self, closure: Closure) -> Closure:
        """Counts the closure, and returns it with its start on the time axis of `elapsed_s`."""
        shifted = replace(closure, start_s=closure.start_s - self._clock_offset_s)
        self.closure_counts[closure.kind] += 1
        if closure.unfinished:
            self.unfinished_closures.append(shifted)
        return shifted

    def _advance_clock(self, timestamp_s: float) -> float:
        """Accounts for the time since the previous frame, and returns the part that is a gap."""
        step_s, gap_s = timestamp_s - self._clock_offset_s - self._elapsed_s, 0.0
        tolerance_s = max_step_s = MIN_GAP_INTERVALS * self._nominal_interval_s
        if self.eye.clock.is_arrival_time or len(self._intervals_s) < _MIN_INTERVAL_COUNT:
            max_step_s = max(max_step_s, _MIN_UNCERTAIN_GAP_S)
        if not -tolerance_s <= step_s <= max(max_step_s, _MAX_GAP_S):
            self.segment_count += 1
            step_s = self._nominal_interval_s
            self._clock_offset_s = timestamp_s - self._elapsed_s - step_s
        elif step_s > 0:
            if step_s > max_step_s and self._nominal_interval_s:
                gap_s = step_s - self._nominal_interval_s
                self.gap_count, self.gap_s = self.gap_count + 1, self.gap_s + gap_s
            intervals_s = self._intervals_s
            intervals_s.append(step_s)
            if not gap_s or len(intervals_s) > _MIN_INTERVAL_COUNT:
                self._nominal_interval_s = sorted(intervals_s)[(len(intervals_s) - 1) // 2]
            if not gap_s:
                has_skipped = step_s > _MIN_SKIPPED_TICK_INTERVALS * self._nominal_interval_s
                self._tick_count += 1 + has_skipped
                self._tick_duration_s += step_s
        else:
            step_s = 0.0
        self._state_durations_s[self._state] += step_s - gap_s
        self._state_durations_s["lost"] += gap_s
        self._elapsed_s += step_s
        return gap_s


class Summary(NamedTuple):
    statistics: tuple[RecordingStatistics, ...]
    """In the order of `RecordingInfo.eyes`."""
    stop_reason: str | None = None
    """Why processing ended before the end of the recording."""
