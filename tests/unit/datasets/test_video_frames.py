import numpy as np
import pytest

from pupilserve.datasets.video_frames import VideoFrameReader
from pupilserve.errors import InvalidInputError
from tests.support import write_video


@pytest.fixture
def reader(tmp_path):
    """Five frames, each of intensity 50 times its index."""
    frames = ((np.full((32, 32), 50 * index, np.uint8), index / 30) for index in range(5))
    return VideoFrameReader(write_video(tmp_path / "a.mp4", frames))


def test_frames_can_be_read_in_any_order(reader):
    indices = [1, 3, 3, 0, 4]
    assert [round(reader.read_frame(index).mean() / 50) for index in indices] == indices


def test_index_past_the_end_is_rejected(reader):
    with pytest.raises(InvalidInputError, match="no frame 5"):
        reader.read_frame(5)
