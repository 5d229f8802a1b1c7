"""A substitute for Triton's native `onnxruntime` backend, which NVIDIA's wheel lacks."""

import json
import os
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import onnxruntime


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        self.input_name = config["input"][0]["name"]
        self.output_name = config["output"][0]["name"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = Path(arguments["model_repository"], arguments["model_version"], "model.onnx")
        self.session = onnxruntime.InferenceSession(path, options)

    def execute(self, requests):
        """Runs the batched requests as one inference, and splits the output by request."""
        # DLPack, because the stub's own NumPy conversion returns empty tensors under NumPy 2.
        batches = [
            np.from_dlpack(triton.get_input_tensor_by_name(request, self.input_name))
            for request in requests
        ]
        (output,) = self.session.run([self.output_name], {self.input_name: np.concatenate(batches)})
        parts = np.split(output, np.cumsum([len(batch) for batch in batches[:-1]], dtype=int))
        tensors = [triton.Tensor.from_dlpack(self.output_name, part) for part in parts]
        return [triton.InferenceResponse([tensor]) for tensor in tensors]
