import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from pupilserve.errors import ModelError
from pupilserve.inference import embedded
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.engine import LocalEngine
from pupilserve.inference.metadata import ONNX_FILE
from pupilserve.inference.repository import ModelRepository
from tests.unit.model_files import write_constant_model, write_repository

SEARCH, REFINEMENT = "pupil_search", "pupil_refinement"
BATCH = np.zeros((1, 112, 160), np.uint8)


@pytest.fixture
def repository(tmp_path):
    """Two models, of which only the first has an ONNX file."""
    write_constant_model(write_repository(tmp_path, [SEARCH, REFINEMENT]) / SEARCH, 7.0)
    return ModelRepository(tmp_path)


def test_model_is_loaded_once_on_first_use_by_any_thread(repository):
    runtime = embedded.onnxruntime
    with mock.patch.object(runtime, "InferenceSession", wraps=runtime.InferenceSession) as create:
        engine = EmbeddedEngine(repository)
        assert create.call_count == 0
        with ThreadPoolExecutor(8) as executor:
            outputs = list(executor.map(engine.run_model, [SEARCH] * 16, [BATCH] * 16))
    assert create.call_count == 1
    assert np.array_equal(outputs, np.full((16, 1, 10), 7))


def test_failed_load_keeps_its_cause_and_can_be_retried(repository):
    engine, directory = EmbeddedEngine(repository), repository.directory / REFINEMENT
    with pytest.raises(ModelError, match=r"cannot load .*pupil_refinement/1/model\.onnx") as raised:
        engine.load_models([REFINEMENT])
    assert raised.value.__cause__ is not None
    write_constant_model(directory, 3.0)
    assert engine.run_model(REFINEMENT, BATCH)[0, 0] == 3


def test_damaged_file_is_a_one_line_model_error(repository):
    (repository.directory / SEARCH / ONNX_FILE).write_bytes(b"not a graph")
    with pytest.raises(ModelError, match=r"\Acannot load [^\n]*\Z"):
        EmbeddedEngine(repository).run_model(SEARCH, BATCH)


def test_output_shape_must_match_the_metadata(repository):
    write_constant_model(repository.directory / SEARCH, output_shape=(9,))
    with pytest.raises(ModelError, match=r"output shape \(9,\), expected \(10,\)"):
        EmbeddedEngine(repository).load_models([SEARCH])


def test_local_engine_loads_every_model_before_it_is_ready(repository):
    with pytest.raises(ModelError, match=REFINEMENT):
        LocalEngine(repository)
    write_constant_model(repository.directory / REFINEMENT)
    engine = LocalEngine(repository)
    assert asyncio.run(engine.get_readiness_errors()) == []
    assert asyncio.run(engine.run_model(SEARCH, BATCH))[0, 0] == 7
    assert engine.run_model_blocking(SEARCH, BATCH)[0, 0] == 7
