import errno
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from pupilserve.errors import ModelError
from pupilserve.inference.metadata import read_metadata
from pupilserve.inference.tasks import TASKS
from pupilserve.training import loop
from pupilserve.training.export import load_network
from pupilserve.training.recipes import RECIPES
from pupilserve.training.run import TrainingOptions, train_model
from tests.unit.training.support import convert_to_format_1, read_model, update_metadata

OPTIONS = TrainingOptions(step_count=2, batch_size=4)
MODEL_FILES = {"1/model.onnx", "config.pbtxt", "model.json", "weights.safetensors"}


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_weights(directory):
    return load_network(read_model(directory)).state_dict()


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained") / "vcf_crop"
    train_model("vcf_crop", {}, OPTIONS, directory)
    return directory


@pytest.fixture
def model_directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "parent/vcf_crop")


def test_a_new_model_has_the_defaults_of_its_task(trained_directory):
    metadata = read_metadata(trained_directory)
    assert metadata.task == "pupil_refinement"
    assert (metadata.outputs, metadata.crop, metadata.thresholds) == TASKS[metadata.task][1:]
    assert read_files(trained_directory.parent).keys() == {f"vcf_crop/{f}" for f in MODEL_FILES}


def test_fine_tuning_finds_the_parent_by_task_and_inherits_its_settings(
    model_directory, tmp_path, monkeypatch
):
    definition, recipe, sampled_crops = TASKS["pupil_refinement"], RECIPES["vcf_crop"], []
    crop, thresholds = {"semi_major_px": 9}, definition.thresholds | {"visible_pupil_logit": 0.5}
    update_metadata(
        model_directory, crop=crop, thresholds=thresholds, outputs=definition.outputs[::-1]
    )
    parent = read_metadata(model_directory.rename(model_directory.with_name("refiner")))

    def create_sampler(sources, input_shape, crop):
        sampled_crops.append(crop)
        return recipe.create_sampler(sources, input_shape, crop)

    monkeypatch.setitem(RECIPES, "vcf_crop", replace(recipe, create_sampler=create_sampler))
    options = replace(OPTIONS, parent_repository=model_directory.parent)
    train_model("vcf_crop", {}, options, tmp_path / "tuned/refiner")
    metadata = read_metadata(tmp_path / "tuned/refiner")
    assert (metadata.crop, metadata.thresholds, metadata.started_from) == (crop, thresholds, parent)
    assert sampled_crops == [crop]
    assert metadata.outputs == definition.outputs
    assert (tmp_path / "tuned/refiner/config.pbtxt").read_text().startswith('name: "refiner"')


def test_fine_tuning_format_1_into_its_own_directory_matches_format_2(model_directory, tmp_path):
    options = replace(OPTIONS, parent_repository=model_directory.parent)
    train_model("vcf_crop", {}, options, tmp_path / "expected/vcf_crop")
    convert_to_format_1(model_directory)
    train_model("vcf_crop", {}, options, model_directory)
    assert read_files(model_directory) == read_files(tmp_path / "expected/vcf_crop")


@pytest.mark.parametrize("file_name", ["weights.safetensors", "weights.pt"])
@pytest.mark.parametrize("byte_count", [0, 100])
def test_truncated_weights_raise_a_model_error_with_the_cause(
    model_directory, file_name, byte_count
):
    if file_name == "weights.pt":
        convert_to_format_1(model_directory)
    path = model_directory / file_name
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(ModelError, match=rf"cannot load .*{file_name}: \S.*$") as error:
        read_weights(model_directory)
    assert error.value.__cause__ is not None


def test_missing_weights_raise_a_model_error(model_directory):
    (model_directory / "weights.safetensors").unlink()
    with pytest.raises(ModelError, match=r"weights\.safetensors: No such file"):
        read_weights(model_directory)


@pytest.mark.parametrize("fields", [{"preset": "paper"}, {"input_shape": [96, 96]}])
def test_metadata_that_matches_no_preset_raises_a_model_error(model_directory, fields):
    update_metadata(model_directory, **fields)
    with pytest.raises(ModelError, match="pupil_refinement has no preset"):
        read_weights(model_directory)


def test_an_interrupted_run_resumes_to_identical_weights(tmp_path, monkeypatch):
    options = TrainingOptions(step_count=8, batch_size=4)
    uninterrupted, resumed = tmp_path / "uninterrupted/vcf_crop", tmp_path / "resumed/vcf_crop"
    train_model("vcf_crop", {}, options, uninterrupted)
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_S", -1)
    collate_samples, batches = loop.collate_samples, []

    def interrupt_fifth_batch(samples):
        batches.append(samples)
        if len(batches) == 5:
            raise KeyboardInterrupt
        return collate_samples(samples)

    monkeypatch.setattr(loop, "collate_samples", interrupt_fifth_batch)
    with pytest.raises(KeyboardInterrupt):
        train_model("vcf_crop", {}, options, resumed)
    train_model("vcf_crop", {}, options, resumed)
    assert len(batches) == 5 + 4
    torch.testing.assert_close(read_weights(resumed), read_weights(uninterrupted), rtol=0, atol=0)


def test_a_failed_export_loses_neither_the_run_nor_the_earlier_model(
    model_directory, tmp_path, monkeypatch
):
    options, write_bytes = replace(OPTIONS, seed=1), Path.write_bytes
    train_model("vcf_crop", {}, options, tmp_path / "expected/vcf_crop")
    earlier_files = read_files(model_directory)

    def write_unless_metadata(path, contents):
        if path.name.startswith("model.json"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, contents)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", write_unless_metadata)
        train_model("vcf_crop", {}, options, model_directory)
    assert earlier_files.items() <= read_files(model_directory).items()
    monkeypatch.setattr(loop, "collate_samples", lambda _: pytest.fail("a step was repeated"))
    train_model("vcf_crop", {}, options, model_directory)
    assert read_files(model_directory.parent) == read_files(tmp_path / "expected")
