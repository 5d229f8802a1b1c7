"""Running jobs in a pool of worker processes."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager

from pebble import ProcessExpired, ProcessPool
from pebble.pool.process import WORKERS_NAME

from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.process import run_job
from pupilserve.recordings.stop_signal import STOP_SIGNALS, StopSignal
from pupilserve.recordings.summary import JobResult

_POLL_INTERVAL_S = 0.1
_CONTEXT = multiprocessing.get_context("spawn")  # ONNX Runtime and gRPC are not fork-safe


class _SharedState:
    """Shared memory without locks, so that a worker that is killed cannot block the others."""

    def __init__(self, job_count: int) -> None:
        self.signal_number = _CONTEXT.RawValue("i", 0)
        self.frame_counts = _CONTEXT.RawArray("q", job_count)
        self.total_counts = _CONTEXT.RawArray("q", job_count)
        """0 where the total is unknown."""


_worker_state: _SharedState  # set in each worker process by `_initialize_worker`


def run_in_parallel(
    jobs: Sequence[RecordingJob],
    worker_count: int,
    configure_worker: Callable[[], None],
    report_progress: Callable[[int, int, int | None], None],
    stop_signal: StopSignal,
) -> Iterator[tuple[int, JobResult]]:
    """As `run_jobs`. A worker that dies fails only its own job, and is replaced."""
    state, queued = _SharedState(len(jobs)), deque(enumerate(jobs))
    # Pebble stops the pool if a worker dies while no job has started. A new pool then takes over.
    while queued and not stop_signal.number:
        running: dict[Future[JobResult], int] = {}
        with _open_pool(worker_count, state, configure_worker) as pool:
            while True:
                while (
                    queued
                    and len(running) < worker_count
                    and pool.active
                    and not stop_signal.number
                ):
                    index, job = queued.popleft()
                    running[pool.schedule(_run_worker_job, (index, job))] = index
                if not running:
                    break
                state.signal_number.value = stop_signal.number
                completed, _ = wait(running, _POLL_INTERVAL_S, FIRST_COMPLETED)
                for index in running.values():
                    total_count = state.total_counts[index] or None
                    report_progress(index, state.frame_counts[index], total_count)
                for future in completed if pool.active else list(running):
                    index = running.pop(future)
                    yield index, _get_job_result(future, jobs[index].recording.name)


@contextmanager
def _open_pool(
    worker_count: int, state: _SharedState, configure_worker: Callable[[], None]
) -> Iterator[ProcessPool]:
    pool = ProcessPool(worker_count, 0, _initialize_worker, (state, configure_worker), _CONTEXT)
    # The pool's threads and processes inherit this mask, so that a signal to the process group
    # cannot kill a worker that is still importing, or multiprocessing's resource tracker.
    _set_signals_blocked(True)
    try:
        _ = pool.active  # the first query starts the pool
    finally:
        _set_signals_blocked(False)
    with ExitStack() as stack:
        stack.callback(pool.join)
        try:
            yield pool
        finally:
            pool.stop()  # type: ignore[no-untyped-call]
        # No job is running. `join` deletes the pool's semaphores before it stops the workers, so
        # one that is still starting would print a traceback.
        for process in multiprocessing.active_children():
            if process.name == WORKERS_NAME:
                process.kill()


def _get_job_result(future: Future[JobResult], name: str) -> JobResult:
    try:
        return future.result(timeout=0)
    except ProcessExpired as error:
        reason = f"its worker process died with exit status {error.exitcode}"
    except Exception as error:  # a broken pool, or a `BrokenPipeError` from the job
        reason = f"its worker process failed with {error!r}"
    return JobResult(name, failures=(f"{name}: {reason}",))


def _set_signals_blocked(is_blocked: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):  # not on Windows
        signal.pthread_sigmask(signal.SIG_BLOCK if is_blocked else signal.SIG_UNBLOCK, STOP_SIGNALS)


def _initialize_worker(state: _SharedState, configure_worker: Callable[[], None]) -> None:
    global _worker_state
    _worker_state = state
    configure_worker()
    StopSignal()  # replaces pebble's SIGTERM handler, which exits at once
    _set_signals_blocked(False)


def _run_worker_job(index: int, job: RecordingJob) -> JobResult:
    state, stop_signal, parent = _worker_state, StopSignal(), multiprocessing.parent_process()

    def report_progress(frame_count: int, total_count: int | None) -> None:
        state.frame_counts[index], state.total_counts[index] = frame_count, total_count or 0
        if parent and not parent.is_alive():  # it was killed, so this worker is an orphan
            stop_signal.number = signal.SIGTERM

    def get_stop_reason() -> str | None:
        stop_signal.number = stop_signal.number or state.signal_number.value
        return stop_signal.get_reason()

    return run_job(job, report_progress, get_stop_reason)
