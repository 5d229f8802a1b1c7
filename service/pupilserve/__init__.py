"""Pupil detection and tracking."""

from pupilserve.analysis import to_mne
from pupilserve.api import Tracker, detect, locate
from pupilserve.calibration import Calibration
from pupilserve.client import Client
from pupilserve.errors import PupilserveError
from pupilserve.results import Box, Closure, Face, FaceEye, Gaze, Pupil, Result

__all__ = [
    "Box",
    "Calibration",
    "Client",
    "Closure",
    "Face",
    "FaceEye",
    "Gaze",
    "Pupil",
    "PupilserveError",
    "Result",
    "Tracker",
    "detect",
    "locate",
    "to_mne",
]
