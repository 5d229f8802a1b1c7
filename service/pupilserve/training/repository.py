"""Selects where `train` writes each model, so that no task has two and no weights are lost."""

import filecmp
import shutil
import stat
from collections.abc import Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from pupilserve.errors import InvalidInputError, ModelError
from pupilserve.inference.metadata import METADATA_FILE, ONNX_FILE, read_metadata
from pupilserve.inference.repository import Model, ModelRepository
from pupilserve.inference.tasks import TASKS, Task
from pupilserve.paths import is_present, list_entries

WEIGHTS_FILE = "weights.safetensors"
FORMAT_1_WEIGHTS_FILE = "weights.pt"

MODEL_NAMES = tuple(sorted({definition.default_model_name for definition in TASKS.values()}))
"""The names that `train` accepts. Each selects a recipe, whatever the directories are named."""


def get_model_tasks(model_name: str) -> list[Task]:
    """The tasks that the recipe can declare. They are alternatives: a repository has one."""
    return [task for task in TASKS if TASKS[task].default_model_name == model_name]


def select_model_directories(
    model_names: Sequence[str], base: ModelRepository, output_directory: Path, force: bool
) -> dict[str, Path]:
    """The destination of each model to train. Also validates that the others can be copied.

    It is the directory in `output_directory` that has the model's task, or else a new one with
    the same name as in `base`. Without `force`, only a copy of the base model may be replaced.
    """
    base_models = {name: base.get_model(*get_model_tasks(name)) for name in model_names}
    replaceable_names = [model.name for model in base_models.values()] if force else []
    existing_models = _read_models(output_directory, replaceable_names)
    directories = {}
    for model_name, base_model in base_models.items():
        if existing := existing_models.get(model_name):
            directory = existing.directory
            is_replaceable = force or _is_copy(existing, base_model)
        else:
            directory = output_directory / base_model.name
            if any(model.directory == directory for model in existing_models.values()):
                raise _create_conflict_error(directory, base_model)
            is_replaceable = force or not _has_model_files(directory)
        if not is_replaceable:
            raise InvalidInputError(
                f"{directory} contains trained weights; pass --force to replace them"
            )
        directories[model_name] = directory
    _list_models_to_copy(base, output_directory, {*existing_models, *model_names})
    return directories


def copy_missing_models(base: ModelRepository, output_directory: Path) -> None:
    """Copies from `base` the model of each task that `output_directory` lacks."""
    for model in _list_models_to_copy(base, output_directory, _read_models(output_directory)):
        # The rename is atomic, so an interrupted copy leaves no incomplete model.
        with TemporaryDirectory(prefix=".", dir=output_directory) as staging_directory:
            copy = Path(shutil.copytree(model.directory, Path(staging_directory, model.name)))
            for directory, _, _ in copy.walk():  # the original may be read-only
                directory.chmod(directory.stat().st_mode | stat.S_IWUSR)
            copy.rename(output_directory / model.name)


def _list_models_to_copy(
    base: ModelRepository, output_directory: Path, present_names: Collection[str]
) -> list[Model]:
    missing_names = [name for name in MODEL_NAMES if name not in present_names]
    models = [base.get_model(*get_model_tasks(name)) for name in missing_names]
    for model in models:
        if list_entries(output_directory / model.name):
            raise _create_conflict_error(output_directory / model.name, model)
    return models


def _read_models(directory: Path, replaceable_names: Collection[str] = ()) -> dict[str, Model]:
    """The models in `directory` by recipe name. Those in `replaceable_names` may be damaged."""
    models: dict[str, Model] = {}
    for path in list_entries(directory):
        if path.name.startswith(".") or path.name == "lost+found":  # which only root can read
            continue
        try:
            metadata = read_metadata(path) if is_present(path / METADATA_FILE) else None
        except ModelError:
            if path.name in replaceable_names:
                continue
            raise
        if metadata:
            model_name = TASKS[metadata.task].default_model_name
            if other := models.get(model_name):
                raise ModelError(
                    f"{directory} has several models for {metadata.task}:"
                    f" {other.name} and {path.name}"
                )
            models[model_name] = Model(path, metadata)
    return models


def _is_copy(model: Model, original: Model) -> bool:
    return (
        not model.directory.samefile(original.directory)
        and model.metadata == original.metadata
        and filecmp.cmp(model.directory / ONNX_FILE, original.directory / ONNX_FILE, shallow=False)
    )


def _has_model_files(directory: Path) -> bool:
    """Raises `NotADirectoryError` if a file would prevent the model from being written there."""
    names = (METADATA_FILE, ONNX_FILE, WEIGHTS_FILE, FORMAT_1_WEIGHTS_FILE)
    paths = (directory / name for name in names)
    return any(path in list_entries(path.parent) for path in paths)


def _create_conflict_error(directory: Path, model: Model) -> InvalidInputError:
    return InvalidInputError(
        f"{directory} exists and is not a model for {model.metadata.task}; rename or remove it"
    )
