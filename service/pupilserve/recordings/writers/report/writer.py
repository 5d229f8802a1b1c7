"""Collects the report's data, and renders its template."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import jinja2

from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.recordings.writers.report.encoding import LOSSLESS_BITS, encode_table
from pupilserve.recordings.writers.report.gallery import Gallery
from pupilserve.recordings.writers.report.plots import (
    get_column_bits,
    get_column_values,
    list_plots,
)
from pupilserve.recordings.writers.samples import SampleSpool

_MAX_LISTED_REJECTIONS = 10
_CLOSURE_COLUMNS = ("eye", "start", "duration", "long", "unfinished")


@dataclass
class _EyeDetails:
    """What the report shows of one eye, besides its statistics and its samples."""

    gallery: Gallery
    first_rejected_rows: list[Row] = field(default_factory=list)
    frame_size: tuple[int, int] | None = None
    new_person_count: int = 0
    state_lost_count: int = 0


class ReportWriter(Writer):
    def __init__(self, path: Path, info: RecordingInfo, samples: SampleSpool) -> None:
        self._path, self._info, self._samples = path, info, samples
        self._eyes = [_EyeDetails(Gallery(eye.region)) for eye in info.eyes]
        self._closure_values = array("d")
        """The `_CLOSURE_COLUMNS` of every closure, in row-major order."""

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        for row in rows:
            self._eyes[row.eye_index].gallery.add_candidate(frame, row)

    def write_row(self, row: Row) -> None:
        eye, result = self._eyes[row.eye_index], row.result
        eye.new_person_count += result.new_person
        eye.state_lost_count += result.state_lost
        if result.source != "rejected":
            eye.frame_size = row.frame_size
        elif len(eye.first_rejected_rows) < _MAX_LISTED_REJECTIONS:
            eye.first_rejected_rows.append(row)
        if closure := row.closure:
            is_long = closure.kind == "long_closure"
            self._closure_values.extend(
                (row.eye_index, closure.start_s, closure.duration_s, is_long, closure.unfinished)
            )

    def close(self, summary: Summary) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("pupilserve.recordings.writers.report", "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        layout = {
            "columns": list(get_column_bits(self._info)),
            "closureColumns": _CLOSURE_COLUMNS,
            "names": [eye.name for eye in self._info.eyes],
            "durationsS": [statistics.duration_s for statistics in summary.statistics],
            "plots": [plot.to_json() for plot in list_plots(self._info)],
        }
        fragments = environment.get_template("report.html").generate(
            info=self._info,
            stop_reason=summary.stop_reason,
            eyes=list(zip(summary.statistics, self._eyes, strict=True)),
            tables=self._encode_tables(),
            layout=layout,
        )
        with self._path.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(fragments)

    def _encode_tables(self) -> Iterator[Iterator[str]]:
        """The chunks of each eye's samples, and then those of the closures."""
        bits, is_face = list(get_column_bits(self._info).values()), self._info.is_face
        for eye_index in range(len(self._eyes)):
            samples = self._samples.iter_samples(eye_index)
            yield encode_table((get_column_values(sample, is_face) for sample in samples), bits)
        column_count = len(_CLOSURE_COLUMNS)
        closures = batched(self._closure_values, column_count)
        yield encode_table(closures, [LOSSLESS_BITS] * column_count)
