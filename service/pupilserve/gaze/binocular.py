"""Combines two eyes' gaze into one."""

import math

from pupilserve.results import Gaze

_DISPARITY_TAU_S = 0.1  # smooths the disparity, as the last frame before a loss is often inaccurate
_RECOVERY_TAU_S = 0.5  # the output converges to the mean again after a lost eye returns


class BinocularCombiner:
    """The mean of two eyes. A lost eye is assumed to keep its last disparity from the other.

    Points and offsets are complex numbers, x + yj.
    """

    def __init__(self) -> None:
        self._disparity: complex | None = None  # the second eye's gaze minus the first's
        self._recovery_offset = 0j
        self._monocular_index: int | None = None  # the only eye with gaze, if one is lost
        self._last_at_s = -math.inf

    def combine_gazes(self, first: Gaze | None, second: Gaze | None, at_s: float) -> Gaze | None:
        elapsed_s, self._last_at_s = abs(at_s - self._last_at_s), at_s
        last_disparity = self._disparity or 0
        if first and second:
            disparity = complex(second.x - first.x, second.y - first.y)
            if self._monocular_index is not None:
                step = (last_disparity - disparity) * (0.5 - self._monocular_index)
                self._recovery_offset += step
                self._disparity, self._monocular_index = disparity, None
            else:
                decay = 0 if self._disparity is None else math.exp(-elapsed_s / _DISPARITY_TAU_S)
                self._disparity = disparity + decay * (last_disparity - disparity)
                self._recovery_offset *= math.exp(-elapsed_s / _RECOVERY_TAU_S)
            point = complex(first.x, first.y) + disparity / 2
        elif gaze := first or second:
            self._monocular_index = 0 if first else 1
            point = complex(gaze.x, gaze.y) + last_disparity * (0.5 - self._monocular_index)
        else:
            return None
        point += self._recovery_offset
        return Gaze(point.real, point.imag)
