"""The flags of `pupilserve track`, and the validation of their combinations."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import get_args

from pupilserve.commands.common import add_models_argument, create_positive_parser
from pupilserve.errors import InvalidInputError
from pupilserve.recordings.sources.study import Recording
from pupilserve.tracking.options import Mode, Region
from pupilserve.vision.images import MIN_SIDE_PX

FILE_OUTPUT_FLAGS = ("output", "overlay", "report", "pupil_labs", "bids")
_NEAR_EYE_FLAGS = ("mm_per_px", "focal_px", "targets", "calibration", "eye")
_EXPORT_FLAGS = {"pupil_labs", "bids"}
_CLOCK_FLAGS = {"fps", "timestamps"}
_DESTINATION_FLAGS = {*FILE_OUTPUT_FLAGS, "summary", "save_calibration"}


def add_flags(parser: ArgumentParser) -> None:
    parser.epilog = (
        "With several recordings, each output is a directory. In the path of an input file,"
        " {folder} and {name} are replaced by each recording's directory and name."
    )
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a video, TIFF stack, camera number or URL, or a directory of frames or recordings",
    )
    add = parser.add_argument_group("outputs").add_argument
    add("-o", "--output", metavar="CSV", help="the table; standard output by default")
    add("--overlay", metavar="MP4", help="a video with the results drawn on it")
    add("--report", metavar="HTML", help="traces, blinks and the lowest-confidence frames")
    add("--summary", metavar="CSV", help="each recording's totals; a study has them by default")
    add("--pupil-labs", metavar="CSV", help="Pupil Labs' pupil_positions.csv")
    add("--bids", metavar="PATH", help="a BIDS data set's root/, or sub-01/beh/sub-01_task-x")
    add("--task", type=_parse_label, metavar="LABEL", help="the task's name in that data set")
    add("--lsl", metavar="NAME", help="publish on Lab Streaming Layer")
    add("--force", action="store_true", help="overwrite existing files")

    add = parser.add_argument_group("clock").add_mutually_exclusive_group().add_argument
    add(
        "--fps",
        type=create_positive_parser(float),
        help="a frame rate that replaces the source's timestamps",
    )
    add("--timestamps", metavar="FILE", help=".npy in seconds, or text under a header like time_ms")

    add = parser.add_argument_group("tracking").add_argument
    add("--face", action="store_true", help="track both pupils of a face")
    add(
        "--roi",
        type=_parse_region,
        action="append",
        metavar="X,Y,W,H",
        help="a region of interest; pass it twice for two eyes",
    )
    add(
        "--eye",
        choices=("left", "right"),
        action="append",
        help="which of the person's eyes each region shows",
    )
    add("--mode", choices=get_args(Mode), help="adaptive by default")
    add("--predictions", type=int, metavar="N", help="consecutive predictions in fixed mode [3]")
    add("--perclos-window-s", type=float, metavar="SECONDS", help="[60]")

    add = parser.add_argument_group("millimetres and gaze").add_argument
    add("--mm-per-px", type=float, metavar="SCALE", help="adds the diameter in millimetres")
    add("--focal-px", type=float, metavar="PX", help="the camera's focal length, for the eye model")
    add("--targets", metavar="CSV", help="start_s,end_s,x,y of each calibration target")
    add("--calibration", metavar="JSON", help="a saved calibration")
    add("--save-calibration", metavar="JSON", help="save the calibration fitted to the targets")

    add = parser.add_argument
    add(
        "--jobs",
        type=create_positive_parser(int),
        metavar="N",
        help="the number of recordings to track in parallel [1]",
    )
    add("--server", metavar="HOST:PORT", help="track on a gateway, with PUPILSERVE_API_KEY if set")
    add(
        "--tls",
        nargs="?",
        const=True,
        metavar="CERT",
        help="connect to the gateway over TLS, optionally trusting CERT",
    )
    add_models_argument(parser)
    # `models` defaults to None, so that an explicit --models can be detected.
    parser.set_defaults(default_models=parser.get_default("models"), models=None)


def reject_ineffective_flags(
    arguments: Namespace, recordings: Sequence[Recording], is_study: bool
) -> None:
    flags = _get_explicit_flags(arguments)
    conditions = {
        **dict.fromkeys(_NEAR_EYE_FLAGS, (arguments.face, "with --face")),
        "predictions": (arguments.mode != "fixed", "without --mode fixed"),
        "tls": (not arguments.server, "without --server"),
        "models": (arguments.server, "with --server, which uses its own models"),
        "save_calibration": (not arguments.targets, "without --targets"),
        "task": (not arguments.bids, "without --bids"),
        "force": (not flags & _DESTINATION_FLAGS, "without an output file"),
        "jobs": (not is_study and arguments.jobs != 1, "on one recording"),
    }
    has_pupil_core = any(recording.source_type == "pupil_core" for recording in recordings)
    has_two_regions = len(arguments.roi or ()) > 1
    if not (has_pupil_core or has_two_regions or flags & {"face", "lsl", *_EXPORT_FLAGS}):
        conditions["eye"] = (True, "without an export, two regions or a Pupil Core recording")
    for flag, (is_ineffective, condition) in conditions.items():
        if flag in flags and is_ineffective:
            raise InvalidInputError(f"--{flag.replace('_', '-')} has no effect {condition}")


def reject_conflicting_flags(
    arguments: Namespace, recordings: Sequence[Recording], is_study: bool
) -> None:
    flags, regions, eyes = _get_explicit_flags(arguments), arguments.roi or [], arguments.eye or []
    source_types = {recording.source_type for recording in recordings}
    conflicts = {
        "--pupil-labs and --bids are for near-eye recordings, not --face": (
            arguments.face and flags & _EXPORT_FLAGS
        ),
        "pass --roi at most twice, with two different regions": (
            len(regions) > 2 or len(set(regions)) < len(regions)
        ),
        "pass --eye once for each --roi, in the same order, and name each eye once": (
            eyes and (len(set(eyes)) != len(eyes) or len(eyes) != max(len(regions), 1))
        ),
        "--pupil-labs and --bids need --eye left or --eye right": (
            flags & _EXPORT_FLAGS and not eyes and source_types != {"pupil_core"}
        ),
        "a Pupil Core recording has its own timestamps: omit --fps and --timestamps": (
            "pupil_core" in source_types and flags & _CLOCK_FLAGS
        ),
        "a Pupil Core recording has a video for each eye: pass --roi at most once": (
            "pupil_core" in source_types and len(regions) > 1
        ),
        "a camera's frames are stamped on arrival: omit --fps and --timestamps": (
            "camera" in source_types and flags & _CLOCK_FLAGS
        ),
        "--lsl publishes only one recording": is_study and arguments.lsl,
        "several recordings need a directory for their tables: pass -o": (
            is_study and not flags & _DESTINATION_FLAGS
        ),
        "each recording needs its own --timestamps, such as '{folder}/{name}_times.csv'": (
            len(recordings) > 1 and arguments.timestamps and "{" not in arguments.timestamps
        ),
    }
    for message, is_conflict in conflicts.items():
        if is_conflict:
            raise InvalidInputError(message)


def _get_explicit_flags(arguments: Namespace) -> set[str]:
    values = vars(arguments)
    return {flag for flag, value in values.items() if value is not None and value is not False}


def _parse_region(text: str) -> Region:
    if re.fullmatch(r"\d+(,\d+){3}", text):
        region = Region(*map(int, text.split(",")))
        if min(region.width, region.height) >= MIN_SIDE_PX:
            return region
    raise ArgumentTypeError(
        f"must be X,Y,W,H in integer pixels, with W and H at least {MIN_SIDE_PX}, not {text!r}"
    )


def _parse_label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+", text):
        raise ArgumentTypeError(f"must consist of letters and digits, not {text!r}")
    return text
