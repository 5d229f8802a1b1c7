"""The generated code, and the wheel in a new environment with unpinned dependencies."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from pupilserve.gateway.settings import Settings
from tests.support import ROOT, parse_csv_rows, write_video


def test_generated_grpc_code_is_up_to_date(tmp_path):
    output_flags = [f"--{plugin}_out={tmp_path}" for plugin in ("python", "pyi", "grpc_python")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *output_flags]
    subprocess.run([*protoc, "proto/pupilserve/v1/pupilserve.proto"], cwd=ROOT, check=True)
    generated_paths = list(tmp_path.rglob("*.py*"))
    assert len(generated_paths) == 3
    for generated_path in generated_paths:
        committed_path = ROOT / "service" / generated_path.relative_to(tmp_path)
        assert committed_path.read_text() == generated_path.read_text(), "run `make proto`"


@pytest.fixture(scope="module")
def run_installed(tmp_path_factory):
    """Runs a program in a virtual environment that has the wheel and its latest dependencies."""
    directory = tmp_path_factory.mktemp("venv")
    excluded_names = ("PYTHONPATH", "PIP_CONSTRAINT")
    environment = {name: value for name, value in os.environ.items() if name not in excluded_names}

    def run_command(*command):
        process = subprocess.run(
            command, capture_output=True, text=True, cwd=directory, env=environment
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run_command(sys.executable, "-m", "build", "--wheel", "--outdir", directory, ROOT)
    venv.create(directory, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", directory / "bin/python"]
    run_command(*pip, "install", "--no-compile", *directory.glob("*.whl"))
    return lambda program, *arguments: run_command(directory / "bin" / program, *arguments)


def test_wheel_contains_the_models_and_every_package_file(run_installed):
    stdout = run_installed("python", "-c", "import pupilserve; print(*pupilserve.__path__)")
    package_directory = Path(stdout.strip())
    assert not package_directory.is_relative_to(ROOT)
    for source_directory, installed_directory in (
        (ROOT / "service/pupilserve", package_directory),
        (ROOT / "model_repository", package_directory / "model_repository"),
    ):
        for path in source_directory.rglob("*.*"):
            if "__pycache__" not in path.parts:
                assert (installed_directory / path.relative_to(source_directory)).exists()


def test_unpinned_installation_tracks_a_video(run_installed, frames, tmp_path):
    video_path, csv_path = write_video(tmp_path / "eye.mp4", frames), tmp_path / "eye.csv"
    output_flags = ["--overlay", tmp_path / "overlay.mp4", "--report", tmp_path / "eye.html"]
    run_installed("pupilserve", "track", video_path, "-o", csv_path, *output_flags)
    rows = parse_csv_rows(csv_path.read_text())
    assert len(rows) == len(frames)
    assert [row["closure"] for row in rows if row["closure"]] == ["blink"]
    assert float(rows[0]["semi_major"]) == pytest.approx(19, abs=1)


def test_unpinned_installation_runs_the_demo(run_installed):
    stdout = run_installed("pupilserve", "demo")
    assert (stdout.count("blink at"), stdout.count("found (")) == (2, 2)
    assert "pupilserve_frames_total{source=" in stdout


def test_missing_extra_is_named_in_the_error(run_installed):
    with pytest.raises(AssertionError, match=r"to_mne needs the mne extra"):
        run_installed("python", "-c", "from pupilserve.analysis import to_mne; to_mne('eye.csv')")
    with pytest.raises(AssertionError, match=r"--lsl needs the lsl extra"):
        run_installed("python", "-c", "import pupilserve.recordings.writers.lsl")


def test_every_setting_is_documented():
    markdown = (ROOT / "docs/settings.md").read_text()
    documented_flags = set(re.findall(r"^\| `--([a-z-]+)", markdown, re.MULTILINE))
    assert documented_flags == {name.replace("_", "-") for name in Settings.model_fields}
