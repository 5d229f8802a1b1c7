import json

import numpy as np
import safetensors.torch
import torch

from pupilserve.datasets.labels import FaceLabel
from pupilserve.inference.metadata import read_metadata
from pupilserve.inference.repository import Model
from pupilserve.inference.tasks import TASKS
from pupilserve.synthetic.face import render_face
from pupilserve.training.data.sources import DataSources
from pupilserve.training.loop import collate_samples
from pupilserve.training.recipes import RECIPES

FACE_IMAGE, PUPILS = render_face()
FACE_LABEL = FaceLabel(
    name="face",
    load_image=FACE_IMAGE.copy,
    left=PUPILS[0],
    right=PUPILS[1],
    boxes=((215, 100, 210, 270),),
)
SOURCES = DataSources([FACE_LABEL], rendered_count=12, seed=0)


def create_network(model_name, preset="fast"):
    return RECIPES[model_name].get_preset(preset).create_network()


def create_sampler(model_name, preset="fast", input_shape=None, **crop_overrides):
    recipe = RECIPES[model_name]
    crop = TASKS[recipe.get_preset(preset).task].crop | crop_overrides
    input_shape = input_shape or create_network(model_name, preset).input_shape
    return recipe.create_sampler(SOURCES, input_shape, crop)


def create_batch(sampler, batch_size, seed=0):
    rng = np.random.default_rng(seed)
    return collate_samples([sampler(rng) for _ in range(batch_size)])


def read_model(directory):
    return Model(directory, read_metadata(directory))


def update_metadata(directory, **fields):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def convert_to_format_1(directory):
    """Rewrites a model directory as releases 0.2.0 and 0.3.0 wrote it."""

    def convert_fields(fields):
        for key in ("task", "outputs", "crop", "thresholds"):
            del fields[key]
        if "started_from" in fields:
            fields["started_from"] = convert_fields(fields["started_from"])
        return fields | {"format": 1}

    path = directory / "model.json"
    path.write_text(json.dumps(convert_fields(json.loads(path.read_bytes()))))
    weights_path = directory / "weights.safetensors"
    torch.save(safetensors.torch.load(weights_path.read_bytes()), directory / "weights.pt")
    weights_path.unlink()
