"""The API's names, its input validation, and when it loads models."""

import subprocess
import sys

import numpy as np
import pytest

import pupilserve
from pupilserve.errors import InvalidInputError, ModelError
from tests.unit.ellipse_images import BLANK
from tests.unit.model_files import write_constant_model, write_repository

NEAR_EYE_TASKS = ("pupil_search", "pupil_refinement", "motion_forecast")


@pytest.fixture
def models(tmp_path):
    """A complete repository whose near-eye models detect nothing. The face models have no file."""
    write_repository(tmp_path / "models")
    for task in NEAR_EYE_TASKS:
        write_constant_model(tmp_path / "models" / task, -5.0)
    return tmp_path / "models"


def list_imported_modules(*names):
    code = f"import sys, {', '.join(names)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_exported_names():
    assert sorted(pupilserve.__all__) == [
        *("Box", "Calibration", "Client", "Closure", "Face", "FaceEye", "Gaze", "Pupil"),
        *("PupilserveError", "Result", "Tracker", "detect", "locate", "to_mne"),
    ]


def test_commands_do_not_import_torch():
    commands = [f"pupilserve.commands.{name}" for name in ("serve", "track", "demo", "train")]
    assert "torch" not in list_imported_modules(*commands)


def test_package_imports_neither_onnx_runtime_nor_numba():
    assert not {"onnxruntime", "numba"} & list_imported_modules("pupilserve")


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "NumPy array"),
        (np.zeros((50, 50), np.float32), "float32"),
        (np.zeros((50, 50, 2), np.uint8), "shape"),
        (np.zeros(50, np.uint8), "shape"),
        (np.zeros((0, 50), np.uint8), "at least 16"),
        (np.zeros((20, 20_000), np.uint8), "limit"),
    ],
)
def test_error_for_an_invalid_image_states_the_cause(models, image, message):
    for process_image in (pupilserve.detect, pupilserve.locate):
        with pytest.raises(InvalidInputError, match=message):
            process_image(image, models=models)
    result = pupilserve.Tracker(models=models).update(image, 0)
    assert result.source == "rejected"
    assert message in result.error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "fast"}, "mode: .*'adaptive'.*not 'fast'"),
        ({"predictions": 99}, "predictions: .*30, not 99"),
        ({"mm_per_px": 0}, "mm_per_px: .*than 0"),
        ({"faces": True}, "faces"),
        ({"face": True, "focal_px": 400}, "focal_px: .*omitted with face=True"),
    ],
)
def test_error_for_an_invalid_option_names_it(models, options, message):
    with pytest.raises(pupilserve.PupilserveError, match=message):
        pupilserve.Tracker(models=models, **options)


def test_only_the_models_in_use_are_loaded(models):
    assert pupilserve.detect(BLANK, models=models) is None
    assert pupilserve.Tracker(models=models).update(BLANK, 0).state == "lost"
    with pytest.raises(ModelError, match=r"face_detection/1/model\.onnx"):
        pupilserve.locate(BLANK, models=models)


def test_tracker_loads_its_models_before_the_first_frame(models):
    (models / "motion_forecast/1/model.onnx").unlink()
    assert pupilserve.Tracker("detect", models=models).update(BLANK, 0).source == "detected"
    with pytest.raises(ModelError, match=r"motion_forecast/1/model\.onnx"):
        pupilserve.Tracker(models=models)


def test_relative_directory_is_resolved_before_the_working_directory_changes(models, monkeypatch):
    monkeypatch.chdir(models.parent)
    relative_directory = models.rename("repository_at_a_relative_path")
    assert pupilserve.detect(BLANK, models=relative_directory) is None
    monkeypatch.chdir(relative_directory)
    assert pupilserve.Tracker(models=relative_directory).update(BLANK, 0).state == "lost"
