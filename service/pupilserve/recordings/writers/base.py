"""The interface of an output, and the fan-out to several."""

from collections.abc import Callable, Container, Sequence

from pupilserve.recordings.frames import Frame
from pupilserve.recordings.statistics import Row, Summary


class Writer:
    """A subclass overrides the methods that it needs."""

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        """Called as soon as a frame is tracked, with a provisional row for each eye in it."""

    def write_row(self, row: Row) -> None:
        """Called with each final row, in time order.

        That may be long after `write_frame`: a file's first rows wait for the estimate of the
        eye's centre. Only the last row reports a closure that is in progress at the end.
        """

    def close(self, summary: Summary) -> None:
        """Called once, even if the run stops early."""


class WriterGroup(Writer):
    """Forwards each call to several writers. An `OSError` in one does not affect the others."""

    def __init__(self) -> None:
        self.errors: dict[str, OSError] = {}
        """The first error of each writer that failed, by its name."""
        self._writers: list[tuple[str, Writer]] = []

    def add_writer(self, name: object, writer: Writer) -> None:
        """Writers are called in the order of adding. `name`, usually a path, is for messages."""
        self._writers.append((str(name), writer))

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        self._dispatch_call(lambda writer: writer.write_frame(frame, rows), self.errors)

    def write_row(self, row: Row) -> None:
        self._dispatch_call(lambda writer: writer.write_row(row), self.errors)

    def close(self, summary: Summary) -> None:
        self._dispatch_call(lambda writer: writer.close(summary), skipped_names=())

    def _dispatch_call(self, call: Callable[[Writer], None], skipped_names: Container[str]) -> None:
        for name, writer in self._writers:
            try:
                if name not in skipped_names:
                    call(writer)
            except OSError as error:
                self.errors.setdefault(name, error)
