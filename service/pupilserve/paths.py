"""File system queries that distinguish a missing path from an inaccessible one.

`Path.exists`, `is_file`, `is_dir` and `glob` suppress every `OSError`, including EACCES and
ENAMETOOLONG, so an unreadable file would be skipped silently. These functions raise those errors.
"""

import os
import stat
from pathlib import Path

_ABSENCE_ERRORS = (FileNotFoundError, NotADirectoryError)


def read_status(path: Path, follow_symlinks: bool = True) -> os.stat_result | None:
    """The result of `stat`, or None if the path does not exist."""
    try:
        return path.stat(follow_symlinks=follow_symlinks)
    except _ABSENCE_ERRORS:
        return None


def is_present(path: Path) -> bool:
    """Whether the path has a directory entry. A dangling symbolic link has one."""
    return read_status(path, follow_symlinks=False) is not None


def is_directory(path: Path) -> bool:
    status = read_status(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def list_entries(directory: Path) -> list[Path]:
    """Sorted, and empty if `directory` is missing. Raises `NotADirectoryError` if it is a file."""
    try:
        return sorted(directory.iterdir())
    except FileNotFoundError:
        return []


def find_files(directory: Path, pattern: str) -> list[Path]:
    """The sorted paths at any depth below `directory` whose names match the glob `pattern`."""
    paths = (
        parent / name
        for parent, _, names in directory.walk(on_error=_raise_unless_absent)
        for name in names
    )
    return sorted(path for path in paths if path.match(pattern))


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, _ABSENCE_ERRORS):
        raise error
