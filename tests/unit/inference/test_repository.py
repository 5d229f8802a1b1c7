import numpy as np
import pytest

from pupilserve.errors import ModelError
from pupilserve.inference import repository as repository_module
from pupilserve.inference.generators import run_inference
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY, ModelRepository
from pupilserve.inference.tasks import TASKS
from pupilserve.vision.detectors import Detectors
from tests.unit.model_files import (
    SHAPES,
    create_format_1_fields,
    create_format_2_fields,
    write_metadata,
    write_repository,
)


@pytest.fixture
def release_0_2_0_directory(tmp_path):
    for task in SHAPES.keys() - {"eye_state"}:
        write_metadata(tmp_path / TASKS[task].default_model_name, create_format_1_fields(task))
    return tmp_path


def test_models_are_found_by_task_under_any_name(tmp_path):
    for index, task in enumerate(SHAPES):
        write_metadata(tmp_path / f"model_{index}", create_format_2_fields(task))
    repository = ModelRepository(tmp_path)
    assert [repository.get_model(task).name for task in SHAPES] == [f"model_{i}" for i in range(6)]
    assert len(Detectors(repository).list_models()) == 6


def test_missing_task_names_the_expected_file(tmp_path):
    detectors = Detectors(ModelRepository(write_repository(tmp_path, ["pupil_search"])))
    with pytest.raises(ModelError, match=r"task pupil_refinement: .*vcf_crop/model\.json"):
        detectors.list_models()


def test_missing_directory_is_a_model_error(tmp_path):
    with pytest.raises(ModelError, match=r"absent/vcf/model\.json is missing"):
        Detectors(ModelRepository(tmp_path / "absent")).list_models()


@pytest.mark.parametrize("task", ["pupil_search", "pupil_single_stage"])
def test_two_full_frame_models_are_ambiguous(tmp_path, task):
    write_metadata(write_repository(tmp_path) / "copy", create_format_2_fields(task))
    detectors = Detectors(ModelRepository(tmp_path))
    assert detectors.motion_model.name == "motion_forecast"
    with pytest.raises(ModelError, match="several models for pupil_search: copy and pupil_search"):
        detectors.list_models()


def test_hidden_directories_format_1_backups_and_other_files_are_ignored(tmp_path):
    write_repository(tmp_path)
    write_metadata(tmp_path / ".staging", create_format_2_fields("pupil_search"))
    write_metadata(tmp_path / "vcf_backup", create_format_1_fields("pupil_search"))
    (tmp_path / "logs").mkdir()
    (tmp_path / "README").touch()
    assert ModelRepository(tmp_path).models.keys() == SHAPES.keys()


def test_0_2_0_repository_uses_the_bundled_eye_state_model(release_0_2_0_directory):
    models = Detectors(ModelRepository(release_0_2_0_directory)).list_models()
    external = [
        model.directory for model in models if model.directory.parent != release_0_2_0_directory
    ]
    assert external == [BUNDLED_MODEL_DIRECTORY / "face_eye"]


def test_incomplete_eye_state_directory_is_not_replaced(release_0_2_0_directory):
    (release_0_2_0_directory / "face_eye").mkdir()
    with pytest.raises(ModelError, match=r"face_eye/model\.json is missing"):
        ModelRepository(release_0_2_0_directory).get_model("eye_state")


def test_dangling_eye_state_link_is_not_replaced(release_0_2_0_directory):
    (release_0_2_0_directory / "face_eye").symlink_to("unmounted")
    with pytest.raises(ModelError, match=r"face_eye/model\.json is missing"):
        ModelRepository(release_0_2_0_directory).get_model("eye_state")


def test_bundled_repository_without_eye_state_is_a_model_error(
    release_0_2_0_directory, monkeypatch
):
    monkeypatch.setattr(repository_module, "BUNDLED_MODEL_DIRECTORY", release_0_2_0_directory)
    with pytest.raises(ModelError, match=r"face_eye/model\.json is missing"):
        ModelRepository(release_0_2_0_directory).get_model("eye_state")


def test_repository_without_face_models_gets_no_bundled_model(tmp_path):
    assert list(ModelRepository(write_repository(tmp_path, ["pupil_search"])).models) == [
        "pupil_search"
    ]


def test_output_columns_are_selected_and_ordered_by_name(tmp_path):
    changes = {"outputs": ("y", "sigma", "x"), "output_shape": (3, 3)}
    repository = ModelRepository(write_repository(tmp_path, motion_forecast=changes))
    generator = repository.get_model("motion_forecast").infer_batch(np.zeros((1, 8, 3)))
    output = run_inference(generator, lambda name, batch: np.arange(9).reshape(1, 3, 3))
    assert output.tolist() == [[[2, 0], [5, 3], [8, 6]]]
