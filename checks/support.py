import subprocess
from contextlib import contextmanager


@contextmanager
def run_in_background(*command, **options):
    """Runs `command` for the duration of the context, then kills it."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()
