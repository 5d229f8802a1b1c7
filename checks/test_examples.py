"""Runs the client examples against a gateway with an API key. Requires curl, grpcurl and Node."""

import json
import shutil
import subprocess
import sys

import pytest

from pupilserve.gateway.process import start_gateway
from tests.support import ROOT

EYE_IMAGE = ROOT / "examples/eye.png"
DEMO_VIDEO = ROOT / "service/pupilserve/gateway/page/demo.mp4"


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setenv("PUPILSERVE_API_KEY", "secret")
    with start_gateway("--api-key=secret") as process:
        yield process


def capture_output(*command, cwd=ROOT / "examples"):
    return subprocess.check_output(command, text=True, cwd=cwd, timeout=300)


def test_curl_and_grpcurl_examples_detect_the_pupil(gateway):
    for tool, address in (("curl", gateway.url), ("grpcurl", gateway.grpc_address)):
        response = json.loads(capture_output("sh", f"detect_with_{tool}.sh", EYE_IMAGE, address))
        assert response["pupil"]["x"] == pytest.approx(184.5, abs=0.3)


def test_python_example_prints_the_blinks(gateway):
    output = capture_output(sys.executable, "track_video.py", DEMO_VIDEO, gateway.grpc_address)
    assert output.count("blink at") == 2


def test_node_example_tracks_frames(gateway, tmp_path):
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    directory = shutil.copytree(ROOT / "examples/node", tmp_path / "examples/node")
    capture_output("npm", "install", "--engine-strict", cwd=directory)
    images = [EYE_IMAGE] * 3
    output = capture_output("node", "track_frames.js", gateway.grpc_address, *images, cwd=directory)
    assert output.splitlines()[2].startswith("2 SOURCE_PREDICTED 184.")
