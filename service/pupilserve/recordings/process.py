"""Processing one recording, from its `RecordingJob` to its `JobResult`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from pupilserve.api import Tracker
from pupilserve.client import Client
from pupilserve.errors import InvalidInputError, PupilserveError, format_error
from pupilserve.recordings.frames import Frame, FrameSource
from pupilserve.recordings.info import EyeInfo, RecordingInfo
from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.output_files import validate_outputs
from pupilserve.recordings.output_paths import list_calibration_paths
from pupilserve.recordings.pipeline import Pipeline, StopCallback, TrackFunction, run_pipeline
from pupilserve.recordings.sources.opening import open_source
from pupilserve.recordings.sources.pupil_core import open_eye_video
from pupilserve.recordings.sources.targets import TargetSchedule
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.summary import JobResult, format_title
from pupilserve.recordings.writers.base import Writer, WriterGroup
from pupilserve.recordings.writers.opening import open_writers
from pupilserve.tracking.options import TrackingOptions

ProgressCallback = Callable[[int, int | None], None]
"""Takes the number of frames processed, and their total if it is known."""

_PROGRESS_INTERVAL_FRAMES = 50


def process_recording(
    job: RecordingJob,
    report_progress: ProgressCallback | None = None,
    get_stop_reason: StopCallback = lambda: None,
) -> JobResult:
    """Tracks a recording and writes its outputs.

    Raises `PupilserveError` or `OSError` if an input or an output cannot be opened, and then no
    existing output has changed. An error in reading, tracking or writing after that stops the run,
    closes the outputs and is in the result's `errors`. Only `BrokenPipeError` is then raised.
    """
    validate_outputs(job.list_output_files(), job.list_input_files(), job.overwrite)
    writers = WriterGroup()

    def get_any_stop_reason() -> str | None:
        return "stopped because an output failed" if writers.errors else get_stop_reason()

    def open_writer() -> Writer:
        open_writers(job, pipeline.info, writers)
        if report_progress:
            total_count = sum(source.frame_count or 0 for source in pipeline.sources)
            writers.add_writer("progress", _ProgressWriter(report_progress, total_count or None))
        return writers

    with ExitStack() as stack:
        pipeline = _create_pipeline(job, stack, get_any_stop_reason)
        summary = run_pipeline(pipeline, open_writer)
    for error in writers.errors.values():
        if isinstance(error, BrokenPipeError):  # the reader has exited, as after `| head`
            raise error
    failures = (
        *(f"{name}: {error.strerror}" for name, error in writers.errors.items()),
        *_describe_calibration_failures(pipeline, summary),
    )
    return JobResult(job.recording.name, summary, failures, _list_warnings(job, pipeline, summary))


def run_job(
    job: RecordingJob, report_progress: ProgressCallback, get_stop_reason: StopCallback
) -> JobResult:
    """`process_recording`, with an exception as a failed result so that a study can continue."""
    name = job.recording.name
    try:
        return process_recording(job, report_progress, get_stop_reason)
    except BrokenPipeError:
        raise
    except (PupilserveError, OSError) as error:
        return JobResult(name, failures=(format_error(error),))
    except Exception as error:  # a library can raise any type on a malformed file
        return JobResult(name, failures=(f"{name}: unexpected {error!r}",))


def _create_pipeline(
    job: RecordingJob, stack: ExitStack, get_stop_reason: StopCallback
) -> Pipeline:
    if job.recording.error:
        raise InvalidInputError(job.recording.error)
    targets = TargetSchedule(job.targets_path) if job.targets_path else None
    if not job.server_address:
        # Load the models first, or a live source's frames would wait and get late arrival times.
        Tracker(job.options.mode, models=job.model_directory, face=job.options.face)
    sources = _open_sources(job)
    eyes, options = [], []
    for eye_index, name in enumerate(job.eye_names):
        camera_index = eye_index % len(sources)
        source = sources[camera_index]
        assert source.clock
        options.append(_create_eye_options(job, eye_index, source))
        eyes.append(EyeInfo(name, source.clock, options[-1].roi, camera_index))
    has_eye_model = any(map(_has_eye_model, options))
    info = RecordingInfo(
        job.recording.name,
        tuple(eyes),
        is_face=job.options.face,
        is_live=sources[0].is_live,
        has_file_names=sources[0].has_file_names,
        has_diameter_mm=has_eye_model or bool(job.options.mm_per_px),
        has_eye_model=has_eye_model,
        has_gaze=job.has_gaze,
    )
    track_functions = _create_track_functions(job, options, stack)
    return Pipeline(info, sources, options, track_functions, targets, get_stop_reason)


def _open_sources(job: RecordingJob) -> list[FrameSource]:
    recording, eye_names = job.recording, job.eye_names
    with_colour = bool(job.outputs.overlay or (job.outputs.report and job.options.face))
    if recording.source_type != "pupil_core":
        return [open_source(recording, job.fps, job.timestamps_path, with_colour)]
    if not eye_names or eye_names[0] not in recording.eye_videos:
        eye = f"the {eye_names[0]} eye" if eye_names else "an eye"
        raise InvalidInputError(f"{recording.source} has no video of {eye}")
    return [
        open_eye_video(recording.eye_videos[name], with_colour, not job.options.focal_px)
        for name in eye_names
    ]


def _create_eye_options(job: RecordingJob, eye_index: int, source: FrameSource) -> TrackingOptions:
    values = dict(job.options) | {"focal_px": job.options.focal_px or source.focal_px}
    if job.regions:
        values["roi"] = job.regions[eye_index % len(job.regions)]
    if job.calibration_path:
        paths = list_calibration_paths(job.calibration_path, job.eye_names)
        values["calibration"] = paths[eye_index]
    return TrackingOptions.from_arguments(**values)


def _create_track_functions(
    job: RecordingJob, options: Sequence[TrackingOptions], stack: ExitStack
) -> list[TrackFunction]:
    if not job.server_address:
        return [
            Tracker(models=job.model_directory, **values).track for values in map(dict, options)
        ]
    client = stack.enter_context(Client(job.server_address, tls=job.tls))
    return [partial(client.track, **values) for values in map(dict, options)]


def _has_eye_model(options: TrackingOptions) -> bool:
    return bool(options.focal_px or (options.calibration and options.calibration.focal_px))


class _ProgressWriter(Writer):
    def __init__(self, report_progress: ProgressCallback, total_count: int | None) -> None:
        self._report_progress, self._total_count = report_progress, total_count
        self._frame_count = 0

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        self._frame_count += 1
        if self._frame_count % _PROGRESS_INTERVAL_FRAMES == 0:
            self._report_progress(self._frame_count, self._total_count)


def _describe_calibration_failures(pipeline: Pipeline, summary: Summary) -> Iterator[str]:
    """A message for each eye that has targets and no calibration."""
    if not pipeline.targets:
        return
    start_s, end_s = pipeline.targets.time_range_s
    for statistics in summary.statistics:
        if not statistics.calibration:
            reason = statistics.calibration_problem or (
                f"the targets run from {start_s:g} to {end_s:g} s, and the frames from"
                f" {statistics.origin_s:g} to {statistics.origin_s + statistics.duration_s:g} s"
            )
            yield f"{format_title(pipeline.info.name, statistics)}: no calibration: {reason}"


def _list_warnings(job: RecordingJob, pipeline: Pipeline, summary: Summary) -> tuple[str, ...]:
    warnings = []
    for statistics, options in zip(summary.statistics, pipeline.options, strict=True):
        prefix = f"{statistics.eye.name}: " if len(pipeline.options) > 1 else ""
        if _has_eye_model(options) and not statistics.has_eye_centre:
            warnings.append(
                f"{prefix}the eye model has no estimate of the eye's centre, which needs several"
                " gaze directions"
            )
        elif not _has_eye_model(options) and job.recording.source_type == "pupil_core":
            warnings.append(
                f"{prefix}the directory has no focal length for this frame size; pass --focal-px"
            )
    return tuple(warnings)
