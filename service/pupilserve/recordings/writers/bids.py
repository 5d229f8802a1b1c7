"""BIDS eye-tracking physio files, with the closures as their events."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from io import TextIOWrapper
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import RecordingStatistics, Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.recordings.writers.bids_layout import BINOCULAR, list_bids_paths, write_json
from pupilserve.recordings.writers.samples import Sample, SampleSpool
from pupilserve.recordings.writers.table import round_values

_MISSING_VALUE = "n/a"
_TIMESTAMP_METADATA = {"Description": "The sample's time on the recording's clock", "Units": "s"}
_GAZE_METADATA = {
    "Description": "Gaze, in the units of the calibration's targets",
    "Units": "arbitrary",
}
_METADATA_BY_SAMPLE_FIELD = {
    **dict.fromkeys(("gaze_x", "gaze_y", "binocular_gaze_x", "binocular_gaze_y"), _GAZE_METADATA),
    "pupil_x": {"Description": "The pupil's centre, rightwards", "Units": "pixel"},
    "pupil_y": {"Description": "The pupil's centre, downwards", "Units": "pixel"},
    "diameter_px": {
        "Description": "The pupil's major diameter, where it is valid",
        "Units": "pixel",
    },
    "diameter_mm": {"Description": "The pupil's diameter, where it is valid", "Units": "mm"},
    "confidence": {"Description": "From 0 to 1"},
    "frame": {"Description": "The number of the frame nearest to this time"},
}
_EVENTS_SIDECAR = {
    "Description": "Times for which the lids were shut, and restarts of the recording's clock",
    "Columns": ["onset", "duration", "trial_type", "unfinished"],
    "OnsetSource": "timestamp",
    "unfinished": {"Description": "1 if the eye was not seen to open, so it was shut for longer"},
}


class _Event(NamedTuple):
    elapsed_s: float
    duration_s: float
    trial_type: str
    unfinished: int


@dataclass
class _PhysioRecording:
    """What the first pass determines about the files of one eye, or of the binocular gaze."""

    eye_name: str
    events: list[_Event] = field(default_factory=list)
    segment_index: int = 0
    has_diameter_mm: bool = False
    has_gaze: bool = False

    def select_columns(self) -> dict[str, str]:
        """The `Sample` field of each column after `timestamp`."""
        if self.eye_name == BINOCULAR:
            return {"x_coordinate": "binocular_gaze_x", "y_coordinate": "binocular_gaze_y"}
        coordinates = "gaze" if self.has_gaze else "pupil"
        return {
            "x_coordinate": f"{coordinates}_x",
            "y_coordinate": f"{coordinates}_y",
            "pupil_size": "diameter_mm" if self.has_diameter_mm else "diameter_px",
            "confidence": "confidence",
            "frame": "frame",
        } | ({"pupil_x": "pupil_x", "pupil_y": "pupil_y"} if self.has_gaze else {})


class BidsWriter(Writer):
    """Writes on `close`, as the sampling rate and the units are unknown until the last row."""

    def __init__(self, prefix: Path, info: RecordingInfo, samples: SampleSpool) -> None:
        self._prefix, self._samples = prefix, samples
        self._eyes = [_PhysioRecording(eye.name) for eye in info.eyes]
        self._binocular = _PhysioRecording(BINOCULAR)

    def write_row(self, row: Row) -> None:
        eye, result = self._eyes[row.eye_index], row.result
        eye.has_diameter_mm |= result.size_valid and result.diameter_mm is not None
        eye.has_gaze |= result.gaze is not None
        self._binocular.has_gaze |= row.binocular_gaze is not None
        if closure := row.closure:
            eye.events.append(
                _Event(closure.start_s, closure.duration_s, closure.kind, int(closure.unfinished))
            )
        if row.segment_index > eye.segment_index:
            eye.events.append(_Event(row.elapsed_s, 0, "clock_restart", 0))
            eye.segment_index = row.segment_index

    def close(self, summary: Summary) -> None:
        for index, (eye, statistics) in enumerate(zip(self._eyes, summary.statistics, strict=True)):
            samples = self._samples.iter_samples(index)
            self._write_files(eye, samples, statistics, statistics.first_elapsed_s)
        if self._binocular.has_gaze:
            samples = self._samples.iter_samples()
            self._write_files(self._binocular, samples, summary.statistics[0], start_s=0)

    def _write_files(
        self,
        recording: _PhysioRecording,
        samples: Iterator[Sample],
        statistics: RecordingStatistics,
        start_s: float,
    ) -> None:
        samples_path, sidecar_path, events_path, events_sidecar_path = list_bids_paths(
            self._prefix, recording.eye_name
        )
        columns, origin_s = recording.select_columns(), statistics.origin_s
        get_values, missing_values = attrgetter(*columns.values()), [None] * len(columns)
        rate_hz = round(statistics.tick_rate_hz or 1, 6)
        sample_rows = (
            [origin_s + elapsed_s, *(get_values(sample) if sample else missing_values)]
            for elapsed_s, sample in _resample_nearest(samples, rate_hz)
        )
        _write_tsv(samples_path, sample_rows)
        events = sorted(recording.events)
        _write_tsv(events_path, ([origin_s + event.elapsed_s, *event[1:]] for event in events))
        task_match = re.search(r"(?:^|_)task-([^_]+)", self._prefix.name)
        task_metadata = {"TaskName": task_match[1]} if task_match else {}
        write_json(sidecar_path, task_metadata | _create_sidecar(recording, rate_hz, start_s))
        write_json(events_sidecar_path, task_metadata | _EVENTS_SIDECAR)


def _create_sidecar(
    recording: _PhysioRecording, rate_hz: float, start_s: float
) -> dict[str, object]:
    column_metadata = {"timestamp": _TIMESTAMP_METADATA} | {
        column: _METADATA_BY_SAMPLE_FIELD[sample_field]
        for column, sample_field in recording.select_columns().items()
    }
    return {
        "PhysioType": "eyetrack",
        "SamplingFrequency": rate_hz,
        "StartTime": round(start_s, 6),
        "RecordedEye": recording.eye_name,
        "SampleCoordinateSystem": "custom",
        "SampleCoordinateSystemDescription": (
            "That of the calibration's targets."
            if recording.has_gaze
            else "The eye camera's image, from the centre of its top-left pixel; not gaze."
        ),
        "PupilFitMethod": "ellipse",
        "SoftwareVersions": f"pupilserve {version('pupilserve')}",
        "Columns": list(column_metadata),
        **column_metadata,
    }


def _resample_nearest(
    samples: Iterator[Sample], rate_hz: float
) -> Iterator[tuple[float, Sample | None]]:
    """The time of each uniform tick, and the nearest sample within half an interval, if any."""
    if (nearest := next(samples, None)) is None:
        return
    first_s, tick = nearest.elapsed_s, 0
    for sample in samples:
        position = (sample.elapsed_s - first_s) * rate_hz
        if round(position) > tick:
            yield first_s + tick / rate_hz, nearest
            for empty_tick in range(tick + 1, round(position)):
                yield first_s + empty_tick / rate_hz, None
            nearest, tick = sample, round(position)
        elif abs(position - tick) < abs((nearest.elapsed_s - first_s) * rate_hz - tick):
            nearest = sample
    yield first_s + tick / rate_hz, nearest


def _write_tsv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("wb") as file:
        # The validator gives a privacy warning if the gzip header has a file name or a time.
        gzip_file = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        with TextIOWrapper(gzip_file, "utf-8", newline="") as text_file:
            csv.writer(text_file, delimiter="\t", lineterminator="\n").writerows(
                [_MISSING_VALUE if cell is None else cell for cell in round_values(row, 6)]
                for row in rows
            )
