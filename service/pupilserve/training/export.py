"""Saves a network as a model directory, and loads it back into torch."""

import io
import textwrap
import warnings
from pathlib import Path

import onnx
import safetensors.torch
import torch

from pupilserve.errors import ModelError
from pupilserve.inference.metadata import (
    INPUT_NAME,
    MAX_BATCH_SIZE,
    METADATA_FILE,
    ONNX_FILE,
    OUTPUT_NAME,
    ModelMetadata,
    get_example_shape,
)
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import TASKS
from pupilserve.training.networks.base import Network
from pupilserve.training.recipes import RECIPES
from pupilserve.training.repository import FORMAT_1_WEIGHTS_FILE, WEIGHTS_FILE

_TRITON_CONFIG_FILE = "config.pbtxt"
_TRITON_TYPES = {"uint8": "TYPE_UINT8", "float32": "TYPE_FP32"}
_TRITON_CONFIG = """\
name: "{name}"
backend: "onnxruntime"
max_batch_size: {max_batch_size}
input [{{ name: "{input}", data_type: {input_type}, dims: {input_shape} }}]
output [{{ name: "{output}", data_type: TYPE_FP32, dims: {output_shape} }}]

# With no kind, Triton takes the GPU where there is one.
instance_group [{{ count: 1 }}]

# Networks this small lose more to threads than they gain, and the default is one for each core.
parameters {{ key: "intra_op_thread_count" value {{ string_value: "1" }} }}
# 1 is cuDNN's heuristic. Its default, an exhaustive search, stalls each new input shape.
parameters {{ key: "cudnn_conv_algo_search" value {{ string_value: "1" }} }}

# With no delay, a lone frame runs at once, and frames that arrive meanwhile form the next batch.
dynamic_batching {{
  default_queue_policy {{
    max_queue_size: 1024
    default_timeout_microseconds: 2000000
    timeout_action: REJECT
  }}
}}

model_warmup [{{
  name: "blank"
  batch_size: 1
  inputs {{
    key: "{input}"
    value {{ data_type: {input_type}, dims: {example_shape}, zero_data: true }}
  }}
}}]
"""


def save_model(network: Network, metadata: ModelMetadata, model_directory: Path) -> None:
    """Writes the ONNX graph, the torch weights, Triton's configuration and the metadata.

    No file is replaced until all are written, so a full disk leaves an earlier model intact.
    """
    # Training uses the channels-last layout, and safetensors stores only the contiguous one.
    weights = {key: tensor.contiguous() for key, tensor in network.state_dict().items()}
    contents_by_name = {
        ONNX_FILE: _export_onnx(network, metadata),
        WEIGHTS_FILE: safetensors.torch.save(weights),
        _TRITON_CONFIG_FILE: format_triton_config(model_directory.name, metadata).encode(),
        METADATA_FILE: (metadata.model_dump_json(indent=2, exclude_none=True) + "\n").encode(),
    }
    (model_directory / ONNX_FILE).parent.mkdir(parents=True, exist_ok=True)
    for name, contents in contents_by_name.items():
        (model_directory / f"{name}.part").write_bytes(contents)
    for name in contents_by_name:
        (model_directory / f"{name}.part").replace(model_directory / name)
    (model_directory / FORMAT_1_WEIGHTS_FILE).unlink(missing_ok=True)


def format_triton_config(model_name: str, metadata: ModelMetadata) -> str:
    return _TRITON_CONFIG.format(
        name=model_name,
        max_batch_size=MAX_BATCH_SIZE,
        input=INPUT_NAME,
        output=OUTPUT_NAME,
        input_type=_TRITON_TYPES[metadata.input_type],
        input_shape=list(metadata.input_shape),
        output_shape=list(metadata.output_shape),
        example_shape=list(get_example_shape(metadata.input_shape)),
    )


def _export_onnx(network: Network, metadata: ModelMetadata) -> bytes:
    dynamic_axes = {
        axis: f"size_{axis}" for axis, size in enumerate(metadata.input_shape, 1) if size < 0
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(metadata.create_example_batch()),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes={INPUT_NAME: {0: "batch"} | dynamic_axes, OUTPUT_NAME: {0: "batch"}},
            opset_version=17,
            dynamo=False,  # the Dynamo exporter silently fixes an LSTM's batch size at 1
        )
    model = onnx.load_from_string(buffer.getvalue())
    # The exporter leaves some output sizes symbolic, and Triton compares them with its config.
    dimensions = model.graph.output[0].type.tensor_type.shape.dim[1:]
    for dimension, size in zip(dimensions, metadata.output_shape, strict=True):
        dimension.dim_value = size
    return bytes(model.SerializeToString())


def load_network(model: Model) -> Network:
    """The model's torch network, in evaluation mode."""
    metadata = model.metadata
    preset = RECIPES[TASKS[metadata.task].default_model_name].presets.get(metadata.preset)
    network = preset.create_network() if preset else None
    if network is None or network.input_shape != metadata.input_shape:
        raise ModelError(
            f"{model.directory / METADATA_FILE}: the task {metadata.task} has no preset"
            f" {metadata.preset!r} with input_shape={metadata.input_shape}"
        )
    file_names = {path.name for path in model.directory.iterdir()}
    is_pickle = FORMAT_1_WEIGHTS_FILE in file_names and WEIGHTS_FILE not in file_names
    path = model.directory / (FORMAT_1_WEIGHTS_FILE if is_pickle else WEIGHTS_FILE)
    try:
        contents = path.read_bytes()
        if is_pickle:
            network.load_state_dict(torch.load(io.BytesIO(contents), "cpu", weights_only=True))
        else:
            network.load_state_dict(safetensors.torch.load(contents))
    except Exception as error:  # unpickling a damaged file can raise any exception type
        cause = error.strerror if isinstance(error, OSError) else textwrap.shorten(str(error), 200)
        raise ModelError(f"cannot load {path}: {cause or type(error).__name__}") from error
    return network.eval()
