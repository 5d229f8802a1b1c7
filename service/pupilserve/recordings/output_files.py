"""Validating and opening output files, so that a rejected run destroys no data."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TextIO

from pupilserve.errors import InvalidInputError
from pupilserve.paths import is_present, read_status

_WRITE_FLAGS = os.O_WRONLY | getattr(os, "O_BINARY", 0)
_FILE_MODE = 0o666


def validate_outputs(paths: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Raises `InvalidInputError` unless every path can be written. It changes no file."""
    file_ids = set()
    for path in inputs:
        with suppress(OSError):  # an inaccessible input fails only its own recording
            file_ids.add(_get_file_id(path))
    targets: set[Path] = set()
    directories: set[Path] = set()
    for path in paths:
        with _wrap_write_error(path):
            file_id, target = _get_file_id(path), path.resolve()
            if file_id in file_ids:
                raise InvalidInputError(f"{path} is also an input or another output")
            if target in directories or not targets.isdisjoint(target.parents):
                raise InvalidInputError(f"{path} needs one path to be both a file and a directory")
            file_ids.add(file_id)
            targets.add(target)
            directories.update(target.parents)
            if status := read_status(path):
                descriptor = _open_existing(path, status, overwrite)
                if descriptor is not None:
                    os.close(descriptor)
            else:
                _check_creatable(path)


class OutputReservation:
    """A context that opens all of `paths` without truncating any, or else raises.

    `open_truncated` takes over one of the files. On exit the others are closed, and those that
    the reservation created are removed, so a writer that opens its path later leaves no empty file
    if it has nothing to write.
    """

    def __init__(self, paths: Iterable[Path], overwrite: bool) -> None:
        self._paths, self._overwrite = paths, overwrite
        self._descriptors: dict[Path, int] = {}
        self._created: dict[Path, Path] = {}
        """For each path that did not exist, the created file, with symbolic links resolved."""

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            for path in self._paths:
                with _wrap_write_error(path):
                    self._reserve_path(path)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self._descriptors.values():
            os.close(descriptor)
        for target in self._created.values():
            target.unlink(missing_ok=True)

    def open_truncated(self, path: Path, is_live: bool = False) -> TextIO:
        descriptor = self._descriptors.pop(path, None)
        self._created.pop(path, None)
        if descriptor is None:  # a FIFO
            descriptor = os.open(path, _WRITE_FLAGS)
        elif stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.ftruncate(descriptor, 0)
        return _open_text(descriptor, is_live)

    def _reserve_path(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if status := read_status(path):
            descriptor = _open_existing(path, status, self._overwrite)
        else:
            target = path.resolve()
            descriptor = os.open(target, _WRITE_FLAGS | os.O_CREAT | os.O_EXCL, _FILE_MODE)
            self._created[path] = target
        if descriptor is not None:
            self._descriptors[path] = descriptor


def open_standard_output(is_live: bool) -> TextIO:
    """A duplicate of standard output, which the caller may close."""
    return _open_text(os.dup(sys.stdout.fileno()), is_live)


def _open_text(descriptor: int, is_live: bool) -> TextIO:
    """The file is line-buffered for a pipe or a live source, so that each row is sent at once."""
    file = open(descriptor, "w", encoding="utf-8", errors="replace", newline="")  # noqa: SIM115
    file.reconfigure(line_buffering=is_live or not file.seekable())
    return file


def _open_existing(path: Path, status: os.stat_result, overwrite: bool) -> int | None:
    """A descriptor for writing, without truncation. For a FIFO, only the permission is checked.

    Opening a FIFO would block until it has a reader, and closing it would send that reader EOF.
    """
    if stat.S_ISFIFO(status.st_mode):
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return None
    if stat.S_ISREG(status.st_mode) and not (overwrite or _is_standard_output(status)):
        raise InvalidInputError(f"{path} exists; pass --force to overwrite it")
    return os.open(path, _WRITE_FLAGS)


def _check_creatable(path: Path) -> None:
    """Raises `OSError` unless the missing `path` and its missing parents can be created.

    The names are tried inside a temporary directory. Creating and removing the real parents would
    race with another process that writes to the same directory.
    """
    target = path.resolve()
    if read_status(target):  # `missing/../existing`
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    # The directory that a dangling link needs is not created: it may be on an unmounted drive.
    nearest = next(entry for entry in (path, *path.absolute().parents) if is_present(entry))
    (target.parent if nearest == path else nearest).stat()
    directory = next(parent for parent in target.parents if is_present(parent))
    with TemporaryDirectory(prefix=".pupilserve-", dir=directory) as probe_directory:
        for name in target.relative_to(directory).parts:
            Path(probe_directory, name).touch()


def _get_file_id(path: Path) -> tuple[int, int] | Path:
    """The device and inode, which hard links share, or the resolved path of a missing file."""
    status = read_status(path)
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()


def _is_standard_output(status: os.stat_result) -> bool:
    return os.path.samestat(status, os.fstat(sys.stdout.fileno()))


@contextmanager
def _wrap_write_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be written: {error.strerror}") from error
