"""The embedded engine: ONNX Runtime on the calling thread."""

import os
from collections.abc import Iterable
from threading import Lock

from pupilserve.errors import ModelError
from pupilserve.inference.metadata import INPUT_NAME, ONNX_FILE, OUTPUT_NAME, Array
from pupilserve.inference.repository import Model, ModelRepository

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import onnxruntime

_OUTPUT_NAMES = [OUTPUT_NAME]


class EmbeddedEngine:
    """Loads each model of `repository` on first use. Thread-safe."""

    def __init__(self, repository: ModelRepository) -> None:
        self.repository = repository
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}
        self._load_lock = Lock()

    def load_models(self, names: Iterable[str]) -> None:
        """Loads now, so that no frame waits for it and a `ModelError` comes before any work."""
        with self._load_lock:
            for name in names:
                if name not in self._sessions:
                    self._sessions[name] = _create_session(self.repository.models[name])

    def run_model(self, name: str, batch: Array) -> Array:
        if name not in self._sessions:
            self.load_models([name])
        output: Array = self._sessions[name].run(_OUTPUT_NAMES, {INPUT_NAME: batch})[0]
        return output


def _create_session(model: Model) -> onnxruntime.InferenceSession:
    metadata, path = model.metadata, model.directory / ONNX_FILE
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # for networks this small, threads cost more than they save
    options.log_severity_level = 4
    # With a dynamic input size, an arena would retain the memory of the largest input.
    options.enable_cpu_mem_arena = -1 not in metadata.input_shape
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        output = session.run(_OUTPUT_NAMES, {INPUT_NAME: metadata.create_example_batch()})[0]
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise ModelError(f"cannot load {path}: {' '.join(str(error).split())}") from error
    if output.shape[1:] != metadata.output_shape:
        raise ModelError(
            f"{path} has the output shape {output.shape[1:]}, expected {metadata.output_shape}"
        )
    return session
