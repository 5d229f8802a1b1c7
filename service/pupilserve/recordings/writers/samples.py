"""The spool for the second pass, from which the BIDS and report writers read on `close`."""

from collections.abc import Iterator
from typing import NamedTuple

from pupilserve.recordings.spool import Spool
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer


class Sample(NamedTuple):
    """The scalars of a `Row` that the second pass needs. It pickles much faster than a `Row`."""

    eye_index: int
    elapsed_s: float
    frame: int
    status: str
    """The eye's state, or else `rejected` or `dropped`."""
    gap_s: float
    segment_index: int
    is_reset: bool
    """The tracker's history was reset at this frame."""
    perclos: float | None
    openness: float | None = None
    pupil_x: float | None = None
    pupil_y: float | None = None
    confidence: float | None = None
    diameter_px: float | None = None
    """The major axis. Both diameters are None unless the size is valid."""
    diameter_mm: float | None = None
    gaze_x: float | None = None
    gaze_y: float | None = None
    binocular_gaze_x: float | None = None
    binocular_gaze_y: float | None = None
    face_values: tuple[float | None, ...] = (None,) * 6
    """The openness, x and y of `image_left` and then `image_right`. x and y need an open eye."""


class SampleSpool(Writer):
    """Spools a `Sample` of every row. `close` deletes them."""

    def __init__(self) -> None:
        self._spool = Spool[Sample]()

    def write_row(self, row: Row) -> None:
        self._spool.append(_create_sample(row))

    def iter_samples(self, eye_index: int | None = None) -> Iterator[Sample]:
        """The samples of one eye, or by default of all, in time order."""
        return (sample for sample in self._spool if eye_index in (None, sample.eye_index))

    def close(self, summary: Summary) -> None:
        self._spool.close()


def _create_sample(row: Row) -> Sample:
    result = row.result
    common_values = (
        row.eye_index,
        row.elapsed_s,
        result.frame,
        result.state or result.source,
        row.gap_s,
        row.segment_index,
        result.new_person or result.state_lost,
        result.perclos,
    )
    if face := result.face:
        face_values: tuple[float | None, ...] = ()
        for eye in (face.image_left, face.image_right):
            position = (eye.x, eye.y) if result.state == "open" else (None, None)
            face_values += (eye.openness, *position)
        return Sample(*common_values, face_values=face_values)
    pupil, gaze, binocular_gaze = result.pupil, result.gaze, row.binocular_gaze
    valid_pupil = pupil if result.size_valid else None
    return Sample(
        *common_values,
        result.openness,
        *((pupil.x, pupil.y, pupil.confidence) if pupil else (None, None, None)),
        *((2 * valid_pupil.semi_major, result.diameter_mm) if valid_pupil else (None, None)),
        *((gaze.x, gaze.y) if gaze else (None, None)),
        *((binocular_gaze.x, binocular_gaze.y) if binocular_gaze else (None, None)),
    )
