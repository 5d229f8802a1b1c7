import json
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import pupilserve
from pupilserve.gateway.process import start_gateway
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.metadata import get_example_shape, read_metadata
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY, ModelRepository
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose
from pupilserve.training.export import load_network
from pupilserve.training.repository import MODEL_NAMES
from scripts.triton.local import LocalTriton
from tests.support import encode_image, run_command
from tests.unit.training.support import FACE_IMAGE, FACE_LABEL, PUPILS, convert_to_format_1


def write_face_dataset(directory, row_count=1):
    (directory / "face.png").write_bytes(encode_image(FACE_IMAGE))
    row = ",".join(["face.png", *(str(value) for pupil in PUPILS for value in pupil)])
    header = "file,left_x,left_y,right_x,right_y"
    (directory / "labels.csv").write_text("\n".join([header, *[row] * row_count]))


def test_workers_run_without_fork_and_metadata_is_utf8_in_any_locale(tmp_path):
    directory = tmp_path / "caméra 目"
    directory.mkdir()
    write_face_dataset(directory)
    script = "import multiprocessing as m, runpy; m.get_all_start_methods = lambda: ['spawn']; "
    script += "runpy.run_module('pupilserve', run_name='__main__')"
    flags = ["face_eye", f"--data={directory}", "--steps=2", "--batch-size=4", "--workers=1"]
    # These options make it an error to write text in the locale's encoding, whichever that is.
    options = ["-Xwarn_default_encoding", "-Werror::EncodingWarning:pupilserve.training.export"]
    subprocess.run(
        [sys.executable, *options, "-c", script, "train", *flags], check=True, cwd=tmp_path
    )
    assert read_metadata(tmp_path / "models/face_eye").data == {directory.name: 1}


@pytest.mark.parametrize("absent_names", [["face_eye"], []], ids=["0.2.0", "0.3.0"])
def test_a_format_1_repository_serves_and_fine_tunes(tmp_path, eye, absent_names):
    old = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "old", ignore=lambda *_: absent_names)
    for directory in old.iterdir():
        convert_to_format_1(directory)
    old_paths = set(old.rglob("*"))
    (expected_face,), expected_pupil = pupilserve.locate(FACE_IMAGE), pupilserve.detect(eye[0])
    assert expected_pupil is not None
    assert pupilserve.locate(FACE_IMAGE, models=old) == [expected_face]
    assert pupilserve.detect(eye[0], models=old) == expected_pupil
    write_face_dataset(tmp_path, row_count=2)
    run_command("train", "--from=old", "--data=.", "--steps=2", "--batch-size=4", cwd=tmp_path)
    models, bundled_models = ModelRepository(tmp_path / "models").models, ModelRepository().models
    for name in ("attention_unet", "face_eye"):
        assert models[name].metadata.started_from == bundled_models[name].metadata
    assert pupilserve.detect(eye[0], models=tmp_path / "models") == expected_pupil
    assert set(old.rglob("*")) == old_paths


def test_the_paper_presets_train_export_and_serve(tmp_path, eye):
    write_face_dataset(tmp_path)
    names = ("vcf", "lstm", "attention_unet")
    run_command(
        "train", *names, "--preset=paper", "--data=.", "--steps=1", "--batch-size=2", cwd=tmp_path
    )
    repository = ModelRepository(tmp_path / "models")
    engine = EmbeddedEngine(repository)
    for name in names:
        model = repository.models[name]
        shape = (2, *get_example_shape(model.metadata.input_shape))
        inputs = np.random.default_rng(0).uniform(0, 255, shape).astype(model.metadata.input_type)
        expected = load_network(model)(torch.from_numpy(inputs)).detach().numpy()
        actual = engine.run_model(name, inputs)
        if name == "attention_unet":  # an untrained heatmap is flat, so rounding moves its peak
            actual, expected = actual[..., 2:], expected[..., 2:]
        assert expected.size > 0
        assert actual == pytest.approx(expected, abs=1e-3)
    # In format 1, the preset's name implies the task.
    assert repository.models["vcf"].metadata.task == "pupil_single_stage"
    convert_to_format_1(tmp_path / "models/vcf")
    assert read_metadata(tmp_path / "models/vcf") == repository.models["vcf"].metadata
    with (
        start_gateway(f"--models={tmp_path / 'models'}") as gateway,
        pupilserve.Client(gateway.grpc_address) as client,
    ):
        results = list(client.track([(eye[0], index / 30) for index in range(3)], "fixed"))
        assert len(client.locate(FACE_IMAGE, boxes=FACE_LABEL.boxes)) == 1
    assert [result.source for result in results] == ["detected", "detected", "predicted"]
    assert results[0].pupil.semi_major == results[0].pupil.semi_minor
    assert results[0].pupil.confidence < 0.2  # untrained, each of the 70 cells has about 1/70


@pytest.fixture(scope="module")
def fine_tuning_run(tmp_path_factory):
    """The directory and stdout of a run on labels that are 3 px right of the rendered pupil."""
    directory, rows = tmp_path_factory.mktemp("camera"), ["file,split,x,y,visible"]
    for seed in range(10):
        image, truth = Eye(seed=seed).render_frame(Pose(math.sin(seed) / 2, lid_opening=0.5))
        (directory / f"{seed}.png").write_bytes(encode_image(image))
        rows.append(f"{seed}.png,,{truth.x + 3},{truth.y},1")
    (directory / "labels.csv").write_text("\n".join([*rows, "absent.png,test,1,1,1"]))
    return directory, run_command("train", "--from", "--data=.", "--steps=10", cwd=directory).stdout


def test_fine_tuning_reports_validation_scores(fine_tuning_run, eye):
    directory, stdout = fine_tuning_run
    assert re.search(r"before +after\n +images +2 +2\n", stdout)
    fields = json.loads((directory / "models/vcf/model.json").read_text())
    assert fields["data"] == {directory.name: 8}
    assert fields["started_from"]["command"] == ModelRepository().models["vcf"].metadata.command
    assert sorted(path.name for path in (directory / "models").iterdir()) == list(MODEL_NAMES)
    pupil = pupilserve.detect(eye[0], models=directory / "models")
    assert pupil not in (None, pupilserve.detect(eye[0]))
    assert "--force" in run_command("train", "--from", "--data=.", status=1, cwd=directory).stderr


def test_triton_serves_a_fine_tuned_repository(triton_installation, fine_tuning_run, eye):
    models = fine_tuning_run[0] / "models"
    with (
        LocalTriton(models) as triton,
        start_gateway(f"--triton={triton.address}", f"--models={models}") as gateway,
        pupilserve.Client(gateway.grpc_address) as client,
    ):
        actual = client.detect(eye[0]).confidence
    assert actual == pytest.approx(pupilserve.detect(eye[0], models=models).confidence, abs=1e-4)
    assert actual != pytest.approx(pupilserve.detect(eye[0]).confidence, abs=1e-4)


def test_rows_of_the_test_split_are_not_trained_on(tmp_path):
    (tmp_path / "labels.csv").write_text("file,split,x,y\na.png,Test,1,1\n")
    stderr = run_command("train", "--data=.", status=1, cwd=tmp_path).stderr
    assert "test rows are never used" in stderr


def test_a_preset_that_one_model_lacks_is_rejected_before_any_training(tmp_path):
    flags = ("lstm", "vcf_crop", "--preset=paper", "--steps=1")
    stderr = run_command("train", *flags, status=1, cwd=tmp_path).stderr
    assert "preset must be one of fast, not 'paper'" in stderr
    assert not list(tmp_path.iterdir())
