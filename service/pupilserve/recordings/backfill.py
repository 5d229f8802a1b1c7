"""Fills in the eye model's outputs on the rows from before the eye's centre was estimated."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from pupilserve.calibration import Calibration
from pupilserve.gaze.backfill import backfill_result
from pupilserve.recordings.spool import Spool
from pupilserve.recordings.statistics import Row
from pupilserve.results import Result
from pupilserve.tracking.options import TrackingOptions


def backfill_rows(rows: Iterable[Row], options: Sequence[TrackingOptions]) -> Iterator[Row]:
    """Yields every row once, in order. `options` is indexed by `Row.eye_index`.

    A row with a pupil and no `eye_centre_mm` starts a pending interval. It ends at that eye's next
    reference result, which has an optical axis and a valid size. Meanwhile the rows of all eyes
    wait in a spool. The rows of an interval that never ends are yielded unchanged.
    """
    eyes = [_EyeBackfill(eye_options) for eye_options in options]
    with closing(Spool[tuple[Row, bool]]()) as spool:

        def drain_spool(is_final: bool) -> Iterator[Row]:
            while spool:
                row, is_pending = spool.peek_first()
                eye = eyes[row.eye_index]
                if is_pending and eye.references:
                    eye.fill_row(row)
                elif is_pending and not is_final:
                    return
                spool.pop_first()
                yield row

        for row in rows:
            is_pending = eyes[row.eye_index].add_result(row.result)
            if is_pending or spool:
                spool.append((row, is_pending))
                yield from drain_spool(is_final=False)
            else:
                yield row
        yield from drain_spool(is_final=True)


class _EyeBackfill:
    def __init__(self, options: TrackingOptions) -> None:
        self._calibration = calibration = options.calibration
        self._focal_px = options.focal_px or (calibration.focal_px if calibration else None)
        self._is_interval_open = False
        self.references: deque[tuple[Result, Calibration | None]] = deque()
        """For each ended interval in the spool: its last result, and the calibration then."""

    def add_result(self, result: Result) -> bool:
        """Returns whether the result belongs to a pending interval."""
        self._calibration = result.calibration or self._calibration
        starts_interval = self._focal_px and result.pupil and not result.eye_centre_mm
        if not (self._is_interval_open or starts_interval):
            return False
        self._is_interval_open = not _is_reference(result)
        if not self._is_interval_open:
            self.references.append((result, self._calibration))
        return True

    def fill_row(self, row: Row) -> None:
        """Updates the oldest pending row from the reference of its interval."""
        assert self._focal_px
        reference, calibration = self.references[0]
        if _is_reference(row.result):
            self.references.popleft()
        row.result = backfill_result(
            row.result, row.frame_size, reference, self._focal_px, calibration
        )


def _is_reference(result: Result) -> bool:
    return result.optical_axis is not None and result.size_valid
