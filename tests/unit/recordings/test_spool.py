import random
import tempfile
from collections import deque
from contextlib import closing
from pathlib import Path

import pytest

from pupilserve.recordings.spool import Spool


def test_a_spool_behaves_as_a_deque():
    rng, expected = random.Random(0), deque()
    with closing(Spool()) as spool:
        for _ in range(30):
            for _ in range(rng.randrange(1_500)):
                expected.append(rng.random())
                spool.append(expected[-1])
            for _ in range(min(rng.randrange(1_800), len(expected))):
                assert spool.peek_first() == spool.pop_first() == expected.popleft()
            assert (list(spool), bool(spool)) == (list(expected), bool(expected))


def test_a_full_disk_loses_no_item(monkeypatch):
    with Path("/dev/full").open("r+b", buffering=0) as file:
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
        spool = Spool()
        with pytest.raises(OSError, match="No space"):
            for item in range(10_000):
                spool.append(item)
        assert list(spool) == list(range(item + 1))
