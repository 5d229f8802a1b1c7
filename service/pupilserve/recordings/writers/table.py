"""The CSV table, whose columns are the fields of `Result` in their order of declaration."""

from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple, TextIO, get_args, get_origin, get_type_hints

from pupilserve.calibration import Calibration
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.results import Box, Result

_FACE_ONLY_FIELDS = {"face", "new_person"}
_NEAR_EYE_ONLY_FIELDS = {
    *("pupil", "speed_px_s", "diameter_mm", "size_valid", "optical_axis", "eye_centre_mm"),
    *("gaze", "calibration", "calibration_problem"),
}
_FLOAT_FORMAT = "%.4f"
# For seconds, unit vectors and gaze, whose unit may be the width of a screen.
_PRECISE_FLOAT_FORMAT = "%.6f"
_PRECISE_FIELD_PREFIXES = ("closure", "closed_for_s", "optical_axis", "gaze", "calibration")


class _FieldFormat(NamedTuple):
    """The columns of one field of `Result`, and the function that formats a value across them."""

    columns: list[str]
    format_value: Callable[[Any], str]


class TableWriter(Writer):
    """Formats rows directly, as the `csv` module would add a fifth to the tracking time."""

    def __init__(self, file: TextIO, info: RecordingInfo) -> None:
        excluded = {"frame", "timestamp_s", "error"}
        excluded |= _NEAR_EYE_ONLY_FIELDS if info.is_face else _FACE_ONLY_FIELDS
        formats = {
            name: _create_field_format(name, hint)
            for name, hint in get_type_hints(Result).items()
            if name not in excluded
        }
        self._get_values = attrgetter(*formats)
        self._formatters = [
            (format_value, "," * (len(columns) - 1)) for columns, format_value in formats.values()
        ]
        self._file, self._info, self._has_two_eyes = file, info, len(info.eyes) > 1
        self._has_binocular_columns = self._has_two_eyes and not info.is_face
        header = ["frame", "timestamp_s"]
        header += (column for columns, _ in formats.values() for column in columns)
        header += ["elapsed_s", "stretch", "gap_s"]
        header += ["eye"] if self._has_two_eyes else []
        header += ["both_gaze_x", "both_gaze_y"] if self._has_binocular_columns else []
        header += ["file"] if info.has_file_names else []
        file.write(",".join([*header, "error"]) + "\n")

    def write_row(self, row: Row) -> None:
        result = row.result
        cells = [
            empty_cells if value is None else format_value(value)
            for value, (format_value, empty_cells) in zip(
                self._get_values(result), self._formatters, strict=True
            )
        ]
        cells.append(f"{row.elapsed_s:.6f},{row.segment_index},{row.gap_s and round(row.gap_s, 6)}")
        if self._has_two_eyes:
            cells.append(self._info.eyes[row.eye_index].name)
        if self._has_binocular_columns:
            gaze = row.binocular_gaze
            cells.append(f"{gaze.x:.6f},{gaze.y:.6f}" if gaze else ",")
        if self._info.has_file_names:
            cells.append(_format_text_cell(escape_formula(row.file_name or "")))
        # The prefix prevents formula injection by an error that starts with a file name.
        error = _format_text_cell(f"frame {result.frame}: {result.error}") if result.error else ""
        self._file.write(f"{result.frame},{result.timestamp_s},{','.join(cells)},{error}\n")

    def close(self, summary: Summary) -> None:
        self._file.close()


def round_values(values: Iterable[object], digit_count: int = 4) -> list[object]:
    return [round(value, digit_count) if isinstance(value, float) else value for value in values]


def escape_formula(path: str) -> str:
    """An equivalent path that a spreadsheet program does not evaluate as a formula."""
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) else path


def _format_text_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _create_field_format(name: str, hint: Any) -> _FieldFormat:
    value_type = get_args(hint)[0] if NoneType in get_args(hint) else hint
    is_precise = name.startswith(_PRECISE_FIELD_PREFIXES)
    float_format = _PRECISE_FLOAT_FORMAT if is_precise else _FLOAT_FORMAT
    if get_origin(value_type) is tuple:
        columns = [f"{name}_{axis}" for axis in "xyz"]
        return _FieldFormat(columns, ",".join([float_format] * 3).__mod__)
    if value_type is Calibration:
        return _FieldFormat([f"{name}_error"], lambda calibration: float_format % calibration.error)
    if not (leaf_types := _flatten_type(value_type)):
        formatters = {float: float_format.__mod__, str: _format_text_cell}
        return _FieldFormat([name], formatters.get(value_type, str))
    prefix = "" if name in ("pupil", "face") else f"{name}_"
    columns = [name if path == "kind" else prefix + path.replace(".", "_") for path in leaf_types]
    get_leaves = attrgetter(*leaf_types)
    leaf_formats = [
        float_format if leaf_type in (float, float | None) else "%s"
        for leaf_type in leaf_types.values()
    ]
    record_format = ",".join(leaf_formats)

    def format_record(record: object) -> str:
        if None not in (leaves := get_leaves(record)):
            return record_format % leaves
        pairs = zip(leaf_formats, leaves, strict=True)
        return ",".join("" if leaf is None else leaf_format % leaf for leaf_format, leaf in pairs)

    return _FieldFormat(columns, format_record)


def _flatten_type(record_type: Any) -> dict[str, Any]:
    """The type of each scalar in a nested record, by its dotted path. Empty for a scalar type."""
    if record_type is not Box and not is_dataclass(record_type):
        return {}
    leaf_types: dict[str, Any] = {}
    for name, hint in get_type_hints(record_type).items():
        nested = {f"{name}.{path}": leaf_type for path, leaf_type in _flatten_type(hint).items()}
        leaf_types |= nested or {name: hint}
    return leaf_types
