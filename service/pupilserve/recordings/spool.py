"""A disk-backed FIFO queue, whose memory use does not depend on its length."""

import pickle
import tempfile
from collections import deque
from collections.abc import Iterator
from typing import IO

_BATCH_SIZE = 500


class Spool[T]:
    """The head and the tail are in memory. The items between are pickled in a temporary file."""

    def __init__(self) -> None:
        self._head: deque[T] = deque()
        self._tail: list[T] = []
        self._file: IO[bytes] | None = None
        self._read_offset = self._write_offset = 0

    def __bool__(self) -> bool:
        return bool(self._head or self._tail) or self._read_offset < self._write_offset

    def __iter__(self) -> Iterator[T]:
        """The items from oldest to newest, without removing them."""
        yield from self._head
        offset = self._read_offset
        while offset < self._write_offset:
            batch, offset = self._read_batch(offset)
            yield from batch
        yield from self._tail

    def append(self, item: T) -> None:
        """If the disk is full, this raises `OSError`, and every item can still be read."""
        self._tail.append(item)
        if len(self._tail) >= _BATCH_SIZE:
            self._write_tail()

    def peek_first(self) -> T:
        if not self._head and self._read_offset < self._write_offset:
            batch, self._read_offset = self._read_batch(self._read_offset)
            self._head = deque(batch)
        elif not self._head:
            self._head, self._tail = deque(self._tail), []
        return self._head[0]

    def pop_first(self) -> T:
        self.peek_first()
        return self._head.popleft()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write_tail(self) -> None:
        # Unbuffered, as a buffer that cannot be flushed would make every later read fail too.
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._file.seek(self._write_offset)
        unwritten = pickle.dumps(self._tail)
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]
        self._write_offset, self._tail = self._file.tell(), []

    def _read_batch(self, offset: int) -> tuple[list[T], int]:
        """The batch at `offset`, and the offset of the next one."""
        assert self._file
        self._file.seek(offset)
        return pickle.load(self._file), self._file.tell()
