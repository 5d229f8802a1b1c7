"""The classification into open, closed and lost, and the prior for the next search."""

import numpy as np
import pytest

from pupilserve.inference.tasks import EyeStateThresholds
from pupilserve.tracking.eye_history import EyeHistory
from pupilserve.vision.edge import EdgeFit
from pupilserve.vision.pupil_detector import EyeDetection
from tests.unit.ellipse_images import BLANK, PUPIL

THRESHOLDS = EyeStateThresholds()


def create_detection(openness=0.8, inlier_ratio=1.0, ellipse=PUPIL, is_from_search=True):
    edge = EdgeFit(ellipse, inlier_ratio, 0.01, 100.0, True)
    return EyeDetection(ellipse.to_pupil(0.9), edge, 6.0, openness, 1.0, is_from_search)


def create_occlusion(openness, eye_logit=6.0, visible_fraction=0.3):
    return create_detection(openness)._replace(
        pupil=None, eye_logit=eye_logit, visible_fraction=visible_fraction
    )


def add_detections(history, detections, interval_s=0.05, thresholds=THRESHOLDS):
    """The observation of the last of `detections`."""
    for index, detection in enumerate(detections):
        observation = history.add_detection(detection, index * interval_s, thresholds)
    return observation


OPEN, CLOSED, HALF_CLOSED = create_detection(), create_occlusion(0.0), create_occlusion(0.3)
NO_EYE = create_occlusion(0.0, eye_logit=-5)
# Each value is the detections, at intervals of 0.05 s, and the state after the last.
SEQUENCES = {
    "pupil": ([OPEN], "open"),
    "narrow eye with a valid size": ([create_detection(0.1)], "open"),
    "narrow eye with an invalid size": ([create_detection(0.19, 0.5)], "closed"),
    "open eye with an invalid size": ([create_detection(0.21, 0.5)], "open"),
    "closed untracked": ([create_occlusion(0.19, 3.6)], "closed"),
    "closed untracked, low logit": ([create_occlusion(0.19, 3.4)], "lost"),
    "half-closed untracked": ([create_occlusion(0.21)], "lost"),
    "closing": ([OPEN, create_occlusion(0.1, 3.3)], "closed"),
    "closing, low logit": ([OPEN, create_occlusion(0.1, 3.1)], "lost"),
    "closing after a short loss": ([OPEN, *[NO_EYE] * 2, create_occlusion(0.1, 3.3)], "closed"),
    "closing after a long loss": ([OPEN, *[NO_EYE] * 4, create_occlusion(0.1, 3.3)], "lost"),
    "still closed": ([CLOSED, create_occlusion(0.49, 2.6)], "closed"),
    "still closed, low logit": ([CLOSED, create_occlusion(0.1, 2.4)], "lost"),
    "lids apart after a closure": ([CLOSED, create_occlusion(0.51)], "lost"),
    "opening resets the hysteresis": ([CLOSED, OPEN, create_occlusion(0.1, 2.6)], "lost"),
    "pupil occluded": ([OPEN, create_occlusion(0.4, 4.6)], "closed"),
    "pupil occluded, low logit": ([OPEN, create_occlusion(0.4, 4.4)], "lost"),
    "pupil occluded for a blink": ([OPEN, *[HALF_CLOSED] * 3], "closed"),
    "pupil occluded for longer": ([OPEN, *[HALF_CLOSED] * 5], "lost"),
    "pupil occluded after the lids met": ([OPEN, CLOSED, *[HALF_CLOSED] * 20], "closed"),
    "pupil missed but not occluded": ([OPEN, create_occlusion(0.4, visible_fraction=0.61)], "lost"),
    "averted": ([OPEN, create_occlusion(0.34, visible_fraction=0.09)], "lost"),
    "too narrow to be averted": ([OPEN, create_occlusion(0.32, visible_fraction=0.09)], "closed"),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_state_classification(name):
    detections, expected_state = SEQUENCES[name]
    observation = add_detections(EyeHistory(), detections)
    assert observation.state == expected_state
    assert observation.openness == (None if expected_state == "lost" else detections[-1].openness)


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("closed_untracked_logit", "closed untracked"),
        ("closing_logit", "closing"),
        ("still_closed_logit", "still closed"),
        ("pupil_occluded_logit", "pupil occluded"),
    ],
)
def test_each_threshold_controls_its_transition(key, name):
    thresholds = THRESHOLDS._replace(**{key: getattr(THRESHOLDS, key) + 0.2})
    assert add_detections(EyeHistory(), SEQUENCES[name][0], thresholds=thresholds).state == "lost"


@pytest.mark.parametrize(
    ("image", "at_s", "expected"),
    [
        (BLANK, 0.49, PUPIL),
        (BLANK, 0.51, None),
        (np.hstack([BLANK, BLANK]), 4.9, PUPIL),
        (np.hstack([BLANK, BLANK]), 5.1, None),
        (BLANK[:100, :100], 0, None),
    ],
)
def test_search_prior_expires_later_in_a_binocular_frame(image, at_s, expected):
    history = EyeHistory()
    add_detections(history, [OPEN])
    assert history.get_search_prior(image, at_s) == expected


@pytest.mark.parametrize(("eye_present_logit", "expected"), [(1.0, PUPIL), (1.2, None)])
def test_eye_with_no_pupil_extends_the_search_prior(eye_present_logit, expected):
    history, thresholds = EyeHistory(), EyeStateThresholds(eye_present_logit=eye_present_logit)
    assert (
        add_detections(history, [OPEN, create_occlusion(0.8, 1.1)], 9, thresholds).state == "lost"
    )
    assert history.get_search_prior(BLANK, 9.1) == expected


@pytest.mark.parametrize(
    ("inlier_ratio", "is_from_search", "expected_radius"),
    [(0.0, True, 30), (0.5, False, 30), (0.4, False, 20)],
)
def test_size_is_retained_only_from_a_search_or_an_edge(
    inlier_ratio, is_from_search, expected_radius
):
    history, ellipse = EyeHistory(), PUPIL._replace(x=170.0, mean_radius=30.0)
    add_detections(history, [OPEN, create_detection(0.8, inlier_ratio, ellipse, is_from_search)])
    assert history.last_ellipse == ellipse._replace(mean_radius=expected_radius)
