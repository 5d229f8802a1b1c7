import os
from pathlib import Path

import pytest
import skimage.data

from pupilserve import Client
from pupilserve.gateway.process import start_gateway
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose
from scripts.triton.local import TRITON_PYTHON, LocalTriton
from tests.browser import find_chromium

# A missing prerequisite fails the run. Only these options skip the tests that need it.
SKIP_OPTIONS_BY_FIXTURE = {
    "triton_installation": "--skip-triton",
    "browser": "--skip-browser",
    "data": "--skip-real-data",
}


def pytest_addoption(parser):
    for fixture, option in SKIP_OPTIONS_BY_FIXTURE.items():
        parser.addoption(option, action="store_true", help=f"skip tests that use `{fixture}`")


def pytest_collection_modifyitems(config, items):
    for fixture, option in SKIP_OPTIONS_BY_FIXTURE.items():
        for item in items:
            if config.getoption(option) and fixture in item.fixturenames:
                item.add_marker(pytest.mark.skip(reason=option))


def pytest_collection_finish(session):
    """Reports missing prerequisites before any test runs."""
    errors_by_fixture = {
        "triton_installation": not TRITON_PYTHON.exists() and f"{TRITON_PYTHON} is missing",
        "browser": not find_chromium() and "chromium or google-chrome must be on PATH",
        "data": not os.environ.get("PUPILSERVE_DATA") and "PUPILSERVE_DATA is not set",
    }
    errors = [
        f"{errors_by_fixture[fixture]}; to skip the tests that need it, pass {option}"
        for fixture, option in SKIP_OPTIONS_BY_FIXTURE.items()
        if errors_by_fixture[fixture]
        and not session.config.getoption(option)
        and any(fixture in item.fixturenames for item in session.items)
    ]
    if errors:
        raise pytest.UsageError(*errors)


@pytest.fixture(scope="session")
def gateway():
    with start_gateway() as process:
        yield process
    assert "Traceback" not in "".join(process.log)


@pytest.fixture
def client(gateway):
    with Client(gateway.grpc_address) as client:
        yield client


@pytest.fixture(scope="session")
def triton_installation():
    """Marks a test as needing Triton."""


@pytest.fixture
def triton(triton_installation):
    with LocalTriton() as server:
        yield server


@pytest.fixture(scope="session")
def eye():
    """A rendered 320x240 frame, and its ground truth."""
    return Eye().render_frame(Pose(0.5, -0.2))


@pytest.fixture(scope="session")
def frames():
    """Two seconds at 60 Hz of (image, timestamp_s), with saccades and one blink."""
    clip = Clip(saccade_px=(10, 60), closures_s=((1.0, 0.3),))
    return [(image, timestamp_s) for image, timestamp_s, _ in clip.render_frames()]


@pytest.fixture(scope="session")
def astronaut():
    """NASA's public-domain portrait of Eileen Collins, in BGR."""
    return skimage.data.astronaut()[:, :, ::-1].copy()


@pytest.fixture(scope="session")
def data():
    return Path(os.environ["PUPILSERVE_DATA"])
