"""The result of a job, as lines of text and as rows of a study's summary table."""

import csv
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pupilserve.errors import PupilserveError
from pupilserve.recordings.output_files import OutputReservation
from pupilserve.recordings.statistics import RecordingStatistics, Summary
from pupilserve.recordings.writers.table import escape_formula, round_values

_TOTALS: dict[str, Callable[[RecordingStatistics], object]] = {
    "clock": lambda statistics: escape_formula(statistics.eye.clock.description),
    "frames": lambda statistics: statistics.frame_count,
    "rejected_frames": lambda statistics: statistics.source_counts["rejected"],
    "valid_sizes": lambda statistics: statistics.valid_size_count,
    "rate_hz": lambda statistics: statistics.rate_hz,
    "duration_s": lambda statistics: statistics.duration_s,
    "open_s": lambda statistics: statistics.state_durations_s["open"],
    "closed_s": lambda statistics: statistics.state_durations_s["closed"],
    "lost_s": lambda statistics: statistics.state_durations_s["lost"],
    "gaps": lambda statistics: statistics.gap_count,
    "gap_s": lambda statistics: statistics.gap_s,
    "stretches": lambda statistics: statistics.segment_count,
    "shows_blinks": lambda statistics: statistics.can_resolve_blinks,
    "blinks": lambda statistics: statistics.closure_counts["blink"],
    "long_closures": lambda statistics: statistics.closure_counts["long_closure"],
    "unfinished_closures": lambda statistics: len(statistics.unfinished_closures),
    "perclos": lambda statistics: statistics.perclos,
    "calibration_error": lambda statistics: statistics.calibration_error,
}


class JobResult(NamedTuple):
    name: str
    summary: Summary | None = None
    """None if no frame was tracked."""
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def errors(self) -> list[str]:
        """The failures, an early stop and rejected frames: all that makes the exit status 1."""
        errors = list(self.failures)
        if not self.summary:
            return errors
        if self.summary.stop_reason:
            errors.append(f"{self.summary.stop_reason}; the partial outputs were saved")
        for statistics in self.summary.statistics:
            if rejected_count := statistics.source_counts["rejected"]:
                title = format_title(self.name, statistics)
                frames = _format_count(rejected_count, "frame")
                errors.append(f"{title}: {frames} rejected; see the table")
        return errors

    @property
    def is_complete(self) -> bool:
        """Every frame of the recording was processed."""
        return self.summary is not None and not self.summary.stop_reason


def describe_result(result: JobResult, is_face: bool) -> Iterator[str]:
    for statistics in result.summary.statistics if result.summary else ():
        states, closures = statistics.state_counts, statistics.closure_counts
        detection_count = statistics.frame_count - states["lost"] if is_face else states["open"]
        yield (
            f"{format_title(result.name, statistics)}: {statistics.frame_count} frames in"
            f" {statistics.duration_s:.1f} s, {detection_count} with a"
            f" {'face' if is_face else 'pupil'}; blinks: {closures['blink']},"
            f" long closures: {closures['long_closure']};"
            f" times from {statistics.eye.clock.description}"
        )
        yield from (f"  {detail}" for detail in _describe_details(statistics))
    yield from (f"  {warning}" for warning in result.warnings)


def save_summary_table(path: Path, results: Sequence[JobResult], overwrite: bool) -> None:
    """Writes a CSV row for each eye of each recording, or one row for a recording that failed."""
    try:
        with OutputReservation([path], overwrite) as files, files.open_truncated(path) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["recording", "eye", "status", *_TOTALS, "problem"])
            for result in results:
                writer.writerows(_create_summary_rows(result))
    except OSError as error:
        raise PupilserveError(f"{path}: {error.strerror}") from error


def format_title(recording_name: str, statistics: RecordingStatistics) -> str:
    return f"{recording_name} ({statistics.eye.name})" if statistics.eye.name else recording_name


def _create_summary_rows(result: JobResult) -> Iterator[list[object]]:
    name, errors = escape_formula(result.name), escape_formula("; ".join(result.errors))
    if not result.summary:
        yield [name, None, "failed", *[None] * len(_TOTALS), errors]
        return
    status = "cut_short" if result.summary.stop_reason else "problems" if errors else "ok"
    for statistics in result.summary.statistics:
        totals = round_values(get_total(statistics) for get_total in _TOTALS.values())
        yield [name, statistics.eye.name, status, *totals, errors]


def _describe_details(statistics: RecordingStatistics) -> Iterator[str]:
    if statistics.gap_count:
        gaps = _format_count(statistics.gap_count, "gap")
        yield f"{gaps}, of {statistics.gap_s:.2f} s in total, counted as lost"
    if statistics.segment_count > 1:
        yield f"the clock restarts, so there are {statistics.segment_count} segments"
    if not statistics.can_resolve_blinks:
        yield f"the frame rate of {statistics.rate_hz:.3g} Hz is too low to detect blinks"
    if unfinished := statistics.unfinished_closures:
        max_duration_s = max(closure.duration_s for closure in unfinished)
        closures = _format_count(len(unfinished), "unfinished closure")
        prefix = "of" if len(unfinished) == 1 else "one of"
        yield f"{closures}, {prefix} at least {max_duration_s:.2f} s"
    if calibration := statistics.calibration:
        yield f"calibrated, with an error of {calibration.error:.3g} in the targets' units"


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
