"""Parsers of the CSV fields that several types of label file have."""

import math

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.spreadsheet import CsvRow


def parse_relative_path(row: CsvRow) -> str:
    """The `file` field, with forward slashes."""
    if not row.get_text("file"):
        raise InvalidInputError(f"{row.location}: file is blank")
    return row.get_text("file").replace("\\", "/")


def parse_boolean(row: CsvRow, column: str) -> bool | None:
    """Accepts a number, or a spreadsheet's TRUE or FALSE. Returns None for a blank field."""
    if (text := row.get_text(column).lower()) in ("true", "false"):
        return text == "true"
    return None if math.isnan(number := row.parse_number(column)) else number != 0
