"""The output of a pipeline for one frame, and the input of the gaze and event stages."""

from typing import NamedTuple

from pupilserve.results import EyeState, Face, Pupil, Source

MIN_INTERVAL_S = 1e-6
MAX_INTERVAL_S = 0.5
"""A longer interval between two frames breaks the sequence."""


class Observation(NamedTuple):
    """The fields of the same names in `Result`. A near eye has `pupil`, and a face has `face`."""

    source: Source
    state: EyeState
    openness: float | None = None
    pupil: Pupil | None = None
    size_valid: bool = False
    face: Face | None = None
    new_person: bool = False
