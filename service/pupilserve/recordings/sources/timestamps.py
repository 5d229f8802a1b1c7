"""Assigns timestamps to frames, from a frame rate or from a recorder's timestamp file."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.frames import Frame, FrameSource
from pupilserve.recordings.info import Clock
from pupilserve.recordings.spreadsheet import find_table, parse_number_column

_UNITS_PER_S = {
    r"s|secs?|seconds?": 1.0,
    r"ms|msecs?|millis|milliseconds?": 1e3,
    r"[uµμ]s|[uµμ]secs?|micros|microseconds?": 1e6,
    r"ns|nsecs?|nanos|nanoseconds?": 1e9,
}
_TIME_COLUMN_PATTERN = re.compile(r"time|stamp|clock|elapsed|(?<![a-z])(t|ts|pts)(?![a-z])")
_DURATION_COLUMN_PATTERN = re.compile(r"expos|durat|interval|delta|diff|latency")
# The header of mkvmerge's format, which Raspberry Pi cameras also write. Its unit is milliseconds.
_MKVMERGE_HEADER = re.compile(r"#_time(code|stamp)_format_v2")
# An array declares no unit. From this interval up, it is probably milliseconds or frame numbers.
_MIN_IMPLAUSIBLE_INTERVAL_S = 1


def apply_frame_rate(source: FrameSource, rate_hz: float) -> FrameSource:
    frames = (
        frame._replace(timestamp_s=index / rate_hz) for index, frame in enumerate(source.frames)
    )
    return source._replace(frames=frames, clock=Clock(f"--fps {rate_hz:g}", rate_hz))


def apply_timestamp_file(source: FrameSource, path: Path, source_name: str) -> FrameSource:
    times_s = _read_array(path) if path.suffix.lower() == ".npy" else _read_column(path)

    def create_count_error(frame_count: object) -> InvalidInputError:
        return InvalidInputError(
            f"{path} has {len(times_s)} timestamps, but {source_name} has {frame_count} frames"
        )

    def iter_frames() -> Iterator[Frame]:
        frame_count = 0
        for frame_count, frame in enumerate(source.frames, 1):
            if frame_count > len(times_s):
                raise create_count_error("more")
            yield frame._replace(timestamp_s=float(times_s[frame_count - 1]))
        if frame_count < len(times_s):
            raise create_count_error(frame_count)

    if source.frame_count != len(times_s):
        actual_count = source.count_frames() if source.count_frames else source.frame_count
        if actual_count not in (None, len(times_s)):
            raise create_count_error(actual_count)
    interval_s = _compute_median_interval_s(times_s)
    if interval_s is not None and interval_s <= 0:
        raise InvalidInputError(
            f"{path}: the timestamps do not increase; were they saved with too few digits?"
        )
    clock = Clock(path.name, interval_s and 1 / interval_s)
    return source._replace(frames=iter_frames(), clock=clock, frame_count=len(times_s))


def _compute_median_interval_s(times_s: NDArray[np.float64]) -> float | None:
    return float(np.median(np.diff(times_s))) if len(times_s) > 1 else None


def _read_array(path: Path) -> NDArray[np.float64]:
    try:
        with path.open("rb") as file:
            array = np.atleast_1d(np.lib.format.read_array(file).squeeze())
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except (ValueError, MemoryError) as error:
        raise InvalidInputError(f"{path} is damaged, or is not a numeric NumPy array") from error
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise InvalidInputError(
            f"{path} must contain one number for each frame,"
            f" not {array.dtype} of shape {array.shape}"
        )
    times_s = array.astype(np.float64)
    if not (is_finite := np.isfinite(times_s)).all():
        raise InvalidInputError(f"{path} has no timestamp for frame {np.argmin(is_finite)}")
    if (interval_s := _compute_median_interval_s(times_s) or 0) >= _MIN_IMPLAUSIBLE_INTERVAL_S:
        raise InvalidInputError(
            f"{path}: the unit is ambiguous, as intervals of {interval_s:g} are too long for"
            " seconds; save the timestamps as text under a header such as time_ms"
        )
    return times_s


def _read_column(path: Path) -> NDArray[np.float64]:
    rows = find_table(path, lambda header: bool(_find_time_columns(header)))
    if rows is None:
        raise InvalidInputError(
            f"{path}: the unit is ambiguous; put a header such as time_s, time_ms, time_us or"
            " time_ns above the timestamps"
        )
    if (first_row := next(rows, None)) is None:
        return np.zeros(0)
    if len(columns := _find_time_columns(list(first_row.cells))) > 1:
        raise InvalidInputError(
            f"{path} has several timestamp columns, {' and '.join(columns)}; keep one"
        )
    times = np.fromiter(parse_number_column(chain([first_row], rows), columns[0]), np.float64)
    return times / (_parse_units_per_s(columns[0]) or 1)


def _find_time_columns(header: list[str]) -> list[str]:
    candidates = [
        name
        for name in header
        if _parse_units_per_s(name) and not _DURATION_COLUMN_PATTERN.search(name)
    ]
    return [name for name in candidates if _TIME_COLUMN_PATTERN.search(name)] or candidates


def _parse_units_per_s(column: str) -> float | None:
    """The unit is the column's last word, as in `Time (ms)`, or a suffix, as in `timeMs`."""
    if _MKVMERGE_HEADER.fullmatch(column):
        return 1e3
    for unit, units_per_s in _UNITS_PER_S.items():
        # The final letter of `times` and `timestamps` is not a unit.
        if re.search(rf"(^|[\W_]|(time|stamp)(?!s$))({unit})[\])]?$", column):
            return units_per_s
    return None
