"""Saves the calibration that the targets gave."""

from pathlib import Path

from pupilserve.recordings.statistics import Summary
from pupilserve.recordings.writers.base import Writer


class CalibrationWriter(Writer):
    """For one eye. If that eye has no calibration, an existing file is left unchanged."""

    def __init__(self, path: Path, eye_index: int) -> None:
        self._path, self._eye_index = path, eye_index

    def close(self, summary: Summary) -> None:
        if calibration := summary.statistics[self._eye_index].calibration:
            calibration.save(self._path)
