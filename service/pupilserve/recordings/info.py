"""The metadata of a recording that is known before its first frame."""

from typing import NamedTuple

from pupilserve.tracking.options import Region


class Clock(NamedTuple):
    description: str
    """The source of the timestamps, as a phrase that completes "times from"."""
    rate_hz: float | None = None
    """The rate that the source declares, or the median rate of its timestamp file."""
    is_arrival_time: bool = False
    """Each frame is stamped when it is received."""


class EyeInfo(NamedTuple):
    """One tracked eye, or one face."""

    name: str
    """The person's `left` or `right`. If the side is unknown: `roi1`, `roi2` or empty."""
    clock: Clock
    region: Region | None = None
    camera_index: int = 0
    """Two regions share camera 0. A Pupil Core recording has cameras 0 and 1."""


class RecordingInfo(NamedTuple):
    name: str
    eyes: tuple[EyeInfo, ...]
    is_face: bool = False
    is_live: bool = False
    has_file_names: bool = False
    """The frames come from a directory of images."""
    has_diameter_mm: bool = False
    """There is a scale or a focal length, so results may have `diameter_mm`."""
    has_eye_model: bool = False
    """There is a focal length, so results may have `optical_axis`."""
    has_gaze: bool = False
    """There are targets or a calibration, so results may have `gaze`."""
