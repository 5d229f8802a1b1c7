"""The progress bar and status messages of `pupilserve track`, on standard error."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

_STUDY_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class ProgressDisplay:
    """Counts one recording's frames, or a study's recordings. The bar needs a terminal."""

    def __init__(self, recording_names: Sequence[str]) -> None:
        # The default lock starts multiprocessing's resource tracker, which SIGHUP would kill.
        tqdm.set_lock(threading.RLock())
        job_count = len(recording_names)
        self._fractions, self._finished_count = [0.0] * job_count, 0
        if job_count == 1:
            self._bar = tqdm(desc=recording_names[0], leave=False, disable=None)
        else:
            self._bar = tqdm(
                total=job_count, leave=False, disable=None, bar_format=_STUDY_BAR_FORMAT
            )

    def update_job(self, index: int, frame_count: int, total_count: int | None) -> None:
        if len(self._fractions) == 1:
            self._bar.total = total_count
            self._bar.update(frame_count - self._bar.n)
        elif total_count:
            self._set_fraction(index, min(frame_count / total_count, 1))

    def finish_job(self, index: int, lines: Sequence[str]) -> None:
        self._finished_count += 1
        prefix = ""
        if len(self._fractions) > 1:
            self._set_fraction(index, 1)
            prefix = f"[{self._finished_count}/{len(self._fractions)}] "
        print_status(prefix + "\n".join(lines))

    def close(self) -> None:
        self._bar.close()

    def _set_fraction(self, index: int, fraction: float) -> None:
        self._fractions[index] = fraction
        self._bar.update(sum(self._fractions) - self._bar.n)


def print_status(text: str) -> None:
    with suppress(OSError):  # the terminal is gone after SIGHUP
        tqdm.write(text, sys.stderr)
