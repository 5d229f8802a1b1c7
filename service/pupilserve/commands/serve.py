"""`pupilserve serve`: one flag for each field of `Settings`."""

import logging
from argparse import SUPPRESS, ArgumentParser, Namespace

from pydantic import ValidationError

from pupilserve.errors import InvalidInputError, format_validation_errors
from pupilserve.gateway.server import run_gateway
from pupilserve.gateway.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Each flag is also an environment variable, such as PUPILSERVE_HTTP_PORT."
    # Not pydantic-settings' parser, which reads `--api-key=null` as no key.
    for name, field in Settings.model_fields.items():
        is_boolean = field.annotation is bool
        has_default = isinstance(field.default, int | float | str) and bool(field.default)
        parser.add_argument(
            "--" + name.replace("_", "-"),
            action="store_true" if is_boolean else "store",
            default=SUPPRESS,
            help=f"{field.description} [{field.default}]" if has_default else field.description,
        )


def run_command(arguments: Namespace) -> None:
    try:
        settings = Settings(**vars(arguments))
    except ValidationError as error:
        raise InvalidInputError(format_validation_errors(error.errors())) from error
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("pupilserve").setLevel(logging.INFO)
    run_gateway(settings)
