"""Finds the recordings in a list of sources, and the relative path of each in the study."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pupilserve.errors import format_error
from pupilserve.paths import is_directory, is_present
from pupilserve.recordings.sources.images import TIFF_SUFFIXES, list_image_names
from pupilserve.recordings.sources.pupil_core import find_eye_videos, is_pupil_core

OVERLAY_SUFFIX = ".overlay.mp4"
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
}


@dataclass(frozen=True)
class Recording:
    source: str
    """A path, a URL or a camera index."""
    source_type: Literal["file", "directory", "pupil_core", "url", "camera"]
    name: str
    """For messages. It omits a URL's password and query."""
    relative_path: Path
    """Relative to the study's directory, without a suffix. The outputs have the same layout."""
    eye_videos: dict[str, Path] = field(default_factory=dict)
    """For a Pupil Core recording, by eye."""
    error: str | None = None
    """Why the path is inaccessible. It fails this recording, and not the rest of the study."""

    def resolve_template(self, template: str) -> Path:
        """Substitutes this recording's directory for `{folder}`, and its stem for `{name}`."""
        path = Path(self.source)
        directory = path if self.source_type in ("directory", "pupil_core") else path.parent
        expanded = template.replace("{folder}", str(directory))
        return Path(expanded.replace("{name}", self.relative_path.name))


def find_recordings(
    sources: Sequence[str], excluded_directories: Collection[Path] = ()
) -> tuple[list[Recording], bool]:
    """The recordings, and whether they are a study: several sources, or a directory of them."""
    excluded = {path.resolve() for path in excluded_directories}
    nested_paths = {
        source: _search_source(Path(source), excluded)
        for source in sources
        if not (_is_url(source) or _is_camera(source))
    }
    directories = [
        _normalise_path(Path(source)) if paths else _normalise_path(Path(source)).parent
        for source, paths in nested_paths.items()
    ]
    root = Path(os.path.commonpath(directories) if directories else "")
    recordings: list[Recording] = []
    for source in sources:
        if source in nested_paths:
            paths = nested_paths[source] or [Path(source)]
            recordings += (_create_local_recording(path, root) for path in paths)
        else:
            recordings.append(_create_stream_recording(source))
    return recordings, len(sources) > 1 or any(nested_paths.values())


def _is_url(source: str) -> bool:
    return "://" in source


def _is_camera(source: str) -> bool:
    return source.isdecimal() and not is_present(Path(source))


def _normalise_path(path: Path) -> Path:
    """Symbolic links are not resolved, as a study that consists of links has its own layout."""
    return Path(os.path.normpath(path.absolute()))


def _create_stream_recording(source: str) -> Recording:
    if not _is_url(source):
        return Recording(source, "camera", f"camera {source}", Path(f"camera {source}"))
    url = urlsplit(source)
    name = Path(url.path).name or url.hostname or "stream"
    return Recording(source, "url", name, Path(Path(name).stem))


def _create_local_recording(path: Path, root: Path) -> Recording:
    relative_path = _normalise_path(path).relative_to(root)
    create_recording = partial(Recording, str(path), name=relative_path.as_posix())
    try:
        if not is_directory(path):
            return create_recording("file", relative_path=relative_path.with_suffix(""))
        if not is_pupil_core(path):
            return create_recording("directory", relative_path=relative_path)
        eye_videos = find_eye_videos(path)
        return create_recording("pupil_core", relative_path=relative_path, eye_videos=eye_videos)
    except OSError as error:
        return create_recording("file", relative_path=relative_path, error=format_error(error))


def _search_source(path: Path, excluded: set[Path]) -> list[Path]:
    """The recordings inside `path`. An inaccessible path has none, and fails as a recording."""
    try:
        return _search_directory(path, excluded) if is_directory(path) else []
    except OSError:
        return []


def _search_directory(directory: Path, excluded: set[Path]) -> list[Path]:
    """The recordings at any depth. Empty if the directory is itself a recording."""
    if is_pupil_core(directory):
        return []
    paths = []
    excluded = excluded | {directory.resolve()}  # symbolic links can form a cycle
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name.endswith(OVERLAY_SUFFIX):
            continue
        try:
            if not is_directory(path):
                paths += [path] if path.suffix.lower() in _VIDEO_SUFFIXES else []
            elif path.resolve() not in excluded:
                paths += _search_directory(path, excluded) or [path] * _is_recording(path)
        except OSError:
            paths.append(path)  # it is inaccessible, and will fail as a recording
    # A study may contain a few images, and a directory of frames a video that was made from them.
    return [] if len(list_image_names(directory)) > len(paths) else paths


def _is_recording(directory: Path) -> bool:
    names = list_image_names(directory)
    has_stack = any(Path(name).suffix.lower() in TIFF_SUFFIXES for name in names)
    return is_pupil_core(directory) or len(names) > 1 or has_stack
