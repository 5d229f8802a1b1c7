"""Running several jobs, sequentially or in parallel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.process import run_job
from pupilserve.recordings.stop_signal import StopSignal
from pupilserve.recordings.summary import JobResult


def run_jobs(
    jobs: Sequence[RecordingJob],
    max_worker_count: int,
    configure_worker: Callable[[], None],
    report_progress: Callable[[int, int, int | None], None],
    stop_signal: StopSignal,
) -> Iterator[tuple[int, JobResult]]:
    """Yields each job's index and result as it completes. No job starts after `stop_signal`.

    `report_progress` takes a job's index and then the arguments of a `ProgressCallback`.
    `configure_worker` is called in each worker process, if there is more than one.
    """
    if (worker_count := min(max_worker_count, len(jobs))) > 1:
        from pupilserve.recordings.parallel import run_in_parallel  # imports pebble

        yield from run_in_parallel(
            jobs, worker_count, configure_worker, report_progress, stop_signal
        )
        return
    for index, job in enumerate(jobs):
        if not stop_signal.number:
            yield index, run_job(job, partial(report_progress, index), stop_signal.get_reason)
