"""Derives the path of every output file from the destinations that the caller names."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pupilserve.errors import InvalidInputError
from pupilserve.paths import is_directory
from pupilserve.recordings.sources.study import OVERLAY_SUFFIX, Recording
from pupilserve.recordings.writers.bids_layout import (
    BINOCULAR,
    build_bids_prefix,
    is_data_type_directory,
    list_bids_paths,
)
from pupilserve.recordings.writers.pupil_labs import get_gaze_positions_path

_SUMMARY_FILE_NAME = "summary.csv"


@dataclass(frozen=True, kw_only=True)
class OutputPaths:
    """One recording's output files."""

    table: Path | None = None
    overlay: Path | None = None
    report: Path | None = None
    pupil_positions: Path | None = None
    calibration: Path | None = None
    bids_prefix: Path | None = None
    bids_root: Path | None = None
    """The data set's root directory, if it is to get a `dataset_description.json`."""

    def list_files(self, eye_names: Sequence[str], has_gaze: bool) -> list[Path]:
        """Every file that the recording may overwrite, including those with derived names."""
        paths = list(filter(None, (self.table, self.overlay, self.report, self.pupil_positions)))
        if self.pupil_positions and has_gaze:
            paths.append(get_gaze_positions_path(self.pupil_positions))
        if self.calibration:
            paths += list_calibration_paths(self.calibration, eye_names)
        if self.bids_prefix:
            names = [*eye_names, BINOCULAR] if len(eye_names) > 1 and has_gaze else eye_names
            paths += [path for name in names for path in list_bids_paths(self.bids_prefix, name)]
        return paths


@dataclass(frozen=True, kw_only=True)
class Destinations:
    """Where each type of output goes. These are strings, as a trailing slash is significant.

    A destination is a directory if `is_study`, if it ends in a slash, or if it exists as one.
    """

    is_study: bool = False
    table: str | None = None
    overlay: str | None = None
    report: str | None = None
    pupil_positions: str | None = None
    calibration: str | None = None
    bids: str | None = None
    bids_task: str | None = None
    summary: str | None = None

    def resolve_paths(self, recording: Recording) -> OutputPaths:
        def resolve_path(destination: str | None, suffix: str) -> Path | None:
            if destination is None:
                return None
            if self.is_study or _is_directory_name(destination):
                return Path(destination, f"{recording.relative_path}{suffix}")
            return Path(destination)

        bids_prefix, bids_root = self._resolve_bids_paths(recording)
        if self.bids_task and not bids_root:
            raise InvalidInputError("--task has no effect unless --bids names a data set's root/")
        return OutputPaths(
            table=resolve_path(self.table, ".csv"),
            overlay=resolve_path(self.overlay, OVERLAY_SUFFIX),
            report=resolve_path(self.report, ".html"),
            pupil_positions=resolve_path(self.pupil_positions, ".pupil_positions.csv"),
            calibration=resolve_path(self.calibration, ".calibration.json"),
            bids_prefix=bids_prefix,
            bids_root=bids_root,
        )

    def resolve_summary_path(self) -> Path | None:
        """By default, a study's summary goes in its table directory or else its first other one."""
        if self.summary:
            is_file_name = not _is_directory_name(self.summary)
            return Path(self.summary) if is_file_name else Path(self.summary, _SUMMARY_FILE_NAME)
        directory = (
            self.table or self.overlay or self.report or self.pupil_positions or self.calibration
        )
        return Path(directory, _SUMMARY_FILE_NAME) if directory and self.is_study else None

    def _resolve_bids_paths(self, recording: Recording) -> tuple[Path | None, Path | None]:
        """The values of `OutputPaths.bids_prefix` and `bids_root`."""
        if not self.bids:
            return None, None
        path = Path(self.bids)
        if not (self.is_study or _is_directory_name(self.bids)):
            return path, None
        if is_data_type_directory(path.absolute()):
            return path / recording.relative_path.name, None
        return build_bids_prefix(path, recording.relative_path, self.bids_task), path


def list_calibration_paths(path: Path, eye_names: Sequence[str]) -> list[Path]:
    """One file for each eye: `c.json`, or for two eyes `c.left.json` and `c.right.json`."""
    if len(eye_names) < 2:
        return [path]
    return [path.with_stem(f"{path.stem}.{name}") for name in eye_names]


def _is_directory_name(destination: str) -> bool:
    return destination.endswith(("/", os.sep)) or is_directory(Path(destination))
