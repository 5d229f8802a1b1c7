"""Gaze from rendered frames with the bundled weights, and from a real recording's ellipses."""

import math
from dataclasses import astuple
from itertools import islice

import numpy as np
import pytest

from pupilserve import Pupil, Tracker
from pupilserve.gaze.tracker import GazeTracker
from pupilserve.synthetic.gaze_clip import GazeClip, compute_gaze_error_deg


def test_roi_does_not_change_gaze():
    frames = list(
        islice(GazeClip(target_duration_s=1.2, viewing_duration_s=12).render_frames(), 350)
    )
    expected, actual = (
        list(Tracker(focal_px=283, roi=roi).track(frames))[-1] for roi in (None, (4, 20, 170, 150))
    )
    assert actual.optical_axis == pytest.approx(expected.optical_axis, abs=0.005)
    assert actual.diameter_mm == pytest.approx(expected.diameter_mm, rel=0.01)
    assert compute_gaze_error_deg(astuple(actual.gaze), astuple(expected.gaze)) < 0.1


@pytest.mark.parametrize("eye", [0, 1])
def test_pupil_core_calibration(data, eye):
    """Eye 1's pupil is at the frame's edge for two of the five targets."""
    directory, tracker = data / "gaze/pupil-core", GazeTracker.from_options(283, None)
    markers, pupils = (
        np.loadtxt(directory / name, delimiter=",", skiprows=1)
        for name in ("markers.csv", "pupils.csv")
    )
    for at_s, _, confidence, x, y, major, minor, angle_deg in pupils[pupils[:, 1] == eye].tolist():
        marker_s, _, *marker = markers[abs(markers[:, 0] - at_s).argmin()]
        target = tuple(marker) if abs(marker_s - at_s) < 0.05 else None
        pupil = Pupil(x, y, major, major, minor, angle_deg, confidence)
        tracker.add_frame(pupil, confidence >= 0.8, at_s, (192, 192), target)
    if eye:
        assert not tracker.calibration and "too few" in tracker.calibration_problem
    else:
        # The targets are tangents, which overstate the angle.
        assert math.degrees(tracker.calibration.error) < 1.23
