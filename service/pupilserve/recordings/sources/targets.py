"""The calibration targets of a recording, from a CSV file."""

from bisect import bisect_right
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.spreadsheet import parse_number_column, read_table

_COLUMNS = ("start_s", "end_s", "x", "y")
_OVERLAP_TOLERANCE_S = 0.002  # for rounded times


class _Target(NamedTuple):
    start_s: float
    end_s: float
    x: float
    y: float
    location: str
    """The file and line, for messages."""


class TargetSchedule:
    """Each target is active in `[start_s, end_s)`. A moving target is many short intervals."""

    def __init__(self, path: Path) -> None:
        if not (rows := read_table(path, _COLUMNS)):
            raise InvalidInputError(f"{path} has no targets")
        columns = [list(parse_number_column(rows, name)) for name in _COLUMNS]
        locations = (row.location for row in rows)
        self._targets = sorted(map(_Target._make, zip(*columns, locations, strict=True)))
        for target in self._targets:
            if target.end_s <= target.start_s:
                raise InvalidInputError(f"{target.location}: end_s must be after start_s")
        for previous, target in pairwise(self._targets):
            if target.start_s < previous.end_s - _OVERLAP_TOLERANCE_S:
                raise InvalidInputError(
                    f"{target.location}: start_s is before the end_s of {previous.location}"
                )
        self._starts_s = [target.start_s for target in self._targets]
        self.time_range_s = (self._targets[0].start_s, self._targets[-1].end_s)

    def get_target(self, timestamp_s: float) -> tuple[float, float] | None:
        index = bisect_right(self._starts_s, timestamp_s) - 1
        target = self._targets[index]
        return (target.x, target.y) if index >= 0 and timestamp_s < target.end_s else None
