"""Rendered near-eye recordings with exact ground truth for every frame."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pupilserve.inference.metadata import Array
from pupilserve.synthetic.eye import Eye, PupilGroundTruth
from pupilserve.synthetic.movement import simulate_blinks, simulate_saccades
from pupilserve.synthetic.style import Pose, Style
from pupilserve.vision.images import Image

_MAX_OFFSET_IRIS_RADII = (1.15, 0.45)


@dataclass(frozen=True)
class Clip:
    """The parameters of a recording. Each movement is off by default, and they are additive."""

    duration_s: float = 2.0
    rate_hz: float = 60.0
    saccade_px: tuple[float, float] | None = None  # the minimum and maximum amplitude
    pursuit_px_s: float = 0.0
    closures_s: tuple[tuple[float, float], ...] = ()  # (start, duration) pairs
    dilation: float = 0.0  # the amplitude of the pupil's oscillation, as a fraction of its radius
    pupil_radius: float = Pose.pupil_radius
    style: Style = field(default_factory=Style)
    seed: int = 0

    def render_frames(self) -> Iterator[tuple[Image, float, PupilGroundTruth]]:
        """Yields (image, timestamp_s, ground truth)."""
        times_s = np.arange(round(self.duration_s * self.rate_hz)) / self.rate_hz
        gaze_offsets = self._simulate_trajectory_px(times_s) / self.style.iris_radius_px
        pupil_radii = self.pupil_radius * (1 + self.dilation * np.sin(times_s * 1.6))
        lid_openings = simulate_blinks(times_s, self.closures_s)
        eye = Eye(self.style, self.seed)
        rows = np.column_stack([times_s, gaze_offsets, pupil_radii, lid_openings])
        for timestamp_s, *pose in rows.tolist():
            image, truth = eye.render_frame(Pose(*pose))
            yield image, timestamp_s, truth

    def _simulate_trajectory_px(self, times_s: Array) -> Array:
        """Smooth pursuit along a Lissajous curve, plus saccades."""
        max_x, max_y = (offset * self.style.iris_radius_px for offset in _MAX_OFFSET_IRIS_RADII)
        phase = times_s * self.pursuit_px_s / (0.7 * max_x)
        trajectory = 0.7 * np.column_stack([max_x * np.sin(phase), max_y * np.sin(phase * 0.8)])
        if self.saccade_px:
            rng = np.random.default_rng(self.seed)
            trajectory += simulate_saccades(rng, times_s, (max_x, max_y), self.saccade_px)
        return trajectory
