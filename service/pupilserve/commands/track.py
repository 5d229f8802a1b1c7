"""`pupilserve track`: builds jobs from the flags, prints progress and sets the exit status."""

import gc
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from pupilserve.commands.common import configure_opencv
from pupilserve.commands.track_flags import (
    FILE_OUTPUT_FLAGS,
    add_flags,
    reject_conflicting_flags,
    reject_ineffective_flags,
)
from pupilserve.commands.track_progress import ProgressDisplay, print_status
from pupilserve.memory import configure_allocator
from pupilserve.recordings.batch import run_jobs
from pupilserve.recordings.job import RecordingJob, validate_job_outputs
from pupilserve.recordings.output_paths import Destinations
from pupilserve.recordings.sources.study import Recording, find_recordings
from pupilserve.recordings.stop_signal import StopSignal
from pupilserve.recordings.summary import JobResult, describe_result, save_summary_table
from pupilserve.tracking.options import TrackingOptions

_SIGNAL_EXIT_STATUS_BASE = 128
_GC_THRESHOLD = 20_000  # at the default threshold, collections take a tenth of the start-up time
_OPTION_FLAGS = ("mode", "face", "predictions", "mm_per_px", "perclos_window_s", "focal_px")

add_arguments = add_flags


def run_command(arguments: Namespace) -> int:
    _configure_memory()
    jobs, summary_path = _plan_jobs(arguments)
    stop_signal, display = StopSignal(), ProgressDisplay([job.recording.name for job in jobs])
    results = [JobResult(job.recording.name, failures=("it was not started",)) for job in jobs]
    for index, result in run_jobs(
        jobs, arguments.jobs or 1, _configure_worker, display.update_job, stop_signal
    ):
        results[index] = result
        errors = (
            f"pupilserve: {error}"
            if result.name in error
            else f"pupilserve: {result.name}: {error}"
            for error in result.errors
        )
        display.finish_job(index, [*describe_result(result, arguments.face), *errors])
    display.close()
    if summary_path:
        save_summary_table(summary_path, results, arguments.force)
    failure_count = sum(bool(result.errors) for result in results)
    if len(jobs) > 1:
        hint = f"; see {summary_path}" if summary_path else ""
        print_status(f"{len(jobs)} recordings, {failure_count} with errors{hint}")
    if stop_signal.number and not all(result.is_complete for result in results):
        return _SIGNAL_EXIT_STATUS_BASE + stop_signal.number
    return int(failure_count > 0)


def _configure_memory() -> None:
    configure_allocator()
    gc.set_threshold(_GC_THRESHOLD)


def _configure_worker() -> None:
    configure_opencv()
    _configure_memory()


def _plan_jobs(arguments: Namespace) -> tuple[list[RecordingJob], Path | None]:
    """The jobs and the summary's path. Runs every check that is possible before tracking."""
    output_paths = [Path(text) for flag in FILE_OUTPUT_FLAGS if (text := getattr(arguments, flag))]
    recordings, is_study = find_recordings(arguments.sources, output_paths)
    reject_conflicting_flags(arguments, recordings, is_study)
    reject_ineffective_flags(arguments, recordings, is_study)
    if arguments.lsl:
        import_module("pupilserve.recordings.writers.lsl")  # raises if the lsl extra is missing
    destinations = Destinations(
        is_study=is_study,
        table=arguments.output,
        overlay=arguments.overlay,
        report=arguments.report,
        pupil_positions=arguments.pupil_labs,
        calibration=arguments.save_calibration,
        bids=arguments.bids,
        bids_task=arguments.task,
        summary=arguments.summary,
    )
    jobs = [_create_job(arguments, recording, destinations) for recording in recordings]
    summary_path = destinations.resolve_summary_path()
    validate_job_outputs(jobs, summary_path, arguments.force)
    return jobs, summary_path


def _create_job(
    arguments: Namespace, recording: Recording, destinations: Destinations
) -> RecordingJob:
    def resolve_template(template: str | None) -> Path | None:
        return None if template is None else recording.resolve_template(template)

    flags = vars(arguments)
    options = {flag: flags[flag] for flag in _OPTION_FLAGS if flags[flag] is not None}
    return RecordingJob(
        recording=recording,
        fps=arguments.fps,
        timestamps_path=resolve_template(arguments.timestamps),
        options=TrackingOptions.from_arguments(**options),
        regions=tuple(arguments.roi or ()),
        eye_sides=tuple(arguments.eye or ()),
        targets_path=resolve_template(arguments.targets),
        calibration_path=resolve_template(arguments.calibration),
        model_directory=Path(arguments.models or arguments.default_models),
        server_address=arguments.server,
        tls=arguments.tls or False,
        outputs=destinations.resolve_paths(recording),
        overwrite=arguments.force,
        lsl_stream_name=arguments.lsl,
        prints_table=not any(flags[flag] for flag in (*FILE_OUTPUT_FLAGS, "summary", "lsl")),
    )
