"""Ellipses of synthetic eyes, which are ray-traced but not rendered."""

import math
from dataclasses import astuple, replace
from functools import cache
from itertools import product

import numpy as np

from pupilserve import Pupil
from pupilserve.gaze.ellipse_vector import to_ellipse_vector
from pupilserve.gaze.observations import MAX_OBSERVATIONS, ObservationBuffer
from pupilserve.gaze.optics import CameraModel
from pupilserve.gaze.tracker import GazeTracker
from pupilserve.synthetic.gaze_clip import FrameGroundTruth, GazeClip, compute_gaze_error_deg

FRAME_SIZE = (192, 192)
CAMERA = CameraModel(283.0)
CLIP = GazeClip(subject_seed=1, rate_hz=20, viewing_duration_s=6)
GAZE_GRID = tuple(product((160, 693, 1227, 1760), (60, 380, 700, 1020)))
NO_SLIP = (0, 0, 0)

# An eye with the dimensions that the model assumes. The renderer shares no optics code with it.
AVERAGE_EYE_CLIP = replace(CLIP, targets=())
vars(AVERAGE_EYE_CLIP)["headset"] = replace(
    CLIP.headset,
    rotation_centre_depth_mm=13.2,
    pupil_depth_mm=2.8,
    cornea_radius_mm=7.8,
    pupil_offset_mm=(0, 0),
)
SLIP_CLIP = replace(
    CLIP,
    targets=(),
    viewing_duration_s=10,
    slip_start_s=6,
    slip_duration_s=0.01,
    slip_mm=(1, -1.7, 0),
)


def project_pupils(clip, truths, noise_px=0.02):
    """Pairs each frame's ground truth with the pupil that an accurate detector would report."""
    rng, frames = np.random.default_rng(0), []
    for truth in truths:
        x, y, major, axis_ratio, angle_rad = clip.create_projection(truth).outline
        x, y, major, minor = rng.normal((x, y, major, major * axis_ratio), noise_px).tolist()
        frames.append((truth, Pupil(x, y, major, major, minor, math.degrees(angle_rad), 1)))
    return frames


@cache
def get_clip_frames(clip):
    return project_pupils(clip, clip.simulate_ground_truth())


def create_gaze_frames(gazes, targets=None, start_s=0, slip_mm=NO_SLIP, clip=CLIP):
    """Frames at 20 Hz of a 4 mm pupil."""
    pairs = zip(gazes, targets or [None] * len(gazes), strict=True)
    truths = [
        FrameGroundTruth(start_s + index / 20, target, gaze, 4, clip.create_pose(gaze, 4, slip_mm))
        for index, (gaze, target) in enumerate(pairs)
    ]
    return project_pupils(clip, truths)


def create_ellipses(gazes, slip_mm=NO_SLIP):
    frames = create_gaze_frames(gazes, slip_mm=slip_mm, clip=AVERAGE_EYE_CLIP)
    return [to_ellipse_vector(pupil, FRAME_SIZE) for _, pupil in frames]


def get_true_centre(slip_mm=NO_SLIP):
    ((truth, _),) = create_gaze_frames([(960, 540)], slip_mm=slip_mm, clip=AVERAGE_EYE_CLIP)
    return tuple(map(float, AVERAGE_EYE_CLIP.create_projection(truth).centre_mm))


def fill_buffer(ellipses, buffer=None, capacity=MAX_OBSERVATIONS):
    buffer = buffer or ObservationBuffer()
    for ellipse in ellipses:
        buffer.mean_ellipse = ellipse
        buffer.append_observation(capacity)
    return buffer


def track_frames(tracker, frames):
    """Pairs each frame's ground truth with its estimate."""
    return [
        (truth, tracker.add_frame(pupil, True, truth.at_s, FRAME_SIZE, truth.target))
        for truth, pupil in frames
    ]


def track_clip(clip, focal_px=283, calibration=None):
    tracker = GazeTracker.from_options(focal_px, calibration)
    return tracker, track_frames(tracker, get_clip_frames(clip))


def compute_errors_deg(estimates, from_s=0):
    """The error is infinite for a frame with no gaze."""
    return [
        compute_gaze_error_deg(astuple(estimate.gaze), truth.gaze) if estimate.gaze else math.inf
        for truth, estimate in estimates
        if truth.at_s >= from_s
    ]


def compute_diameter_ratios(estimates):
    return np.array(
        [
            estimate.diameter_mm / truth.diameter_mm
            for truth, estimate in estimates
            if estimate.diameter_mm
        ]
    )
