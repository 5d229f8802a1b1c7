"""Pinning processes to CPU cores, and reading their resource usage."""

import os
from contextlib import contextmanager

import psutil

from benchmarks import ROOT
from pupilserve.gateway.process import start_gateway

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
SERVER_CORE_PREFIX = ("taskset", "-c", str(SERVER_CORE))


@contextmanager
def pin_to_client_core():
    """Keeps this process, and any Triton that it starts, off the server's core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CLIENT_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def start_pinned_gateway(triton=None):
    flags = [f"--triton={triton.address}"] if triton else []
    return start_gateway(*flags, prefix=SERVER_CORE_PREFIX)


def get_baseline_python(environment):
    """The command that starts the Python of .tools/`environment`, pinned to one core.

    On one core, a baseline's idle threads use no CPU time. pupilserve runs unpinned.
    """
    return [*SERVER_CORE_PREFIX, ROOT / ".tools" / environment / "bin/python"]


def get_cpu_time_s(pid):
    """User and system time, including that of running child processes."""
    parent = psutil.Process(pid)
    return sum(
        sum(process.cpu_times()[:2]) for process in (parent, *parent.children(recursive=True))
    )


def get_resident_memory_mb(pid):
    return psutil.Process(pid).memory_info().rss / 1e6
