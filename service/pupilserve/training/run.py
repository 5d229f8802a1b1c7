"""One training run, from labels to a model directory."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pupilserve.datasets.labels import Label
from pupilserve.errors import InvalidInputError
from pupilserve.inference.metadata import ModelMetadata, get_example_shape, get_task_defaults
from pupilserve.inference.repository import ModelRepository
from pupilserve.training.data.sources import DataSources
from pupilserve.training.export import load_network, save_model
from pupilserve.training.loop import Schedule, fit_network
from pupilserve.training.networks.base import Network
from pupilserve.training.recipes import RECIPES, Recipe
from pupilserve.training.repository import get_model_tasks

_SAMPLES_PER_RENDERED_EYE = 30
_MAX_RENDERED_COUNT = 40_000
_FINE_TUNING_STEP_COUNT = 1_000
_FINE_TUNING_LEARNING_RATE_FACTOR = 0.1


@dataclass(frozen=True)
class TrainingOptions:
    """The flags of `pupilserve train`. None selects the recipe's default."""

    preset: str = "fast"
    step_count: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    has_noisy_labels: bool = False
    parent_repository: Path | None = None
    """The repository to fine-tune, whose preset overrides `preset`. None trains from scratch."""
    device: str | None = None
    worker_count: int = 0


def train_model(
    model_name: str,
    labels_by_dataset: Mapping[str, Sequence[Label]],
    options: TrainingOptions,
    model_directory: Path,
) -> None:
    """Trains with the recipe `model_name`, and creates or replaces `model_directory`."""
    recipe, device = RECIPES[model_name], _select_device(options.device)
    torch.manual_seed(options.seed)
    network, initial_fields = _initialize_network(model_name, options)
    schedule = _create_schedule(recipe, network, options)
    datasets = {
        dataset_name: usable_labels
        for dataset_name, labels in labels_by_dataset.items()
        if (usable_labels := [label for label in labels if isinstance(label, recipe.label_types)])
    }
    example = np.ones((1, *get_example_shape(network.input_shape)), network.input_type)
    metadata = ModelMetadata(
        **initial_fields,
        input_type=network.input_type,
        input_shape=network.input_shape,
        output_shape=network.eval()(torch.from_numpy(example)).shape[1:],
        command=_format_command(model_name, list(datasets), options, schedule),
        seed=options.seed,
        steps=schedule.step_count,
        data={dataset_name: len(labels) for dataset_name, labels in datasets.items()},
    )
    sample_count = schedule.step_count * schedule.batch_size
    sources = DataSources(
        [label for labels in datasets.values() for label in labels],
        min(8 + sample_count // _SAMPLES_PER_RENDERED_EYE, _MAX_RENDERED_COUNT),
        options.seed,
        options.has_noisy_labels,
    )
    model_directory.parent.mkdir(parents=True, exist_ok=True)
    sampler = recipe.create_sampler(sources, metadata.input_shape, metadata.crop)
    run_id = _compute_run_id(metadata)
    checkpoint_path = model_directory.parent / f"{model_name}-{run_id}.checkpoint"
    fit_network(network, sampler, schedule, checkpoint_path, device, options.worker_count)
    save_model(network, metadata, model_directory)
    checkpoint_path.unlink(missing_ok=True)


def _initialize_network(
    model_name: str, options: TrainingOptions
) -> tuple[Network, dict[str, Any]]:
    """The initial network, and the metadata fields that come from its preset or its parent."""
    if not options.parent_repository:
        task, create_network = RECIPES[model_name].get_preset(options.preset)
        return create_network(), get_task_defaults(task) | {"preset": options.preset}
    model = ModelRepository(options.parent_repository).get_model(*get_model_tasks(model_name))
    parent = model.metadata
    # `outputs` is not inherited: a torch network always has its task's column order.
    return load_network(model), get_task_defaults(parent.task) | {
        "preset": parent.preset,
        "crop": parent.crop,
        "thresholds": parent.thresholds,
        "started_from": parent,
    }


def _create_schedule(recipe: Recipe, network: Network, options: TrainingOptions) -> Schedule:
    is_fine_tuning = options.parent_repository is not None
    step_count, learning_rate = recipe.step_count, network.learning_rate
    if is_fine_tuning:
        step_count = _FINE_TUNING_STEP_COUNT
        learning_rate *= _FINE_TUNING_LEARNING_RATE_FACTOR
    return Schedule(
        step_count=options.step_count or step_count,
        batch_size=options.batch_size or recipe.batch_size,
        learning_rate=options.learning_rate or learning_rate,
        seed=options.seed,
        is_fine_tuning=is_fine_tuning,
    )


def _select_device(requested: str | None) -> torch.device:
    if requested == "cuda" and not torch.cuda.is_available():
        raise InvalidInputError("--device=cuda, but torch finds no CUDA device")
    return torch.device(requested or ("cuda" if torch.cuda.is_available() else "cpu"))


def _compute_run_id(metadata: ModelMetadata) -> str:
    """Names the checkpoint, so that only a run with the same version and metadata resumes it."""
    description = version("pupilserve") + metadata.model_dump_json()
    return hashlib.sha256(description.encode()).hexdigest()[:8]


def _format_command(
    model_name: str, dataset_names: list[str], options: TrainingOptions, schedule: Schedule
) -> str:
    """The command that reproduces this run, with only the last component of each path."""
    arguments = ["pupilserve", "train", model_name]
    if options.parent_repository:
        arguments += ["--from", options.parent_repository.name]
    else:
        arguments += ["--preset", options.preset]
    for dataset_name in dataset_names:
        arguments += ["--data", dataset_name]
    if options.has_noisy_labels:
        arguments.append("--rough-labels")
    arguments += ["--steps", str(schedule.step_count), "--batch-size", str(schedule.batch_size)]
    arguments += ["--learning-rate", f"{schedule.learning_rate:g}", "--seed", str(schedule.seed)]
    return shlex.join(arguments)
