"""`pupilserve detect`: the pupil in each near-eye image."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pupilserve.api import detect
from pupilserve.commands.common import add_models_argument, print_image_results
from pupilserve.protocol.replies import EyeReply


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
    add_models_argument(parser)


def run_command(arguments: Namespace) -> int:
    return print_image_results(
        arguments.images,
        lambda image: EyeReply.from_image(image, detect(image, models=arguments.models)),
    )
