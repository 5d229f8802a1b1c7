"""The stages in which a row takes values from other rows: backfill and binocular gaze."""

from collections.abc import Iterable, Iterator, Sequence

from pupilserve.gaze.binocular import BinocularCombiner
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row
from pupilserve.tracking.options import TrackingOptions

# The nearest frames of two cameras are at most half a frame interval apart.
_MAX_PAIR_OFFSET_INTERVALS = 0.6


def postprocess_rows(
    rows: Iterable[Row], info: RecordingInfo, options: Sequence[TrackingOptions]
) -> Iterable[Row]:
    """The same rows in the same order. A stage may delay some of them."""
    if info.has_eye_model and not info.is_live:
        from pupilserve.recordings.backfill import backfill_rows  # Numba is slow to import

        rows = backfill_rows(rows, options)
    if info.has_gaze and len(info.eyes) > 1:
        rows = _add_binocular_gaze(rows, info)
    return rows


def _add_binocular_gaze(rows: Iterable[Row], info: RecordingInfo) -> Iterator[Row]:
    rate_hz = max(eye.clock.rate_hz or 0 for eye in info.eyes)
    combiner = BinocularCombiner()
    for group in _group_rows(rows, _MAX_PAIR_OFFSET_INTERVALS / rate_hz if rate_hz else 0):
        gazes = {row.eye_index: row.result.gaze for row in group}
        gaze = combiner.combine_gazes(gazes.get(0), gazes.get(1), group[-1].elapsed_s)
        for row in group:
            row.binocular_gaze = gaze
            yield row


def _group_rows(rows: Iterable[Row], max_offset_s: float) -> Iterator[tuple[Row, ...]]:
    """Pairs consecutive rows of different eyes within `max_offset_s`. Other rows come singly."""
    unpaired: Row | None = None
    for row in rows:
        if (
            unpaired
            and unpaired.eye_index != row.eye_index
            and row.elapsed_s - unpaired.elapsed_s <= max_offset_s
        ):
            yield unpaired, row
            unpaired = None
        else:
            if unpaired:
                yield (unpaired,)
            unpaired = row
    if unpaired:
        yield (unpaired,)
