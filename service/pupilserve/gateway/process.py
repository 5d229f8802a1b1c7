"""Runs a gateway as a subprocess, for the demo, the tests and the benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pupilserve.errors import UnavailableError

_POLL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class GatewayProcess:
    process: subprocess.Popen[str]
    url: str
    grpc_address: str
    log: list[str]


@contextmanager
def start_gateway(*flags: str, prefix: Sequence[str] = ()) -> Iterator[GatewayProcess]:
    """Serves on free loopback ports, and ignores the PUPILSERVE_* environment variables.

    `prefix` is a wrapper command, such as `taskset`.
    """
    serve_command = [sys.executable, "-m", "pupilserve", "serve", "--http-port=0", "--grpc-port=0"]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PUPILSERVE_")
    }
    with tempfile.TemporaryDirectory() as directory:
        address_file, log = Path(directory, "addresses.json"), list[str]()
        command = [*prefix, *serve_command, f"--address-file={address_file}", *flags]
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment
        ) as process:
            log_reader = threading.Thread(target=log.extend, args=(process.stderr,), daemon=True)
            log_reader.start()
            try:
                if addresses := _wait_for_addresses(process, address_file):
                    yield GatewayProcess(process, addresses["http"], addresses["grpc"], log)
            finally:
                process.terminate()
                log_reader.join()
    if not addresses:
        raise UnavailableError(f"the gateway did not start: {''.join(log).strip()}")


def _wait_for_addresses(process: subprocess.Popen[str], address_file: Path) -> dict[str, str]:
    """Empty if the process exits first."""
    while process.poll() is None:
        with suppress(FileNotFoundError, json.JSONDecodeError):  # not yet completely written
            return dict(json.loads(address_file.read_text()))
        time.sleep(_POLL_INTERVAL_S)
    return {}
