import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from pupilserve.commands.common import add_models_argument
from pupilserve.datasets.csv_dataset import read_dataset
from pupilserve.datasets.labels import SPLITS, Label
from pupilserve.errors import InvalidInputError
from pupilserve.evaluation.run import evaluate_models
from pupilserve.evaluation.scores import Scores
from pupilserve.tracking.options import Mode


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "directories",
        nargs="+",
        type=Path,
        metavar="DIRECTORY",
        help="a dataset of eyes, faces, blinks or eye movements",
    )
    add("--split", choices=(*SPLITS, "all"), help="default: test if present, else val, else all")
    add(
        "--mode", choices=get_args(Mode), help="track eye images in order of t_s, not independently"
    )
    add("--json", action="store_true", help="print one line of JSON for each set of scores")
    add_models_argument(parser)


def run_command(arguments: Namespace) -> None:
    for directory in arguments.directories:
        labels = read_dataset(directory)
        split = arguments.split or _select_default_split(labels)
        split_labels = [label for label in labels if split in (label.split, "all")]
        scores_by_kind = evaluate_models(split_labels, arguments.models, arguments.mode)
        if not scores_by_kind:
            raise InvalidInputError(f"{directory} has no labelled rows in the split {split}")
        for kind, scores in scores_by_kind.items():
            if arguments.json:
                values = {
                    name: None if math.isnan(score) else score for name, score in scores.items()
                }
                print(json.dumps({"folder": str(directory), "kind": kind, "split": split} | values))
            else:
                print_scores(f"{directory}: {kind}, {split} rows", scores)


def print_scores(title: str, *columns: Scores) -> None:
    """Prints a table with one row for each score, except those that are NaN in every column."""
    print(title)
    for name in columns[0]:
        values = [scores[name] for scores in columns]
        if not all(map(math.isnan, values)):
            print(f"  {name:<42}" + "".join(f"{round(value, 2):>10g}" for value in values))


def _select_default_split(labels: Sequence[Label]) -> str:
    available_splits = {label.split for label in labels}
    return next((split for split in ("test", "val") if split in available_splits), "all")
