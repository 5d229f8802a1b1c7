import signal
import sys
from typing import NamedTuple

import numpy as np
import pytest

from pupilserve import cli
from pupilserve.recordings.stop_signal import STOP_SIGNALS
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style
from tests.support import parse_csv_rows, write_video
from tests.videos import encode_video


class CommandOutput(NamedTuple):
    stdout: str
    stderr: str

    @property
    def rows(self):
        return parse_csv_rows(self.stdout)


@pytest.fixture
def run_track(capfd, monkeypatch, tmp_path):
    """Runs `pupilserve track` in this process and in `tmp_path`, and asserts its exit `status`."""

    def run_track(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["pupilserve", "track", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        try:
            actual_status = cli.main()
        except SystemExit as exit:
            actual_status = exit.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        output = CommandOutput(*capfd.readouterr())
        assert actual_status == status, output.stderr
        assert "Traceback" not in output.stderr
        return output

    monkeypatch.chdir(tmp_path)
    return run_track


@pytest.fixture(scope="package")
def video(frames, tmp_path_factory):
    """Its path has spaces, a colon and non-ASCII characters."""
    return write_video(tmp_path_factory.mktemp("vidéos d'été") / "œil 10:30.mp4", frames)


@pytest.fixture(scope="package")
def short_video(frames, tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("short") / "short.mp4", frames[:5])


class LightReflex(NamedTuple):
    frames: list
    rate_hz: int
    flash_s: float


@pytest.fixture(scope="package")
def light_reflex():
    """A pupil that is 30% smaller 1 s after a flash, and a blink 1 s after that."""
    eye = Eye(Style(width_px=192, height_px=192, iris_radius_px=36))
    reflex = LightReflex([], rate_hz=25, flash_s=0.8)
    for at_s in np.arange(4 * reflex.rate_hz) / reflex.rate_hz:
        since_s = max(at_s - reflex.flash_s, 0)
        pupil = 0.5 * (1 - 0.3 * (since_s * np.exp(1 - since_s)) ** 2)
        reflex.frames.append(
            (eye.render_frame(Pose(pupil_radius=pupil, lid_opening=not 2 < since_s < 2.2))[0], at_s)
        )
    return reflex
