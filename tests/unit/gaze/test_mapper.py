import math
from dataclasses import astuple

import numpy as np
import pytest

from pupilserve import Calibration, Pupil
from pupilserve.gaze.mapper import GazeMapper
from tests.unit.test_calibration import FORMAT_1

CALIBRATION = Calibration.parse(FORMAT_1)


def test_format_1_mapping_matches_documented_formula():
    u, v = 0.3, 0.4
    axis = (0.6 * math.sin(0.5), 0.8 * math.sin(0.5), -math.cos(0.5))
    terms = np.array([1, u, v, u * u, u * v, v * v]) / (1 + 0.5 * u)
    expected = (terms @ range(1, 7), terms @ range(6, 0, -1))
    assert astuple(GazeMapper(CALIBRATION).map_features(axis)) == pytest.approx(expected)


@pytest.mark.parametrize(("focal_px", "expected"), [(283, (0, 0, -1)), (None, (80, 90, 1))])
def test_focal_length_selects_features(focal_px, expected):
    mapper = GazeMapper(CALIBRATION.model_copy(update={"focal_px": focal_px}))
    assert mapper.select_features(Pupil(80, 90, 20, 20, 20, 0, 1), (0, 0, -1)) == expected


@pytest.mark.parametrize("features", [None, (0, 0, 1), (-0.96, 0, -0.28)])
def test_no_gaze_without_features_or_beyond_horizon(features):
    calibration = Calibration.parse(FORMAT_1.replace('"angular": true', '"angular": false'))
    assert GazeMapper(calibration).map_features(features) is None
