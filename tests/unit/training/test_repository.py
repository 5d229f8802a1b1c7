import errno
import shutil
import stat

import pytest

from pupilserve.errors import InvalidInputError, ModelError
from pupilserve.inference.metadata import ModelMetadata, get_task_defaults
from pupilserve.inference.repository import ModelRepository
from pupilserve.inference.tasks import TASKS
from pupilserve.training.repository import (
    MODEL_NAMES,
    copy_missing_models,
    get_model_tasks,
    select_model_directories,
)


def write_model(directory, task, seed=0, graph=b"graph"):
    metadata = ModelMetadata(
        **get_task_defaults(task),
        preset="fast",
        input_type="uint8",
        input_shape=(8, 8),
        output_shape=(len(TASKS[task].outputs),),
        command="",
        seed=seed,
        steps=1,
        data={},
    )
    (directory / "1").mkdir(parents=True)
    (directory / "1/model.onnx").write_bytes(graph)
    (directory / "model.json").write_text(metadata.model_dump_json())


@pytest.fixture
def base(tmp_path):
    """A repository in which no directory has its default name."""
    for name in MODEL_NAMES:
        write_model(tmp_path / f"base/my_{name}", get_model_tasks(name)[0])
    return ModelRepository(tmp_path / "base")


@pytest.fixture
def output(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output"


def select_vcf_directory(base, output, force=False):
    return select_model_directories(["vcf"], base, output, force)["vcf"]


def test_a_new_model_has_the_directory_name_of_the_base_model(base, tmp_path):
    assert select_vcf_directory(base, tmp_path / "absent") == tmp_path / "absent/my_vcf"


def test_a_copy_of_the_base_model_is_replaced_without_force(base, output):
    shutil.copytree(base.directory / "my_vcf", output / "renamed")
    assert select_vcf_directory(base, output) == output / "renamed"


@pytest.mark.parametrize(
    "difference",
    [{"seed": 1}, {"graph": b"other"}, {"task": "pupil_single_stage"}],
    ids=str,
)
def test_a_trained_model_under_any_name_is_replaced_only_with_force(base, output, difference):
    write_model(output / "other", **{"task": "pupil_search"} | difference)
    with pytest.raises(InvalidInputError, match="other contains trained weights; pass --force"):
        select_vcf_directory(base, output)
    assert select_vcf_directory(base, output, force=True) == output / "other"


def test_the_base_model_is_not_a_copy_of_itself(base, output):
    (output / "link").symlink_to(base.directory / "my_vcf")
    for directory in (base.directory, output):
        with pytest.raises(InvalidInputError, match="--force"):
            select_vcf_directory(base, directory)


@pytest.mark.parametrize("file_name", ["weights.pt", "weights.safetensors", "model.json"])
def test_a_damaged_model_is_replaced_only_with_force(base, output, file_name):
    (output / "my_vcf").mkdir()
    (output / "my_vcf" / file_name).write_text("damaged")
    with pytest.raises((InvalidInputError, ModelError), match=r"--force|is damaged"):
        select_vcf_directory(base, output)
    assert select_vcf_directory(base, output, force=True) == output / "my_vcf"


@pytest.mark.parametrize("name", ["my_vcf", "my_lstm", "other"])
def test_an_unreadable_directory_is_an_error(base, output, name):
    (output / name).symlink_to(output / name)  # ELOOP, which `Path.exists` reports as False
    with pytest.raises(OSError) as error:
        select_vcf_directory(base, output)
    assert error.value.errno == errno.ELOOP


@pytest.mark.parametrize("name", ["my_vcf", "my_lstm"])
def test_a_model_of_another_task_is_never_replaced(base, output, name):
    write_model(output / name, "face_detection")
    with pytest.raises(InvalidInputError, match=f"{name} exists and is not a model for"):
        select_vcf_directory(base, output, force=True)


def test_two_models_with_one_task_are_an_error(base, output):
    write_model(output / "first", "pupil_search")
    write_model(output / "second", "pupil_single_stage")
    with pytest.raises(ModelError, match=r"several models .*: first and second"):
        select_vcf_directory(base, output, force=True)


def test_a_model_that_cannot_be_copied_is_an_error_before_training(base, output):
    shutil.rmtree(base.directory / "my_lstm")
    with pytest.raises(ModelError, match="no model has the task motion_forecast"):
        select_vcf_directory(ModelRepository(base.directory), output)


def test_only_the_missing_tasks_are_copied(base, output):
    write_model(output / "single_stage", "pupil_single_stage")
    write_model(output / "forecaster", "motion_forecast", seed=1)
    (output / "vcf-0.checkpoint").touch()
    copy_missing_models(base, output)
    assert {path.name for path in output.iterdir()} == {
        *("single_stage", "forecaster", "vcf-0.checkpoint"),
        *("my_vcf_crop", "my_face_finder", "my_attention_unet", "my_face_eye"),
    }
    assert (output / "my_vcf_crop/1/model.onnx").read_bytes() == b"graph"


def test_the_copy_of_a_read_only_model_is_writable(base, output):
    names = ("my_lstm", "my_lstm/1")
    for name in names:
        (base.directory / name).chmod(0o555)
    copy_missing_models(base, output)
    assert all((output / name).stat().st_mode & stat.S_IWUSR for name in names)
