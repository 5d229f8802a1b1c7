"""Arguments and output that several commands share."""

import json
import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
from pydantic import BaseModel

from pupilserve.errors import InvalidInputError, format_error
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY
from pupilserve.vision.images import Image, read_image


def print_error(error: Exception) -> None:
    print(f"pupilserve: {format_error(error)}", file=sys.stderr)


def configure_opencv() -> None:
    cv2.setNumThreads(1)  # on such small images, extra threads only busy-wait
    # Its log messages duplicate the exceptions that this package raises.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def add_models_argument(parser: ArgumentParser) -> None:
    default = os.environ.get("PUPILSERVE_MODELS") or BUNDLED_MODEL_DIRECTORY
    help_text = "a model repository that replaces the bundled one"
    parser.add_argument("--models", type=Path, default=default, metavar="DIR", help=help_text)


def create_positive_parser(number_type: Callable[[str], float]) -> Callable[[str], float]:
    """An argparse `type` that accepts a finite `int` or `float` above 0."""

    def parse_number(text: str) -> float:
        with suppress(ValueError):
            if 0 < (number := number_type(text)) < math.inf:
                return number
        raise ArgumentTypeError(f"must be a positive {number_type.__name__}, not {text!r}")

    return parse_number


def print_image_results(paths: Sequence[Path], process_image: Callable[[Image], BaseModel]) -> int:
    """Prints a line of JSON for each image, and returns the exit status.

    An invalid image is reported on standard error and makes the status 1. The others still run.
    """
    exit_status = 0
    for path in paths:
        try:
            print(json.dumps({"file": str(path)} | process_image(read_image(path)).model_dump()))
        except InvalidInputError as error:
            print_error(error)
            exit_status = 1
    return exit_status
