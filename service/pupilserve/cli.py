"""The `pupilserve` command. Each subcommand is a module of `commands`, imported on demand."""

import argparse
import atexit
import gc
import sys
from importlib import import_module
from importlib.metadata import version

from pupilserve.commands.common import configure_opencv, print_error
from pupilserve.errors import PupilserveError

_COMMANDS = {
    "serve": "Run the gateway: gRPC, REST, metrics and the page.",
    "track": "Track videos, directories of frames or recordings, a camera or a URL into tables.",
    "detect": "Print the pupil of each near-eye image, as a line of JSON.",
    "locate": "Print both pupils of each face in each image, as a line of JSON.",
    "demo": "Start the service and demonstrate each feature on generated input.",
    "train": "Train or fine-tune networks into a model repository.",
    "evaluate": "Score models on labelled datasets.",
}
_INTERRUPTED_EXIT_STATUS = 130


def main() -> int:
    parser = argparse.ArgumentParser("pupilserve", description="Pupil detection and tracking.")
    parser.add_argument("--version", action="version", version=version("pupilserve"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if sys.argv[1:2] == [name]:
            command = import_module(f"pupilserve.commands.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args()
    configure_opencv()
    atexit.register(gc.freeze)  # a final collection of Numba's objects would take 0.3 s
    try:
        return command.run_command(arguments) or 0
    except BrokenPipeError:  # the reader has exited, as after `| head`
        sys.stderr.close()
        return 1
    except (PupilserveError, OSError) as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_STATUS
