"""A model repository: one directory for each model, found by the task that it declares."""

from pathlib import Path

from pupilserve.errors import ModelError
from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.metadata import METADATA_FILE, Array, ModelMetadata, read_metadata
from pupilserve.inference.tasks import TASKS, Task
from pupilserve.paths import is_present

_PACKAGE = Path(__file__).parents[1]
# A wheel has the repository inside the package, and a checkout has it at the root.
_PACKAGED = _PACKAGE / "model_repository"
BUNDLED_MODEL_DIRECTORY = (
    _PACKAGED if _PACKAGED.is_dir() else _PACKAGE.parents[1] / "model_repository"
)


class Model:
    """One model's location and metadata. An engine loads its weights."""

    def __init__(self, directory: Path, metadata: ModelMetadata) -> None:
        self.name, self.directory, self.metadata = directory.name, directory, metadata
        declared, required = metadata.outputs, TASKS[metadata.task].outputs
        self._columns = None if declared == required else list(map(declared.index, required))

    def infer_batch(self, batch: Array) -> InferenceGenerator[Array]:
        """The model's output, with the columns that its task defines, in the task's order."""
        output = yield self.name, batch
        return output if self._columns is None else output[..., self._columns]


class ModelRepository:
    """The metadata of every model in `directory`, by model name."""

    def __init__(self, directory: Path = BUNDLED_MODEL_DIRECTORY) -> None:
        self.directory = directory
        self.models = _read_models(directory, "[!.]*")
        tasks = {model.metadata.task for model in self.models.values()}
        name = TASKS["eye_state"].default_model_name
        # Repositories saved by 0.2.0 predate the eye_state task, and use the bundled model for it.
        if (
            "face_landmarks" in tasks
            and "eye_state" not in tasks
            and not is_present(directory / name)
        ):
            self.models |= _read_models(BUNDLED_MODEL_DIRECTORY, name)

    def get_model(self, *tasks: Task) -> Model:
        """The only model that declares one of `tasks`. Raises `ModelError` for none or several."""
        matches = [model for model in self.models.values() if model.metadata.task in tasks]
        if not matches:
            expected = self.directory / TASKS[tasks[0]].default_model_name / METADATA_FILE
            raise ModelError(f"no model has the task {tasks[0]}: {expected} is missing")
        if len(matches) > 1:
            names = " and ".join(model.name for model in matches)
            raise ModelError(f"{self.directory} has several models for {tasks[0]}: {names}")
        return matches[0]


def _read_models(directory: Path, name_pattern: str) -> dict[str, Model]:
    return {
        path.parent.name: Model(path.parent, metadata)
        for path in sorted(directory.glob(f"{name_pattern}/{METADATA_FILE}"))
        if (metadata := read_metadata(path.parent))
    }
