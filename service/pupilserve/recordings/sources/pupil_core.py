"""A Pupil Capture recording directory: each eye's video, timestamps and focal length."""

from pathlib import Path

import msgpack

from pupilserve.errors import InvalidInputError
from pupilserve.paths import is_present
from pupilserve.recordings.frames import FrameSource
from pupilserve.recordings.sources.timestamps import apply_timestamp_file
from pupilserve.recordings.sources.video import open_video

_STEMS_BY_EYE = {"right": "eye0", "left": "eye1"}
_VIDEO_SUFFIXES = (".mp4", ".mjpeg", ".avi", ".mkv")
_MARKER_FILE_NAMES = ("info.player.json", "eye0_timestamps.npy", "eye1_timestamps.npy")


def is_pupil_core(directory: Path) -> bool:
    return any(is_present(directory / name) for name in _MARKER_FILE_NAMES)


def find_eye_videos(directory: Path) -> dict[str, Path]:
    """The video path of each eye. It is listed even if missing, provided its timestamps exist."""
    videos = {}
    for eye, stem in _STEMS_BY_EYE.items():
        candidates = [directory / f"{stem}{suffix}" for suffix in _VIDEO_SUFFIXES]
        video_path = next(filter(is_present, candidates), None)
        if video_path or is_present(_get_timestamps_path(candidates[0])):
            videos[eye] = video_path or candidates[0]
    return videos


def open_eye_video(path: Path, with_colour: bool, needs_focal_length: bool) -> FrameSource:
    source = open_video(str(path.absolute()), str(path), with_colour)
    if needs_focal_length:
        focal_px = _read_focal_px(path.with_suffix(".intrinsics"), source.frame_size)
        source = source._replace(focal_px=focal_px)
    return apply_timestamp_file(source, _get_timestamps_path(path), str(path))


def _get_timestamps_path(video_path: Path) -> Path:
    return video_path.with_name(f"{video_path.stem}_timestamps.npy")


def _read_focal_px(path: Path, frame_size: tuple[int, int] | None) -> float | None:
    if not is_present(path):
        return None  # Pupil Capture before 2.0 did not save intrinsics
    try:
        entry = msgpack.unpackb(path.read_bytes()).get(str(frame_size))
        return entry and float(entry["camera_matrix"][0][0] + entry["camera_matrix"][1][1]) / 2
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InvalidInputError(f"{path} is damaged; pass --focal-px instead") from error
