"""`pupilserve train`. Only `run_command` imports torch, so `--help` works without it."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from pupilserve.commands.common import create_positive_parser
from pupilserve.commands.evaluate import print_scores
from pupilserve.datasets.csv_dataset import read_dataset
from pupilserve.datasets.labels import EyeLabel, FaceLabel, Label, MotionLabel, filter_labels
from pupilserve.errors import InvalidInputError
from pupilserve.evaluation.run import evaluate_models
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY, ModelRepository
from pupilserve.memory import configure_allocator
from pupilserve.training.repository import (
    MODEL_NAMES,
    copy_missing_models,
    select_model_directories,
)

_VALIDATION_FRACTION = 0.2
_DEFAULT_MODEL_NAMES_BY_LABEL_TYPE = {
    EyeLabel: ("vcf", "vcf_crop"),
    FaceLabel: ("attention_unet", "face_eye"),
    MotionLabel: ("lstm",),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Run the same command again to resume. Rows of the test split are never used."
    add_argument = parser.add_argument
    add_argument(
        "model_names",
        nargs="*",
        metavar="MODEL",
        help=f"{', '.join(MODEL_NAMES)}; by default, those for the label types in --data",
    )
    add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a labelled dataset; may be repeated",
    )
    add_argument(
        "-o",
        "--output",
        type=Path,
        default="models",
        metavar="DIR",
        help="the model repository to write [models]",
    )
    add_argument(
        "--from",
        dest="parent_repository",
        nargs="?",
        const=BUNDLED_MODEL_DIRECTORY,
        type=lambda text: BUNDLED_MODEL_DIRECTORY if text == "shipped" else Path(text),
        metavar="DIR",
        help="fine-tune this repository's weights; with no value or 'shipped', the bundled ones",
    )
    add_argument(
        "--preset", default="fast", help="fast, paper, or a variant such as paper-d1 [fast]"
    )
    add_argument("--steps", dest="step_count", type=create_positive_parser(int), metavar="STEPS")
    add_argument("--batch-size", type=create_positive_parser(int))
    add_argument("--learning-rate", type=create_positive_parser(float))
    add_argument("--seed", type=int, default=0)
    add_argument(
        "--rough-labels",
        dest="has_noisy_labels",
        action="store_true",
        help="treat the eye labels' sizes and closed flags as noisy",
    )
    add_argument("--device", choices=("cpu", "cuda"), help="[cuda if it is available]")
    add_argument(
        "--workers",
        dest="worker_count",
        type=int,
        default=0,
        metavar="WORKERS",
        help="the number of processes that prepare samples, for a GPU [0]",
    )
    add_argument("--force", action="store_true", help="replace trained models in --output")


def run_command(arguments: Namespace) -> None:
    if not all(map(find_spec, ("torch", "onnx", "safetensors"))):
        raise InvalidInputError("training needs the train extra: pip install '.[train]'")
    from pupilserve.training.recipes import RECIPES
    from pupilserve.training.run import TrainingOptions, train_model

    configure_allocator(1 << 30, 2**31 - 1)
    options = TrainingOptions(
        **{field.name: getattr(arguments, field.name) for field in fields(TrainingOptions)}
    )
    is_fine_tuning, output_directory = options.parent_repository is not None, arguments.output
    labels_by_dataset, validation_labels = _read_datasets(arguments.data, is_fine_tuning)
    model_names = arguments.model_names or _select_default_models(labels_by_dataset)
    for name in model_names:
        if name not in MODEL_NAMES:
            raise InvalidInputError(f"MODEL must be one of {', '.join(MODEL_NAMES)}, not {name!r}")
        if not is_fine_tuning:
            RECIPES[name].get_preset(options.preset)  # raises now, not after the earlier models
    base = ModelRepository(options.parent_repository or BUNDLED_MODEL_DIRECTORY)
    directories = select_model_directories(model_names, base, output_directory, arguments.force)

    initial_scores = evaluate_models(validation_labels, base.directory) if is_fine_tuning else {}
    for name, model_directory in directories.items():
        train_model(name, labels_by_dataset, options, model_directory)
    copy_missing_models(base, output_directory)
    if initial_scores:
        for group, scores in evaluate_models(validation_labels, output_directory).items():
            title = f"{'validation: ' + group:<44}{'before':>10}{'after':>10}"
            print_scores(title, initial_scores[group], scores)
    print(f"Serve it with: pupilserve serve --models {output_directory}")


def _read_datasets(
    directories: Sequence[Path], needs_validation: bool
) -> tuple[dict[str, list[Label]], list[Label]]:
    """The training labels by dataset name, and the validation labels of all datasets."""
    labels_by_dataset: dict[str, list[Label]] = {}
    validation_labels: list[Label] = []
    for directory in directories:
        training, validation = _split_labels(read_dataset(directory), needs_validation)
        if not training:
            raise InvalidInputError(
                f"{directory} has no rows to train on; test rows are never used"
            )
        labels_by_dataset.setdefault(directory.resolve().name, []).extend(training)
        validation_labels += validation
    return labels_by_dataset, validation_labels


def _split_labels(
    labels: Sequence[Label], needs_validation: bool
) -> tuple[list[Label], list[Label]]:
    training = [label for label in labels if label.split in ("train", "")]
    validation = [label for label in labels if label.split == "val"]
    if needs_validation and not validation:
        # A random split would leak, because consecutive frames are nearly identical.
        training_count = len(training) - math.ceil(len(training) * _VALIDATION_FRACTION)
        return training[:training_count], training[training_count:]
    return training, validation


def _select_default_models(labels_by_dataset: dict[str, list[Label]]) -> list[str]:
    labels = [label for labels in labels_by_dataset.values() for label in labels]
    if not labels:
        raise InvalidInputError(f"pass --data, or name the models: {', '.join(MODEL_NAMES)}")
    return [
        name
        for label_type, names in _DEFAULT_MODEL_NAMES_BY_LABEL_TYPE.items()
        if filter_labels(labels, label_type)
        for name in names
    ]
