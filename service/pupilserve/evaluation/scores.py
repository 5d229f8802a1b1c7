"""Scores of any system's predictions against labels. A score with no samples is NaN."""

import math
from collections.abc import Sequence

import numpy as np

from pupilserve.datasets.labels import EyeLabel, FaceLabel
from pupilserve.inference.metadata import Array
from pupilserve.results import Pupil
from pupilserve.vision.crop import Point

Scores = dict[str, float]
FACE_THRESHOLDS = (0.025, 0.05, 0.1, 0.25)


def compute_percentage(flags: Array | Sequence[bool]) -> float:
    return 100 * float(np.mean(flags)) if len(flags) else math.nan


def _compute_finite_median(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else math.nan


def compute_centre_errors_px(labels: Sequence[EyeLabel], pupils: Sequence[Pupil | None]) -> Array:
    """One error for each label with a visible pupil. It is infinite if none was detected."""
    return np.array(
        [
            math.hypot(pupil.x - label.x, pupil.y - label.y) if pupil else math.inf
            for label, pupil in zip(labels, pupils, strict=True)
            if label.visible
        ]
    )


def score_eyes(labels: Sequence[EyeLabel], pupils: Sequence[Pupil | None]) -> Scores:
    pairs = list(zip(labels, pupils, strict=True))
    detections = [(label, pupil) for label, pupil in pairs if label.visible and pupil]
    errors_px = compute_centre_errors_px(labels, pupils)
    diameter_ratios = np.array(
        [
            pupil.radius / math.sqrt(label.semi_major * label.semi_minor)
            for label, pupil in detections
        ]
    )
    major_ratios = np.array([pupil.semi_major / label.semi_major for label, pupil in detections])
    confidence_order = np.argsort([pupil.confidence for _, pupil in detections], kind="stable")
    outlier_ranks = np.flatnonzero(errors_px[np.isfinite(errors_px)][confidence_order] > 5)
    is_false_positive = [bool(pupil) for label, pupil in pairs if not label.visible]
    is_in_lowest_decile = outlier_ranks < len(detections) / 10
    return {
        "images": len(labels),
        "dr5_percent": compute_percentage(errors_px <= 5),
        "dr2_percent": compute_percentage(errors_px <= 2),
        "median_centre_error_px": _compute_finite_median(errors_px),
        "median_diameter_error_percent": 100 * _compute_finite_median(abs(diameter_ratios - 1)),
        "median_major_axis_error_percent": 100 * _compute_finite_median(abs(major_ratios - 1)),
        "false_pupils_percent": compute_percentage(is_false_positive),
        "errors_in_least_confident_tenth_percent": compute_percentage(is_in_lowest_decile),
    }


def compute_face_errors(
    labels: Sequence[FaceLabel], predictions: Sequence[Sequence[Sequence[Point]]]
) -> Array:
    """The normalised error: the larger of the two eyes' errors, over the interocular distance.

    `predictions` has the eye positions of every face in each image. The face with the least error
    is scored, and the error is infinite if there is none.
    """
    return np.array(
        [
            min(
                (max(map(math.dist, eyes, (label.left, label.right))) for eyes in faces),
                default=math.inf,
            )
            / (math.dist(label.left, label.right) or math.nan)
            for label, faces in zip(labels, predictions, strict=True)
        ]
    )


def score_faces(
    labels: Sequence[FaceLabel], predictions: Sequence[Sequence[Sequence[Point]]]
) -> Scores:
    errors = compute_face_errors(labels, predictions)
    return {
        "images": len(labels),
        **{
            f"within_{threshold}_percent": compute_percentage(errors <= threshold)
            for threshold in FACE_THRESHOLDS
        },
        "no_face_percent": compute_percentage(np.isinf(errors)),
    }
