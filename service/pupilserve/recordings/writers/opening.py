"""Creates a job's writers, in an order that truncates no file until every output has opened."""

import tempfile
from collections.abc import Iterator

from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.output_files import OutputReservation, open_standard_output
from pupilserve.recordings.output_paths import OutputPaths, list_calibration_paths
from pupilserve.recordings.writers.base import Writer, WriterGroup
from pupilserve.recordings.writers.bids import BidsWriter
from pupilserve.recordings.writers.bids_layout import create_dataset_description
from pupilserve.recordings.writers.calibration import CalibrationWriter
from pupilserve.recordings.writers.overlay import OverlayWriter
from pupilserve.recordings.writers.pupil_labs import (
    GazePositionsWriter,
    PupilPositionsWriter,
    get_gaze_positions_path,
)
from pupilserve.recordings.writers.samples import SampleSpool
from pupilserve.recordings.writers.table import TableWriter


def open_writers(job: RecordingJob, info: RecordingInfo, writers: WriterGroup) -> None:
    """Adds the job's writers to `writers`."""
    if job.lsl_stream_name:
        from pupilserve.recordings.writers.lsl import LslWriter  # needs the lsl extra

        writers.add_writer(job.lsl_stream_name, LslWriter(job.lsl_stream_name, info))
    with OutputReservation(job.list_output_files(), job.overwrite) as files:
        deferred_writers = list(_create_deferred_writers(job.outputs, info))
        if job.outputs.bids_root:
            create_dataset_description(job.outputs.bids_root)
        # Files are truncated from here on, so every step that can reject the job belongs above.
        if path := job.outputs.table:
            writers.add_writer(path, TableWriter(files.open_truncated(path, info.is_live), info))
        elif job.prints_table:
            file = open_standard_output(info.is_live)
            writers.add_writer("standard output", TableWriter(file, info))
        if path := job.outputs.pupil_positions:
            file = files.open_truncated(path, info.is_live)
            writers.add_writer(path, PupilPositionsWriter(file, info))
            if info.has_gaze:
                gaze_path = get_gaze_positions_path(path)
                file = files.open_truncated(gaze_path, info.is_live)
                writers.add_writer(gaze_path, GazePositionsWriter(file, info))
    # These come last, so that the tables are flushed before the slow second pass starts.
    for name, writer in deferred_writers:
        writers.add_writer(name, writer)


def _create_deferred_writers(
    outputs: OutputPaths, info: RecordingInfo
) -> Iterator[tuple[object, Writer]]:
    """The writers that open their files at the first frame or on `close`, each with its name."""
    if outputs.overlay:
        yield outputs.overlay, OverlayWriter(outputs.overlay, info)
    if outputs.calibration:
        paths = list_calibration_paths(outputs.calibration, [eye.name for eye in info.eyes])
        yield from ((path, CalibrationWriter(path, index)) for index, path in enumerate(paths))
    samples = SampleSpool()
    if outputs.bids_prefix:
        yield outputs.bids_prefix, BidsWriter(outputs.bids_prefix, info, samples)
    if outputs.report:
        from pupilserve.recordings.writers.report import ReportWriter  # slow to import

        yield outputs.report, ReportWriter(outputs.report, info, samples)
    if outputs.bids_prefix or outputs.report:  # after its readers, so that it is closed last
        yield f"temporary directory {tempfile.gettempdir()}", samples
