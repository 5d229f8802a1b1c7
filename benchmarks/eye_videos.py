"""The real and rendered near-eye videos that the tracker is measured on, as grey frames."""

import hashlib
import pickle
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from benchmarks import ROOT
from benchmarks.data import get_data_directory, get_timestamps, load_labels, read_images
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style


class Video(NamedTuple):
    images: list
    times_s: list
    labels: list | None = None
    """For a rendered video, the third item of each of its clip's frames."""


class LightReflexClip(NamedTuple):
    """A flash at 0.5 s constricts a drifting pupil by a third, and it then recovers."""

    style: Style
    duration_s: float = 4
    rate_hz: float = 60

    def render_frames(self):
        eye = Eye(self.style)
        for time_s in (np.arange(self.duration_s * self.rate_hz) / self.rate_hz).tolist():
            phase = max(time_s - 0.75, 0) / 0.8  # 1 at the peak constriction
            pupil_size = 0.5 * (1 - (phase * np.exp(1 - phase)) ** 2 / 3)
            pose = Pose(0.04 * np.sin(time_s), 0.03 * np.cos(2 * time_s), pupil_size)
            image, truth = eye.render_frame(pose)
            yield image, time_s, truth


def _decode_video(file_name, half_index=None):
    """`half_index` selects the left (0) or right (1) half of a binocular video."""
    with av.open(get_data_directory() / "video" / file_name) as container:
        frames = [
            (frame.to_ndarray(format="gray"), frame.time) for frame in container.decode(video=0)
        ]
    images, times_s = zip(*frames, strict=True)
    if half_index is not None:
        images = [np.hsplit(image, 2)[half_index] for image in images]
    return Video(list(map(np.ascontiguousarray, images)), list(times_s))


def _load_teyed():
    labels = load_labels("eye/teyed")
    return Video(read_images(labels), get_timestamps(labels))


def render_video(clip):
    """Rendering is slow, so the video is cached in runs/ until `clip` or the renderer changes."""
    source_paths = [*sorted(ROOT.glob("service/pupilserve/synthetic/*.py")), Path(__file__)]
    cache_key = repr([clip, *(path.read_text() for path in source_paths)])
    cache_path = ROOT / "runs/rendered" / hashlib.sha256(cache_key.encode()).hexdigest()
    if not cache_path.exists():
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(
            pickle.dumps(Video(*map(list, zip(*clip.render_frames(), strict=True))))
        )
    return pickle.loads(cache_path.read_bytes())


REAL_VIDEO_LOADERS = {
    "teyed": _load_teyed,
    "binocular, left half": partial(_decode_video, "binocular.avi", 0),
    "binocular, right half": partial(_decode_video, "binocular.avi", 1),
    "deepvog_demo": partial(_decode_video, "deepvog_demo.mp4"),
    "goggles_binocular, left half": partial(_decode_video, "goggles_binocular.mp4", 0),
    "goggles_binocular, right half": partial(_decode_video, "goggles_binocular.mp4", 1),
    "light_reflex": partial(_decode_video, "light_reflex.mp4"),
    "mouse_bright": partial(_decode_video, "mouse_bright.mp4"),
    "mouse_face": partial(_decode_video, "mouse_face.mp4"),
    "pupil_core": partial(_decode_video, "pupil_core.avi"),
    "pupil_core_eye0": partial(_decode_video, "pupil_core_eye0.avi"),
    "pupil_core_eye1": partial(_decode_video, "pupil_core_eye1.avi"),
    "vr_headset_1": partial(_decode_video, "vr_headset_1.mp4"),
    "vr_headset_2": partial(_decode_video, "vr_headset_2.mp4"),
}
_create_clip = partial(Clip, saccade_px=(10, 60), closures_s=((1.2, 0.25),), dilation=0.2)
_STYLE_720P = Style(width_px=1280, height_px=720, iris_radius_px=150, blur_px=1.5)
RENDERED_VIDEO_LOADERS = {
    "rendered, 120 Hz": partial(render_video, _create_clip(4, 120)),
    "rendered, 500 Hz": partial(render_video, _create_clip(2, 500)),
    "rendered, 720p": partial(
        render_video, _create_clip(2, 60, saccade_px=(30, 180), style=_STYLE_720P)
    ),
}
LIGHT_REFLEX_CLIPS = {
    "clean": LightReflexClip(Style()),
    "noisy": LightReflexClip(Style(noise_sigma=0.02, blur_px=1.2)),
    "small": LightReflexClip(Style(width_px=192, height_px=192, iris_radius_px=30)),
}
