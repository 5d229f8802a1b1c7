"""The format of a list of API keys, in an environment variable or a file."""

import re

from pupilserve.errors import InvalidInputError


def parse_api_keys(text: str) -> list[str]:
    """Splits at newlines and commas, and skips lines that start with #. Errors never quote keys."""
    lines = [line for line in re.split("[\r\n]", text) if not line.lstrip().startswith("#")]
    keys = [key for part in ",".join(lines).split(",") if (key := part.strip())]
    if any(len(key.split()) > 1 for key in keys):
        raise InvalidInputError(
            "an API key contains whitespace: separate keys with commas or newlines,"
            " and put each # comment on its own line"
        )
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise InvalidInputError(
            "an API key must be printable ASCII, because it is sent in a header"
        )
    return keys
