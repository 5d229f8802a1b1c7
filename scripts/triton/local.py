"""Runs Triton as a subprocess, for the tests and the benchmarks."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
TRITON_PYTHON = ROOT / ".tools/triton/bin/python"


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def wait_until(condition, timeout_s=60):
    """Polls until `condition()` is truthy, and returns it. A connection error counts as false."""
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        with suppress(httpx.TransportError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"the condition was still false after {timeout_s} s")


class LocalTriton:
    def __init__(self, repository=ROOT / "model_repository", flags=()):
        self.repository, self.flags, self.process = repository, flags, None
        self.ports = dict(zip(("grpc", "http", "metrics"), find_free_ports(3), strict=True))
        self.address = f"127.0.0.1:{self.ports['grpc']}"
        self.url = f"http://127.0.0.1:{self.ports['http']}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        # SIGKILL leaks shared memory regions, so `kill` deletes them by this prefix.
        self._region_prefix = f"pupilserve_{self.ports['grpc']}_"
        self.process = subprocess.Popen(
            [
                TRITON_PYTHON,
                Path(__file__).with_name("serve.py"),
                f"--model-repository={self.repository}",
                f"--backend-config=onnxruntime,shm-region-prefix-name={self._region_prefix}",
                *(f"--{service}-port={port}" for service, port in self.ports.items()),
                *self.flags,
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until(lambda: httpx.get(f"{self.url}/v2/health/ready").is_success)

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            for path in Path("/dev/shm").glob(f"{self._region_prefix}*"):
                path.unlink()

    def get_inference_counts(self, model=None):
        """(inference count, batch count) of `model`, or of all models."""
        statistics = httpx.get(f"{self.url}/v2/models/stats").json()["model_stats"]
        entries = [entry for entry in statistics if model in (None, entry["name"])]
        return tuple(
            sum(entry[key] for entry in entries) for key in ("inference_count", "execution_count")
        )
