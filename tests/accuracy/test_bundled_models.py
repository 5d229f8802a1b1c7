import json

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.repository import ModelRepository
from pupilserve.training.export import format_triton_config, load_network
from pupilserve.training.repository import MODEL_NAMES
from tests.unit.training.support import create_batch, create_sampler


@pytest.fixture(params=MODEL_NAMES)
def model(request):
    return ModelRepository().models[request.param]


def test_the_onnx_graph_and_the_torch_weights_agree(model):
    engine, network = EmbeddedEngine(ModelRepository()), load_network(model)
    assert model.metadata.command.startswith(f"pupilserve train {model.name} ")
    sampler = create_sampler(model.name)
    for batch_size in (1, 2, 7):
        inputs = create_batch(sampler, batch_size, seed=batch_size)["input"]
        actual = engine.run_model(model.name, inputs.numpy())
        expected = network(inputs).detach().numpy()
        if model.metadata.task == "face_detection":  # later rows tie at a score of 0, in any order
            actual, expected = actual[:, :2], expected[:, :2]
        assert actual == pytest.approx(expected, abs=2e-3, rel=1e-3)


def test_the_model_is_stored_in_format_2(model):
    assert json.loads((model.directory / "model.json").read_bytes())["format"] == 2
    assert [path.name for path in model.directory.glob("weights.*")] == ["weights.safetensors"]


def test_the_triton_configuration_is_the_one_that_training_writes(model):
    config = (model.directory / "config.pbtxt").read_text()
    assert config == format_triton_config(model.name, model.metadata)
    parameters = text_format.Parse(config, ModelConfig()).parameters
    assert {key: value.string_value for key, value in parameters.items()} == {
        "intra_op_thread_count": "1",
        "cudnn_conv_algo_search": "1",
    }
