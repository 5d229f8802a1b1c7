"""Reading CSV files in the dialects that spreadsheet programs export."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from pupilserve.errors import InvalidInputError

# Such as 1,234 or 1.234, where the separator could be either a decimal or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class CsvRow:
    """One line's cells by lower-case column name, and its file and line number for messages."""

    location: str
    cells: dict[str, str]

    def get_text(self, column: str) -> str:
        return self.cells.get(column, "")

    def parse_number(self, column: str) -> float:
        """The cell's value, or NaN where it is blank."""
        cell = self.get_text(column)
        if not cell:
            return math.nan
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.inf
        if math.isinf(value):
            raise InvalidInputError(f"{self.location}: {column} must be a number, not {cell!r}")
        return value

    def parse_choice(self, column: str, allowed: tuple[str, ...]) -> str:
        """The cell in lower case, which must be blank or one of `allowed`."""
        cell = self.get_text(column).lower()
        if cell and cell not in allowed:
            raise InvalidInputError(
                f"{self.location}: {column} must be one of {', '.join(allowed)}, not {cell!r}"
            )
        return cell


def read_table(path: Path, required: tuple[str, ...]) -> list[CsvRow]:
    """The rows below the header, which is the first line that has the `required` columns."""
    rows = find_table(path, lambda header: set(required) <= set(header))
    if rows is None:
        raise InvalidInputError(f"{path} has no header with the columns {', '.join(required)}")
    return list(rows)


def find_table(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[CsvRow] | None:
    """The rows below the first line that `is_header` accepts, or None if there is none."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    candidates = []
    # The comma is last so that it loses ties: in a one-column table, it is a decimal separator.
    for delimiter in ";\t,":
        lines = _iter_lines(path, text, delimiter)
        for _, cells in lines:
            header = ["_".join(name.lower().replace("-", " ").split()) for name in cells]
            if is_header(header):
                candidates.append((header, lines))
                break
    if not candidates:
        return None
    header, lines = max(candidates, key=lambda table: len(table[0]))
    rows = (_create_row(location, header, cells) for location, cells in lines)
    return (row for row in rows if any(row.cells.values()))


def parse_number_column(rows: Iterable[CsvRow], column: str) -> Iterator[float]:
    """The values of a column that has no blanks. Raises at the end if `1,234` is ambiguous."""
    ambiguous_row: CsvRow | None = None
    has_decimals = has_hundreds = False
    for row in rows:
        cell, value = row.get_text(column), row.parse_number(column)
        if math.isnan(value):
            raise InvalidInputError(f"{row.location}: {column} has no value")
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            ambiguous_row = ambiguous_row or row
        else:
            has_decimals |= "." in cell or "," in cell
            has_hundreds |= 100 <= abs(value) < 1000
        yield value
    if (
        ambiguous_row
        and not has_decimals
        and (has_hundreds or "," in ambiguous_row.get_text(column))
    ):
        raise InvalidInputError(
            f"{ambiguous_row.location}: {ambiguous_row.get_text(column)!r} has an ambiguous"
            " separator; save the numbers with a decimal point and no grouping"
        )


def _iter_lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in lines:
            yield f"{path}, line {lines.line_num}", cells
    except csv.Error as error:
        raise InvalidInputError(f"{path}, line {lines.line_num}: {error}") from error


def _create_row(location: str, header: list[str], cells: list[str]) -> CsvRow:
    cells = [cell.strip() for cell in cells]
    if any(cells[len(header) :]):
        raise InvalidInputError(
            f"{location} has more cells than the header; decimal commas need quotes or semicolons"
        )
    if duplicates := {name for name in header if name and header.count(name) > 1}:
        raise InvalidInputError(f"{location}: the header repeats {', '.join(sorted(duplicates))}")
    return CsvRow(location, dict(zip_longest(header, cells[: len(header)], fillvalue="")))
