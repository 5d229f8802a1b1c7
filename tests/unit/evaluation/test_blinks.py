import math

import pytest

from pupilserve.datasets.labels import FaceFrameLabel
from pupilserve.evaluation.blinks import BlinkCounts, count_blinks, get_closure_spans, score_blinks
from pupilserve.results import Closure, Result

# Two blinks: from 1 to 2 s, and from 4 to 5 s.
FRAMES = [
    FaceFrameLabel(name="", load_image=None, video="", timestamp_s=index, blink_id=blink)
    for index, blink in enumerate(["", "a", "a", "", "b", "b", ""])
]


@pytest.mark.parametrize(
    ("closures", "expected"),
    [
        pytest.param([], (0, 2, 0), id="no closures"),
        pytest.param([(1, 2), (4, 5)], (2, 0, 0), id="exact"),
        pytest.param([(0, 6)], (1, 1, 0), id="one closure over two blinks"),
        pytest.param([(1, 1.4), (1.6, 2)], (1, 1, 1), id="two closures in one blink"),
        pytest.param([(0, 1)], (0, 2, 1), id="end is exclusive"),
        pytest.param([(2, 3)], (1, 1, 0), id="start is inclusive"),
    ],
)
def test_closures_match_blinks_one_to_one(closures, expected):
    assert count_blinks(FRAMES, closures) == expected


def test_closure_in_progress_at_the_last_result_is_included():
    results = [
        Result(0, 2, "detected", state="open", closure=Closure("blink", 1, 0.25)),
        Result(1, 5, "detected", state="closed", closed_for_s=1),
    ]
    assert get_closure_spans(results) == [(1, 1.25), (4, 5)]


def test_counts_are_pooled_over_videos():
    assert score_blinks([BlinkCounts(3, 0, 1), BlinkCounts(1, 3, 0)]) == pytest.approx(
        {"videos": 2, "found_blinks": 4, "missed_blinks": 3, "false_blinks": 1, "f1": 2 / 3}
    )


def test_f1_is_nan_with_no_blinks_or_closures():
    assert math.isnan(BlinkCounts(0, 0, 0).f1)
