"""Runs pupilserve and the baselines on the same frames, each in its own virtual environment."""

import os
import subprocess
import sys
from functools import cache
from multiprocessing import Pipe
from statistics import median
from typing import NamedTuple

from benchmarks import ROOT
from benchmarks.processes import get_baseline_python
from benchmarks.worker import serialize_frame

DEFAULT_RATE_HZ = 25  # for images without timestamps


class System(NamedTuple):
    """`factory`, as "module:function", takes `settings` and returns two functions.

    `process_frame(image, timestamp_s)` is timed. `convert_output(output)` is not, and returns
    values without NumPy types. `environment` names a directory in .tools/; None is the current one.
    """

    factory: str
    environment: str | None = None
    settings: dict | None = None


class Run(NamedTuple):
    results: list
    cpu_s: float
    """Per frame, summed over the process's threads."""


@cache
def _connect_worker(environment):
    python = get_baseline_python(environment) if environment else [sys.executable]
    variables = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    connection, worker_connection = Pipe()
    with worker_connection:
        descriptor = worker_connection.fileno()
        command = [*python, "-m", "benchmarks.worker", str(descriptor)]
        subprocess.Popen(command, cwd=ROOT, env=variables, pass_fds=[descriptor])
    return connection


def run_systems(systems, images, times_s=None, round_count=1):
    """A `Run` for each name in `systems`, with the median time of the rounds.

    The systems are interleaved, so that a drift in the machine's speed affects them equally.
    """
    if times_s is None:
        times_s = [index / DEFAULT_RATE_HZ for index in range(len(images))]
    frames = [serialize_frame(*frame) for frame in zip(images, times_s, strict=True)]
    unsent_frames = {system.environment: frames for system in systems.values()}
    runs_by_system = {name: [] for name in systems}
    for name, (factory, environment, settings) in [*systems.items()] * round_count:
        worker = _connect_worker(environment)
        worker.send((factory, settings or {}, unsent_frames.pop(environment, None)))
        runs_by_system[name].append(Run(*worker.recv()))
    return {
        name: Run(runs[0].results, median(run.cpu_s for run in runs))
        for name, runs in runs_by_system.items()
    }
