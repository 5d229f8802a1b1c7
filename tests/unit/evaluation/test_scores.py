import math

import pytest

from pupilserve.datasets.labels import EyeLabel, FaceLabel
from pupilserve.evaluation.scores import compute_face_errors, score_eyes, score_faces
from pupilserve.results import Pupil

VISIBLE = EyeLabel(name="", load_image=None, x=0, y=0, semi_major=16, semi_minor=4)
HIDDEN = EyeLabel(name="", load_image=None, visible=False)
FACE = FaceLabel(name="", load_image=None, left=(0, 0), right=(100, 0))


def create_pupil(error_px, confidence=1.0):
    return Pupil(error_px, 0, 10, 24, 100 / 24, 0, confidence)


def test_detection_rates_include_misses_and_medians_exclude_them():
    pupils = [create_pupil(2), create_pupil(5), create_pupil(6), None, create_pupil(0), None]
    assert score_eyes([VISIBLE] * 4 + [HIDDEN] * 2, pupils) == {
        "images": 6,
        "dr5_percent": 50,
        "dr2_percent": 25,
        "median_centre_error_px": 5,
        "median_diameter_error_percent": 25,
        "median_major_axis_error_percent": 50,
        "false_pupils_percent": 50,
        "errors_in_least_confident_tenth_percent": 0,
    }


def test_outliers_are_ranked_by_confidence():
    pupils = [None, *[create_pupil(0, 0.5)] * 8, create_pupil(9, 0.9), create_pupil(9, 0.1)]
    assert score_eyes([VISIBLE] * 11, pupils)["errors_in_least_confident_tenth_percent"] == 50


def test_score_with_no_samples_is_nan():
    scores = score_eyes([HIDDEN], [None])
    defined_scores = {name: score for name, score in scores.items() if not math.isnan(score)}
    assert defined_scores == {"images": 1, "false_pupils_percent": 0}


def test_face_error_is_the_larger_eye_error_of_the_nearest_face():
    faces = [[(50, 50), (150, 50)], [(1, 0), (100, 8)]]
    assert compute_face_errors([FACE], [faces]) == pytest.approx([0.08])


def test_undetected_face_fails_every_threshold():
    scores = score_faces([FACE, FACE], [[[(0, 0), (100, 0)]], []])
    assert (scores["within_0.25_percent"], scores["no_face_percent"]) == (50, 50)
