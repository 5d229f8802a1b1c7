"""A Lab Streaming Layer outlet, with XDF's gaze metadata."""

import math
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from operator import attrgetter
from typing import NamedTuple

from pupilserve.errors import InvalidInputError, PupilserveError
from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.statistics import Row, Summary
from pupilserve.recordings.writers.base import Writer
from pupilserve.results import Result

try:
    import pylsl
except ImportError as error:
    raise PupilserveError("--lsl needs the lsl extra: pip install '.[lsl]'") from error
except RuntimeError as error:
    raise PupilserveError("pylsl has no liblsl for this system: set PYLSL_LIB") from error

# For a file, wait this long for the first consumer, which would otherwise miss the first samples.
_CONSUMER_TIMEOUT_S = 5
# liblsl sends from a background thread, and discards unsent samples when the outlet is destroyed.
_FLUSH_DELAY_S = 0.5

_Getter = Callable[[Result], float | None]


class _Channel(NamedTuple):
    label: str
    type: str
    unit: str
    get_value: _Getter
    coordinate_system: str = ""
    eye: str = ""


class LslWriter(Writer):
    """One stream for all eyes. A file is published in real time, at the pace of its timestamps."""

    def __init__(self, stream_name: str, info: RecordingInfo) -> None:
        if not stream_name.strip():
            raise InvalidInputError("--lsl needs a name for the stream")
        self._channels = [
            (eye_index, channel)
            for eye_index in range(len(info.eyes))
            for channel in _iter_channels(info, eye_index)
        ]
        channels = [channel for _, channel in self._channels]
        self._outlet = pylsl.StreamOutlet(_create_stream_info(stream_name, info, channels))
        self._is_live = info.is_live
        if not self._is_live:
            self._outlet.wait_for_consumers(_CONSUMER_TIMEOUT_S)
        self._started_s = time.monotonic()

    def write_frame(self, frame: Frame, rows: Sequence[Row]) -> None:
        captured_s = frame.captured_s if self._is_live else self._started_s + rows[0].elapsed_s
        if (delay_s := captured_s - time.monotonic()) > 0:
            time.sleep(delay_s)
        results = {row.eye_index: row.result for row in rows}
        values = [
            channel.get_value(results[eye_index]) if eye_index in results else None
            for eye_index, channel in self._channels
        ]
        sample = [math.nan if value is None else value for value in values]
        self._outlet.push_sample(sample, captured_s + pylsl.local_clock() - time.monotonic())

    def close(self, summary: Summary) -> None:
        if self._outlet.have_consumers():
            time.sleep(_FLUSH_DELAY_S)
        del self._outlet


def _create_stream_info(
    name: str, info: RecordingInfo, channels: list[_Channel]
) -> pylsl.StreamInfo:
    has_one_camera = len({eye.camera_index for eye in info.eyes}) == 1
    rate_hz = (has_one_camera and info.eyes[0].clock.rate_hz) or pylsl.IRREGULAR_RATE
    # A consumer uses this ID to reconnect when the command is restarted.
    source_id = f"pupilserve {socket.gethostname()} {name}"
    stream = pylsl.StreamInfo(name, "Gaze", len(channels), rate_hz, pylsl.cf_double64, source_id)
    channels_element = stream.desc().append_child("channels")
    for channel in channels:
        element = channels_element.append_child("channel")
        for key in ("label", "eye", "type", "unit", "coordinate_system"):
            if value := getattr(channel, key):
                element.append_child_value(key, value)
    acquisition = stream.desc().append_child("acquisition")
    acquisition.append_child_value("manufacturer", "pupilserve")
    acquisition.append_child_value("model", version("pupilserve"))
    return stream


def _iter_channels(info: RecordingInfo, eye_index: int) -> Iterator[_Channel]:
    name = info.eyes[eye_index].name
    side = "both" if info.is_face else name if name in ("left", "right") else ""
    prefix = f"{name}_" if len(info.eyes) > 1 else ""
    channels = _iter_face_channels() if info.is_face else _iter_near_eye_channels(info)
    for channel in (*channels, *_COMMON_CHANNELS):
        yield channel._replace(label=prefix + channel.label, eye=channel.eye or side)


def _create_getter(field: str, path: str) -> _Getter:
    """A getter of the dotted `path` inside an optional `field` of a result."""
    get_record, get_value = attrgetter(field), attrgetter(path)
    return lambda result: None if (record := get_record(result)) is None else get_value(record)


def _create_axis_getter(index: int) -> _Getter:
    return lambda result: result.optical_axis[index] if result.optical_axis else None


def _get_diameter_px(result: Result) -> float | None:
    return 2 * result.pupil.semi_major if result.pupil else None


def _is_closed(result: Result) -> float | None:
    return None if result.state in (None, "lost") else result.state == "closed"


def _iter_near_eye_channels(info: RecordingInfo) -> Iterator[_Channel]:
    yield _Channel("x", "PupilX", "pixels", _create_getter("pupil", "x"), "image-space")
    yield _Channel("y", "PupilY", "pixels", _create_getter("pupil", "y"), "image-space")
    yield _Channel("diameter_px", "Diameter", "pixels", _get_diameter_px)
    if info.has_diameter_mm:
        yield _Channel("diameter_mm", "Diameter", "mm", attrgetter("diameter_mm"))
    yield _Channel("size_valid", "Validity", "boolean", attrgetter("size_valid"))
    yield _Channel("confidence", "Confidence", "normalized", _create_getter("pupil", "confidence"))
    if info.has_eye_model:
        for index, axis in enumerate("xyz"):
            label, channel_type = f"optical_axis_{axis}", f"Direction{axis.upper()}"
            getter = _create_axis_getter(index)
            yield _Channel(label, channel_type, "normalized", getter, "camera-space")
    if info.has_gaze:
        for axis in "xy":
            yield _Channel(
                f"gaze_{axis}", f"Screen{axis.upper()}", "", _create_getter("gaze", axis)
            )


def _iter_face_channels() -> Iterator[_Channel]:
    for image_side, person_side in (("image_left", "right"), ("image_right", "left")):
        for field, channel_type, unit, system in (
            ("x", "PupilX", "pixels", "image-space"),
            ("y", "PupilY", "pixels", "image-space"),
            ("confidence", "Confidence", "normalized", ""),
            ("openness", "Openness", "normalized", ""),
        ):
            getter = _create_getter("face", f"{image_side}.{field}")
            yield _Channel(f"{image_side}_{field}", channel_type, unit, getter, system, person_side)


_COMMON_CHANNELS = (
    _Channel("openness", "Openness", "normalized", attrgetter("openness")),
    _Channel("closed", "Closed", "boolean", _is_closed),
    _Channel("closed_for_s", "Duration", "seconds", attrgetter("closed_for_s")),
    _Channel("perclos", "PERCLOS", "normalized", attrgetter("perclos")),
    _Channel("frame", "FrameNumber", "integer", attrgetter("frame")),
    _Channel("timestamp_s", "Time", "seconds", attrgetter("timestamp_s")),
)
