"""Blink detection for MediaPipe, which has none: thresholds on its eye aspect ratio (EAR)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pupilserve.evaluation.blinks import count_blinks, sum_blink_counts
from pupilserve.events.closures import ClosureDetector
from pupilserve.observation import Observation

MEDIAN_WINDOW_FRAMES = 90


class BlinkRule(NamedTuple):
    normalise_ratios: Callable
    candidate_thresholds: np.ndarray


def normalise_by_recent_median(ratios):
    windows = (
        ratios[max(end - MEDIAN_WINDOW_FRAMES, 0) : end] for end in range(1, len(ratios) + 1)
    )
    return ratios / [np.nanmedian(window) for window in windows]


def normalise_by_video_median(ratios):
    return ratios / np.nanmedian(ratios)


_RELATIVE_THRESHOLDS = np.arange(0.3, 0.95, 0.01)
BLINK_RULES = {
    "eye aspect ratio": BlinkRule(lambda ratios: ratios, np.arange(0.05, 0.35, 0.005)),
    "relative to its median of the last 3 s": BlinkRule(
        normalise_by_recent_median, _RELATIVE_THRESHOLDS
    ),
    "relative to its median of the video (non-causal)": BlinkRule(
        normalise_by_video_median, _RELATIVE_THRESHOLDS
    ),
}


def evaluate_rule(rule, videos, combine_eyes, thresholds):
    """The `BlinkCounts` at each of `thresholds`.

    `videos` has a pair for each video: its labels, and MediaPipe's ratios of both eyes by frame.
    """
    counts_by_video = []
    for labels, ratio_pairs in videos:
        ratios = np.array([combine_eyes(pair) if pair else np.nan for pair in ratio_pairs])
        values = rule.normalise_ratios(ratios).tolist()
        spans_by_threshold = (find_closure_spans(values, labels, limit) for limit in thresholds)
        counts_by_video.append([count_blinks(labels, spans) for spans in spans_by_threshold])
    return [sum_blink_counts(counts) for counts in zip(*counts_by_video, strict=True)]


def find_closure_spans(values, labels, threshold):
    """Frames below `threshold` become closures through pupilserve's own `ClosureDetector`."""
    detector, closures = ClosureDetector(), []
    for value, label in zip(values, labels, strict=True):
        state = "closed" if value < threshold else "open" if value >= threshold else "lost"  # NaN
        closures.append(detector.update(Observation("detected", state), label.timestamp_s))
    closures.append(detector.flush())
    return [
        (closure.start_s, closure.start_s + closure.duration_s) for closure in closures if closure
    ]


def tune_rule(rule, videos):
    """The function that combines both eyes, and the threshold, with the highest F1.

    A tie goes to the function with more best thresholds, and to the median of those.
    """
    thresholds = rule.candidate_thresholds
    f1_scores = {
        combine_eyes: np.array(
            [counts.f1 for counts in evaluate_rule(rule, videos, combine_eyes, thresholds)]
        )
        for combine_eyes in (np.mean, max)
    }
    best_f1 = max(map(max, f1_scores.values()))
    combine_eyes = max(f1_scores, key=lambda function: sum(f1_scores[function] == best_f1))
    best_thresholds = thresholds[f1_scores[combine_eyes] == best_f1]
    return combine_eyes, best_thresholds[len(best_thresholds) // 2]
