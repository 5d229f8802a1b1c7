"""Event-level scores of detected closures against labelled blinks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pupilserve.datasets.labels import FaceFrameLabel
from pupilserve.evaluation.scores import Scores
from pupilserve.events.closures import PendingClosureTracker
from pupilserve.results import Result

Span = tuple[float, float]
"""(start_s, end_s)"""


class BlinkCounts(NamedTuple):
    true_positives: int
    false_negatives: int
    false_positives: int

    @property
    def f1(self) -> float:
        error_count = self.false_negatives + self.false_positives
        return 2 * self.true_positives / (2 * self.true_positives + error_count or math.nan)


def get_closure_spans(results: Iterable[Result]) -> list[Span]:
    """Includes a closure that is still in progress at the last result."""
    pending, closures = PendingClosureTracker(), []
    for result in results:
        pending.add_result(result)
        closures.append(result.closure)
    return [
        (closure.start_s, closure.start_s + closure.duration_s)
        for closure in (*closures, pending.closure)
        if closure
    ]


def count_blinks(frames: Sequence[FaceFrameLabel], closures: Sequence[Span]) -> BlinkCounts:
    """Greedy one-to-one matching of the closures in one video to the blinks that they overlap."""
    times_by_blink = defaultdict(list)
    for frame in frames:
        if frame.blink_id:
            times_by_blink[frame.blink_id].append(frame.timestamp_s)
    unmatched = list(times_by_blink.values())
    for start_s, end_s in closures:
        overlaps = [times for times in unmatched if start_s <= max(times) and min(times) < end_s]
        if overlaps:
            unmatched.remove(overlaps[0])
    match_count = len(times_by_blink) - len(unmatched)
    return BlinkCounts(match_count, len(unmatched), len(closures) - match_count)


def sum_blink_counts(counts: Iterable[BlinkCounts]) -> BlinkCounts:
    return BlinkCounts(*map(sum, zip(*counts, strict=True)))


def score_blinks(video_counts: Sequence[BlinkCounts]) -> Scores:
    total = sum_blink_counts(video_counts)
    return {
        "videos": len(video_counts),
        "found_blinks": total.true_positives,
        "missed_blinks": total.false_negatives,
        "false_blinks": total.false_positives,
        "f1": total.f1,
    }
