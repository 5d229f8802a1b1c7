"""pupilserve's gaze stage and pye3d, with a common result type."""

import json
import math
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import get_baseline_python
from pupilserve import Result, Tracker
from pupilserve.gaze.tracker import GazeTracker
from pupilserve.recordings.backfill import backfill_rows
from pupilserve.recordings.statistics import Row
from pupilserve.tracking.options import TrackingOptions

FOCAL_PX = 283
FRAME_SIZE = (192, 192)


class GazeRun(NamedTuple):
    """One system's results on one recording. Arrays have a row per frame, NaN if missing."""

    axes: np.ndarray
    diameters_mm: np.ndarray
    cpu_s: float
    """Per frame."""
    gaze_points: np.ndarray | None = None


class PupilSequence(NamedTuple):
    pupils: list
    is_size_valid: list
    times_s: list

    @classmethod
    def from_images(cls, images, times_s):
        results = list(Tracker().track(zip(images, times_s, strict=True)))
        pupils = [result.pupil for result in results]
        return cls(pupils, [result.size_valid for result in results], times_s)

    def to_ellipses(self):
        """Rows for pye3d. Only a valid size gets the confidence that pye3d fits its model on."""
        return [
            (pupil.x, pupil.y, pupil.semi_major, pupil.semi_minor, pupil.angle_deg, confidence)
            if pupil
            else [0] * 6
            for pupil, confidence in zip(
                self.pupils, np.where(self.is_size_valid, 1, 0.7), strict=True
            )
        ]


def run_pye3d(times_s, settings=None, **inputs):
    """`inputs` is `images` or `ellipses`."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.npz"), Path(directory, "output.npz")
        np.savez(input_path, times_s=times_s, focal_px=FOCAL_PX, frame_size=FRAME_SIZE, **inputs)
        command = [*get_baseline_python("gaze-peers"), Path(__file__).with_name("pye3d_worker.py")]
        subprocess.run([*command, input_path, output_path, json.dumps(settings or {})], check=True)
        return GazeRun(**np.load(output_path))


def run_pupilserve(sequence, targets, focal_px=FOCAL_PX, with_backfill=False):
    """The `GazeTracker` and its `GazeRun`. It runs without the detector, to be timed alone."""
    tracker = GazeTracker.from_options(focal_px, None)
    start_s = time.process_time()
    results = [
        tracker.add_frame(pupil, is_valid, timestamp_s, FRAME_SIZE, target)
        for pupil, is_valid, timestamp_s, target in zip(*sequence, targets, strict=True)
    ]
    cpu_s = (time.process_time() - start_s) / len(results)
    if with_backfill:
        rows = (
            _create_row(pupil, is_valid, estimate)
            for pupil, is_valid, _, estimate in zip(*sequence, results, strict=True)
        )
        results = [row.result for row in backfill_rows(rows, [TrackingOptions(focal_px=focal_px)])]
    gazes = [result.gaze for result in results]
    return tracker, GazeRun(
        axes=np.array([result.optical_axis or [math.nan] * 3 for result in results]),
        diameters_mm=np.array([result.diameter_mm for result in results], float),
        cpu_s=cpu_s,
        gaze_points=np.array([(gaze.x, gaze.y) if gaze else [math.nan] * 2 for gaze in gazes]),
    )


def _create_row(pupil, is_size_valid, estimate):
    result = Result(0, 0, "detected", pupil, size_valid=is_size_valid, **estimate._asdict())
    return Row(0, result, FRAME_SIZE)
