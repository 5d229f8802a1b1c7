"""The process pool behind `--jobs`."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.parallel import run_in_parallel
from pupilserve.recordings.sources.study import find_recordings
from tests.videos import encode_video, read_table


def create_jobs(video, job_count):
    (recording,), _ = find_recordings([str(video)])
    return [RecordingJob(recording=recording)] * job_count


def send_stop_signals():
    """A worker initializer that simulates signals to the process group during start-up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        os.kill(os.getpid(), number)


def kill_first_worker():
    """A worker initializer that kills the first process to run it in the working directory."""
    with suppress(FileExistsError):
        Path("exited").touch(exist_ok=False)
        os._exit(1)


def test_progress_is_reported_by_workers_that_were_signalled_while_starting(frames, tmp_path):
    path = encode_video(tmp_path / "v.h264", frames[:50])
    path.write_bytes(2 * path.read_bytes())
    reports, no_signal = [], SimpleNamespace(number=0)
    results = run_in_parallel(
        create_jobs(path, 1), 1, send_stop_signals, lambda *args: reports.append(args), no_signal
    )
    assert [(index, result.errors) for index, result in results] == [(0, [])]
    assert reports[-1] == (0, 100, None)


def test_a_worker_that_dies_while_starting_fails_only_one_job(short_video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs, no_signal = create_jobs(short_video, 2), SimpleNamespace(number=0)
    results = dict(run_in_parallel(jobs, 1, kill_first_worker, lambda *_: None, no_signal))
    assert "its worker process failed" in results[0].errors[0]
    assert results[1].errors == []


def test_a_killed_worker_fails_only_its_job_and_a_signal_stops_the_others(frames, tmp_path):
    one_second = encode_video(tmp_path / "second.h264", frames[:60]).read_bytes()
    for name in "abcd":
        (tmp_path / f"{name}.h264").write_bytes(1_000 * one_second)
    command = [sys.executable, "-m", "pupilserve", "track", "--jobs=2", "-o", "out"]
    with psutil.Popen([*command, *(f"{n}.h264" for n in "abcd")], cwd=tmp_path) as process:

        def wait_for_writer(name):
            while True:
                for child in process.children():
                    with suppress(psutil.Error):
                        if any(file.path.endswith(name) for file in child.open_files()):
                            return child
                time.sleep(0.05)

        wait_for_writer("b.csv")
        wait_for_writer("a.csv").kill()
        wait_for_writer("c.csv")
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    rows = read_table(tmp_path / "out/summary.csv")
    assert [row["status"] for row in rows] == ["failed", "cut_short", "cut_short", "failed"]
    assert ("died" in rows[0]["problem"], "not started" in rows[3]["problem"]) == (True, True)
    assert len(read_table(tmp_path / "out/b.csv")) == int(rows[1]["frames"])
