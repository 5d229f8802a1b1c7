"""Writes model repositories with no trained weights."""

import json

import numpy as np
import onnx

from pupilserve.inference.metadata import (
    INPUT_NAME,
    METADATA_FILE,
    ONNX_FILE,
    OUTPUT_NAME,
    get_task_defaults,
)

# The input shape and the output shape of each task in a complete repository.
SHAPES = {
    "pupil_search": ((112, 160), (10,)),
    "pupil_refinement": ((64, 64), (10,)),
    "motion_forecast": ((8, 3), (3, 2)),
    "face_detection": ((-1, -1), (128, 9)),
    "face_landmarks": ((96, 96), (2, 4)),
    "eye_state": ((32, 40), (5,)),
}


def create_format_1_fields(task, **changes):
    input_shape, output_shape = SHAPES.get(task, SHAPES["pupil_search"])
    fields = {
        "format": 1,
        "preset": "fast",
        "input_type": "float32" if task == "motion_forecast" else "uint8",
        "input_shape": input_shape,
        "output_shape": output_shape,
        "command": "pupilserve train",
        "seed": 0,
        "steps": 1,
        "data": {},
    }
    return fields | changes


def create_format_2_fields(task, /, crop=None, thresholds=None, **changes):
    """`crop` and `thresholds` are merged into the task's default values."""
    fields = create_format_1_fields(task, format=2) | get_task_defaults(task)
    merged = {
        "crop": fields["crop"] | (crop or {}),
        "thresholds": fields["thresholds"] | (thresholds or {}),
    }
    return fields | merged | changes


def write_metadata(model_directory, fields):
    model_directory.mkdir(parents=True, exist_ok=True)
    (model_directory / METADATA_FILE).write_text(json.dumps(fields))
    return model_directory


def write_repository(directory, tasks=SHAPES, **changes_by_task):
    """Writes format 2 metadata. Each model is named after its task, which is not a default name."""
    for task in tasks:
        fields = create_format_2_fields(task, **changes_by_task.get(task, {}))
        write_metadata(directory / task, fields)
    return directory


def write_constant_model(model_directory, value=0.0, output_shape=None):
    """Writes an ONNX graph with the metadata's interface, and a constant output."""
    fields = json.loads((model_directory / METADATA_FILE).read_bytes())
    input_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(fields["input_type"]))
    output = np.full((1, *(output_shape or fields["output_shape"])), value, np.float32)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Identity", ["constant"], [OUTPUT_NAME])],
        "constant_model",
        [onnx.helper.make_tensor_value_info(INPUT_NAME, input_type, [None] * 3)],
        [onnx.helper.make_tensor_value_info(OUTPUT_NAME, onnx.TensorProto.FLOAT, output.shape)],
        [onnx.numpy_helper.from_array(output, "constant")],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    (model_directory / ONNX_FILE).parent.mkdir(exist_ok=True)
    onnx.save(model, model_directory / ONNX_FILE)
