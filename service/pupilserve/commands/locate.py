"""`pupilserve locate`: both pupils of every face in each image."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from pupilserve.api import locate
from pupilserve.commands.common import add_models_argument, print_image_results
from pupilserve.protocol.replies import FacesReply


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGE")
    add(
        "--min-face-px",
        type=float,
        metavar="WIDTH",
        help="the width of the smallest face to detect",
    )
    add("--box", action="append", metavar="X,Y,W,H", help="a face's box, instead of detecting it")
    add_models_argument(parser)


def run_command(arguments: Namespace) -> int:
    boxes = arguments.box and [text.split(",") for text in arguments.box]
    locate_faces = partial(
        locate, boxes=boxes, min_face_px=arguments.min_face_px, models=arguments.models
    )
    return print_image_results(
        arguments.images, lambda image: FacesReply.from_image(image, locate_faces(image))
    )
