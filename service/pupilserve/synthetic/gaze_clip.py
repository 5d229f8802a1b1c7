"""A rendered headset recording: a calibration, free viewing, and optional headset slip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pupilserve.inference.metadata import Array
from pupilserve.results import Pupil
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.movement import interpolate_minimum_jerk, simulate_blinks
from pupilserve.synthetic.optics import (
    EYEBALL_RADIUS_IRIS_RADII,
    IRIS_RADIUS_MM,
    RayTracedProjection,
)
from pupilserve.synthetic.style import Headset, Pose, Style
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image

FOCAL_PX = 283.0
SCREEN_PX = (1920, 1080)
SCREEN_DISTANCE_PX = 2460.0  # the outer targets are at 18 degrees of horizontal eccentricity
NINE_TARGETS = tuple((x, y) for y in (540.0, 60.0, 1020.0) for x in (960.0, 160.0, 1760.0))
_MAX_GAZE_OFFSET_PX = (800.0, 480.0)
_MISSED_TARGET_OFFSET_PX = (-350, 250)
_SACCADE_DURATION_S = 0.06


class FrameGroundTruth(NamedTuple):
    """`target` and `gaze` are in screen pixels."""

    at_s: float
    target: Point | None
    gaze: Point
    diameter_mm: float
    pose: Pose


@dataclass(frozen=True)
class GazeClip:
    """`subject_seed` determines the eye and camera angle, and `seed` varies the scanpath."""

    subject_seed: int = 0
    is_irregular: bool = False  # an elliptical pupil, and no single centre of rotation
    rate_hz: float = 30.0
    side_px: int = 192
    targets: tuple[Point, ...] = NINE_TARGETS
    target_duration_s: float = 1.5
    saccade_latency_s: float = 0.25
    missed_target_indices: tuple[int, ...] = ()  # the targets that the eye does not fixate
    viewing_duration_s: float = 6.0  # free viewing, after the last target
    slip_start_s: float = math.inf
    slip_mm: tuple[float, float, float] = (0.8, -1.7, 0.7)  # a magnitude of 2 mm
    slip_duration_s: float = 0.2
    closures_s: tuple[tuple[float, float], ...] = ()  # (start, duration) pairs
    diameter_mm: float = 3.8
    dilation: float = 0.15  # the amplitude of the diameter's oscillation, as a fraction
    seed: int = 0

    @property
    def focal_px(self) -> float:
        return FOCAL_PX * self.side_px / 192

    @property
    def calibration_duration_s(self) -> float:
        return len(self.targets) * self.target_duration_s

    @cached_property
    def headset(self) -> Headset:
        rng = np.random.default_rng([self.subject_seed, 2])
        headset = Headset.sample_headset(rng, self.focal_px)
        if not self.is_irregular:
            return headset
        ellipticity = (rng.normal(0, 0.012), rng.normal(0, 0.012))
        return replace(
            headset, pupil_ellipticity=ellipticity, vertical_pivot_offset_mm=rng.uniform(0, 2)
        )

    @cached_property
    def style(self) -> Style:
        uniform = np.random.default_rng([self.subject_seed, 3]).uniform
        return Style(
            width_px=self.side_px,
            height_px=self.side_px,
            slant_x=uniform(-0.3, 0.3),
            slant_y=uniform(-0.45, -0.25),  # the camera is below the eye
            iris_intensity=uniform(0.3, 0.45),
            noise_sigma=0.01,
            headset=self.headset,
        )

    def get_target_rows(self) -> list[dict[str, float]]:
        """The rows of a calibration targets file."""
        boundaries_s = [
            round(index * self.target_duration_s, 6) for index in range(len(self.targets) + 1)
        ]
        return [
            {"start_s": boundaries_s[index], "end_s": boundaries_s[index + 1], "x": x, "y": y}
            for index, (x, y) in enumerate(self.targets)
        ]

    def render_frames(self) -> Iterator[tuple[Image, float, Point | None]]:
        """Yields (image, timestamp_s, target), the input of `Tracker.track`."""
        eye = Eye(self.style, self.subject_seed)
        for truth in self.simulate_ground_truth():
            yield eye.render_frame(truth.pose)[0], truth.at_s, truth.target

    def project_pupils(self) -> Iterator[Pupil]:
        """Yields each frame's exact ellipse without rendering, even if the lids occlude it."""
        for truth in self.simulate_ground_truth():
            x, y, major, axis_ratio, angle_rad = self.create_projection(truth).outline
            minor, angle_deg = major * axis_ratio, math.degrees(angle_rad) % 180
            yield Pupil(x, y, math.sqrt(major * minor), major, minor, angle_deg, 1.0)

    def create_projection(self, truth: FrameGroundTruth) -> RayTracedProjection:
        """One frame's projection, which has the exact `optical_axis` and `centre_mm`."""
        return RayTracedProjection(self.style, self.headset, truth.pose)

    def simulate_ground_truth(self) -> list[FrameGroundTruth]:
        frame_count = round((self.calibration_duration_s + self.viewing_duration_s) * self.rate_hz)
        times_s = np.arange(frame_count) / self.rate_hz
        scanpath_px = self._simulate_scanpath_px(times_s)
        diameters_mm = self.diameter_mm * (1 + self.dilation * np.sin(times_s * 0.9))
        slip_start_s = min(self.slip_start_s, 1e9)
        slip_fractions = interpolate_minimum_jerk((times_s - slip_start_s) / self.slip_duration_s)
        lid_openings = simulate_blinks(times_s, self.closures_s)
        rows = np.column_stack([times_s, scanpath_px, diameters_mm, lid_openings, slip_fractions])
        ground_truth = []
        for timestamp_s, x, y, diameter_mm, lid_opening, slip_fraction in rows.tolist():
            target_index = int(timestamp_s / self.target_duration_s + 1e-9)
            target = self.targets[target_index] if target_index < len(self.targets) else None
            slip_mm = tuple(slip_fraction * component for component in self.slip_mm)
            pose = replace(self.create_pose((x, y), diameter_mm, slip_mm), lid_opening=lid_opening)
            ground_truth.append(FrameGroundTruth(timestamp_s, target, (x, y), diameter_mm, pose))
        return ground_truth

    @staticmethod
    def create_pose(
        gaze: Point, diameter_mm: float, slip_mm: tuple[float, ...] = (0, 0, 0)
    ) -> Pose:
        """The pose of an open eye that fixates the screen point `gaze`."""
        gaze_x, gaze_y, _ = (EYEBALL_RADIUS_IRIS_RADII * _compute_gaze_direction(gaze)).tolist()
        return Pose(gaze_x, gaze_y, diameter_mm / 2 / IRIS_RADIUS_MM, 1.0, *slip_mm)

    def _simulate_scanpath_px(self, times_s: Array) -> Array:
        """One fixation for each target, then random fixations, all joined by saccades."""
        rng = np.random.default_rng([self.subject_seed, self.seed])
        centre = np.array(SCREEN_PX) / 2
        saccades = []  # (start_s, end point)
        for index, target in enumerate(self.targets):
            offset_px = _MISSED_TARGET_OFFSET_PX if index in self.missed_target_indices else (0, 0)
            saccades.append(
                (index * self.target_duration_s + self.saccade_latency_s, np.add(target, offset_px))
            )
        start_s = self.calibration_duration_s + self.saccade_latency_s
        while start_s < times_s[-1]:
            saccades.append((start_s, centre + rng.uniform(-1, 1, 2) * _MAX_GAZE_OFFSET_PX))
            start_s += rng.uniform(0.25, 0.6)
        scanpath, position = np.tile(centre, (len(times_s), 1)), centre
        for start_s, end_point in saccades:
            profile = interpolate_minimum_jerk((times_s - start_s) / _SACCADE_DURATION_S)
            scanpath += profile[:, None] * (end_point - position)
            position = end_point
        return scanpath


DEMO_CLIP = GazeClip(
    target_duration_s=0.8,
    saccade_latency_s=0.2,
    viewing_duration_s=9,
    slip_start_s=10,
    closures_s=((1.5, 0.3), (8.4, 0.25)),
)


def compute_gaze_error_deg(first: Point, second: Point) -> float:
    """The visual angle between two screen points."""
    chord = math.dist(_compute_gaze_direction(first), _compute_gaze_direction(second))
    return math.degrees(2 * math.asin(chord / 2))


def _compute_gaze_direction(point: Point) -> Array:
    ray = np.array([point[0] - SCREEN_PX[0] / 2, point[1] - SCREEN_PX[1] / 2, SCREEN_DISTANCE_PX])
    direction: Array = ray / np.linalg.norm(ray)
    return direction
