"""The files of one model: Triton's layout, and `model.json` with its metadata."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveFloat, TypeAdapter, ValidationError, model_validator

from pupilserve.errors import ModelError, format_validation_errors
from pupilserve.inference.tasks import TASKS, Task

Array = NDArray[Any]

INPUT_NAME = "input"
OUTPUT_NAME = "output"
MAX_BATCH_SIZE = 64
ONNX_FILE = "1/model.onnx"
METADATA_FILE = "model.json"

_JSON_OBJECT = TypeAdapter(dict[str, Any])
_FORMAT_1_TASKS: dict[str, Task] = {
    definition.default_model_name: task
    for task, definition in TASKS.items()
    if task != "pupil_single_stage"
}


def get_example_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """`shape` with a valid size for each dynamic axis."""
    return tuple(96 if size < 0 else size for size in shape)


class ModelMetadata(BaseModel, frozen=True, allow_inf_nan=False):
    """A model's interface and provenance. Shapes omit the batch axis, and -1 is a dynamic size."""

    format: Literal[2] = 2
    task: Task
    preset: str
    input_type: Literal["uint8", "float32"]
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    outputs: tuple[str, ...]
    """The name of each column along the output's last axis."""
    crop: dict[str, PositiveFloat]
    thresholds: dict[str, float]
    command: str
    seed: int
    steps: int
    data: dict[str, int]
    started_from: "ModelMetadata | None" = None

    @model_validator(mode="after")
    def _validate_task_interface(self) -> Self:
        definition = TASKS[self.task]
        if missing := [name for name in definition.outputs if name not in self.outputs]:
            raise ValueError(f"outputs lacks {missing}, which the task {self.task} needs")
        if self.output_shape[-1:] != (len(self.outputs),):
            raise ValueError(f"output_shape must end in {len(self.outputs)}, one for each output")
        for field in ("crop", "thresholds"):
            expected, actual = getattr(definition, field).keys(), getattr(self, field).keys()
            if expected != actual:
                raise ValueError(f"{field} has missing or unknown keys {sorted(expected ^ actual)}")
        return self

    def create_example_batch(self) -> Array:
        """A batch of one all-zero input."""
        return np.zeros((1, *get_example_shape(self.input_shape)), self.input_type)


def get_task_defaults(task: Task) -> dict[str, Any]:
    """The `ModelMetadata` fields that follow from `task`."""
    _, outputs, crop, thresholds = TASKS[task]
    return {"task": task, "outputs": outputs, "crop": crop, "thresholds": thresholds}


def read_metadata(model_directory: Path) -> ModelMetadata | None:
    """Reads format 1 or 2. None for format 1 under a name with no task, such as a backup copy."""
    path = model_directory / METADATA_FILE
    try:
        fields = _JSON_OBJECT.validate_json(path.read_bytes())
        if fields.get("format", 1) == 1:
            if model_directory.name not in _FORMAT_1_TASKS:
                return None
            fields = _migrate_format_1(fields, _FORMAT_1_TASKS[model_directory.name])
        return ModelMetadata.model_validate(fields)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    except ValidationError as error:
        # An error in the document, and not in one field, has an empty location before the colon.
        cause = format_validation_errors(error.errors()[:1]).removeprefix(": ")
        raise ModelError(f"{path} is damaged, or from a later pupilserve: {cause}") from error


def _migrate_format_1(fields: dict[str, Any], task: Task) -> dict[str, Any]:
    """In format 1, the directory's name and the preset imply the task."""
    if isinstance(parent := fields.get("started_from"), dict):
        fields = fields | {"started_from": _migrate_format_1(parent, task)}
    if task == "pupil_search" and str(fields.get("preset")).startswith("paper"):
        task = "pupil_single_stage"
    return fields | get_task_defaults(task) | {"format": 2}
