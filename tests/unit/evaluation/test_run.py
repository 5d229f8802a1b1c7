import math
from operator import attrgetter

import pytest

from pupilserve.datasets.labels import EyeLabel
from pupilserve.errors import InvalidInputError
from pupilserve.evaluation.run import group_by_recording


def group_frames(*frames):
    labels = [
        EyeLabel(
            name=f"{subject}{timestamp_s}",
            load_image=None,
            subject=subject,
            timestamp_s=timestamp_s,
        )
        for subject, timestamp_s in frames
    ]
    return group_by_recording(labels, attrgetter("subject"))


def test_frames_are_grouped_and_sorted_by_timestamp():
    recordings = group_frames(("b", 2), ("a", 2), ("a", 1))
    assert [[label.name for label in frames] for frames in recordings] == [["a1", "a2"], ["b2"]]


@pytest.mark.parametrize(("timestamp_s", "message"), [(1, "same t_s"), (math.nan, "requires t_s")])
def test_duplicate_or_missing_timestamp_is_rejected(timestamp_s, message):
    with pytest.raises(InvalidInputError, match=message):
        group_frames(("a", 1), ("a", timestamp_s))
