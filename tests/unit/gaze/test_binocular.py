import math
from dataclasses import astuple
from itertools import pairwise

import pytest

from pupilserve import Gaze
from pupilserve.gaze.binocular import BinocularCombiner


@pytest.mark.parametrize("lost_index", [0, 1])
def test_output_is_continuous_when_one_eye_is_lost_and_recovered(lost_index):
    combiner, points = BinocularCombiner(), []
    for step in range(300):
        gazes = [Gaze(step - 20 - step / 10, 0), Gaze(step + 20 + step / 10, 8)]
        if 50 <= step < 150:
            gazes[lost_index] = None
        points.append(astuple(combiner.combine_gazes(*gazes, step / 60)))
    assert max(math.dist(*pair) for pair in pairwise(points)) < 2
    assert points[-1] == pytest.approx((299, 4), abs=0.2)
