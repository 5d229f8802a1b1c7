"""Gaze error, diameters in millimetres and the eye model's CPU time, against pye3d."""

import math
from collections import defaultdict
from csv import DictReader
from dataclasses import replace

import numpy as np

from benchmarks.data import get_data_directory
from benchmarks.eye_videos import REAL_VIDEO_LOADERS, render_video
from benchmarks.gaze_systems import PupilSequence, run_pupilserve, run_pye3d
from benchmarks.tables import format_number, format_table
from pupilserve import Pupil, Tracker
from pupilserve.evaluation.scores import compute_percentage
from pupilserve.gaze.tracker import compile_kernels
from pupilserve.synthetic.gaze_clip import (
    SCREEN_DISTANCE_PX,
    SCREEN_PX,
    GazeClip,
    compute_gaze_error_deg,
)
from pupilserve.vision.images import read_image

CLIPS = [
    GazeClip(
        subject_seed, viewing_duration_s=22, slip_start_s=23.5, closures_s=((16, 0.3), (31, 0.3))
    )
    for subject_seed in range(6)
]
SLIP_RECOVERY_S = 5  # excluded from the error after the slip
PYE3D_WARM_UP_S = 1.5  # its eye model starts uninitialised
PYE3D_TUNED_SETTINGS = {"long_term_forget_observations": 60, "long_term_forget_time": 2}
MIN_VALID_CONFIDENCE = 0.8  # for an ellipse recorded by Pupil Core to count as a valid size
MAX_MARKER_DELAY_S = 0.05
IRLS_ITERATION_COUNT = 20
RENDERED_HEADER = [
    *("System", "Gaze error (°)", "Gaze error after the slip (°)", "Diameter bias (%)"),
    *("Diameter SD (%)", "Frames with gaze (%)", "CPU time (µs)"),
]
PUPIL_CORE_HEADER = ["Camera", "System", "Leave-one-out error (°)", "CPU time (µs)"]
ITU_HEADER = ["Sequence", "Head", "Calibration error (px)", "Test error (px)", "Test targets"]
SIZE_HEADER = ["Size measure", "Variation with gaze (%)", "Frames with a size (%)"]


def normalise_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def fit_robust_linear(inputs, outputs):
    """The matrix for `inputs @ matrix = outputs`, by least absolute deviations with IRLS."""
    weights = np.ones((len(inputs), 1))
    for _ in range(IRLS_ITERATION_COUNT):
        matrix = np.linalg.lstsq(inputs * weights, outputs * weights)[0]
        residuals = np.linalg.norm(inputs @ matrix - outputs, axis=1, keepdims=True)
        weights = (residuals + 1e-3) ** -0.5
    return matrix


def add_linear_mapping(run, truths):
    """pye3d has no gaze mapping, so one is fitted on the frames that truly fixate a target.

    The fit is robust, so that the early frames, before pye3d's model converges, do not bias it.
    """
    is_calibration_frame = ~np.isnan(run.diameters_mm) & [
        truth.target is not None
        and math.dist(truth.target, truth.gaze) < 1
        and truth.at_s > PYE3D_WARM_UP_S
        for truth in truths
    ]
    screen_centre = np.array(SCREEN_PX) / 2
    true_directions = normalise_vectors(
        np.array([[*(truth.gaze - screen_centre), SCREEN_DISTANCE_PX] for truth in truths])
    )
    directions = run.axes @ fit_robust_linear(
        run.axes[is_calibration_frame], true_directions[is_calibration_frame]
    )
    gaze_points = directions[:, :2] / directions[:, 2:] * SCREEN_DISTANCE_PX + screen_centre
    return run._replace(gaze_points=gaze_points)


def score_run(run, clip):
    """The figures of `RENDERED_HEADER` for one subject."""
    truths = clip.simulate_ground_truth()
    if run.gaze_points is None:
        run = add_linear_mapping(run, truths)
    times_s = np.array([truth.at_s for truth in truths])
    is_open = np.array([truth.pose.lid_opening == 1 for truth in truths])
    is_before_slip = (
        is_open & (times_s >= clip.calibration_duration_s) & (times_s < clip.slip_start_s)
    )
    is_after_slip = is_open & (times_s >= clip.slip_start_s + SLIP_RECOVERY_S)
    true_points = [truth.gaze for truth in truths]
    errors_deg = np.array(list(map(compute_gaze_error_deg, run.gaze_points, true_points)))
    ratios = (run.diameters_mm / [truth.diameter_mm for truth in truths])[is_before_slip]
    ratios = ratios[np.isfinite(ratios)]
    return (
        np.nanmedian(errors_deg[is_before_slip]),
        np.nanmedian(errors_deg[is_after_slip]),
        100 * abs(ratios.mean() - 1) if len(ratios) else math.nan,
        100 * ratios.std() / ratios.mean() if len(ratios) else math.nan,
        compute_percentage(~np.isnan(errors_deg[is_before_slip | is_after_slip])),
        1e6 * run.cpu_s,
    )


def run_on_images(clip):
    images, times_s, targets = render_video(clip)
    sequence = PupilSequence.from_images(images, times_s)
    return {
        "pupilserve": run_pupilserve(sequence, targets)[1],
        "pupilserve, focal length 30% too long": run_pupilserve(sequence, targets, 368)[1],
        "pupilserve, no focal length": run_pupilserve(sequence, targets, None)[1],
        "Pupil Labs 2D with pye3d": run_pye3d(times_s, images=images),
        "Pupil Labs 2D with pye3d, tuned": run_pye3d(times_s, PYE3D_TUNED_SETTINGS, images=images),
        "pupilserve's ellipses with pye3d, tuned": run_pye3d(
            times_s, PYE3D_TUNED_SETTINGS, ellipses=sequence.to_ellipses()
        ),
    }


def run_on_true_ellipses(clip):
    times_s, targets, *_ = zip(*clip.simulate_ground_truth(), strict=True)
    sequence = PupilSequence(list(clip.project_pupils()), [True] * len(times_s), times_s)
    return {
        "pupilserve": run_pupilserve(sequence, targets)[1],
        "pye3d, tuned": run_pye3d(times_s, PYE3D_TUNED_SETTINGS, ellipses=sequence.to_ellipses()),
    }


def format_median_and_maximum(values, decimal_places):
    median, maximum = (
        format_number(value, decimal_places) for value in (np.median(values), np.max(values))
    )
    return f"{median} ({maximum})" if maximum else median


def create_rendered_table(clips, run_systems):
    """Each cell is the median over the people, and for an error also the maximum in brackets."""
    scores_by_system, rows = defaultdict(list), []
    for clip in clips:
        for system, run in run_systems(clip).items():
            scores_by_system[system].append(score_run(run, clip))
    for system, scores in scores_by_system.items():
        *errors, coverage_percent, cpu_us = np.transpose(scores)
        rows.append(
            [
                system,
                *map(format_median_and_maximum, errors, (2, 2, 1, 2)),
                format_number(np.median(coverage_percent)),
                format_number(np.median(cpu_us), 0),
            ]
        )
    return format_table(RENDERED_HEADER, rows)


def compute_leave_one_out_error_deg(axes, marker_indices, markers):
    """The mean error of a linear mapping from each target's median axis to its direction.

    `markers` has rows of (time, target number, x, y). `marker_indices` has each frame's row, or -1.
    """
    directions, median_axes = [], []
    for target in np.unique(markers[:, 1]):
        indices = marker_indices[(marker_indices >= 0) & (markers[marker_indices, 1] == target)]
        directions.append([*np.median(markers[indices, 2:], 0), 1])
        median_axes.append(np.nanmedian(axes[np.isin(marker_indices, indices)], 0))
    directions = normalise_vectors(np.array(directions))
    predictions = [
        axis @ np.linalg.lstsq(np.delete(median_axes, index, 0), np.delete(directions, index, 0))[0]
        for index, axis in enumerate(median_axes)
    ]
    cosines = (normalise_vectors(np.array(predictions)) * directions).sum(1)
    return np.degrees(np.arccos(cosines)).mean()


def format_calibration_failure(tracker):
    return f"No calibration: {tracker.calibration_problem.split(':')[0]}"


def iter_pupil_core_rows():
    directory = get_data_directory() / "gaze/pupil-core"
    markers = np.loadtxt(directory / "markers.csv", delimiter=",", skiprows=1)
    records = np.loadtxt(directory / "pupils.csv", delimiter=",", skiprows=1)
    tangents = np.hypot(*markers[:, 2:].T)[:, None]
    markers_deg = markers[:, 2:] * np.degrees(np.arctan(tangents)) / tangents
    for eye_index in (0, 1):
        camera, eye_records = f"Eye {eye_index}", records[records[:, 1] == eye_index]
        times_s, confidences = eye_records[:, 0], eye_records[:, 2]
        ellipses = np.column_stack([eye_records[:, 3:8], confidences])
        delays_s = abs(times_s[:, None] - markers[:, 0])
        marker_indices = np.where(delays_s.min(1) < MAX_MARKER_DELAY_S, delays_s.argmin(1), -1)
        targets = [tuple(markers_deg[index]) if index >= 0 else None for index in marker_indices]
        pupils = [
            Pupil(x, y, (semi_major * semi_minor) ** 0.5, semi_major, semi_minor, *other_fields)
            for x, y, semi_major, semi_minor, *other_fields in ellipses.tolist()
        ]
        is_size_valid = (confidences >= MIN_VALID_CONFIDENCE).tolist()
        sequence = PupilSequence(pupils, is_size_valid, times_s.tolist())
        tracker, run = run_pupilserve(sequence, targets, with_backfill=True)
        if not tracker.calibration:
            yield [camera, "pupilserve", format_calibration_failure(tracker), ""]
            continue
        baseline_run = run_pye3d(times_s, ellipses=ellipses)
        linear_error_deg, baseline_error_deg = (
            compute_leave_one_out_error_deg(axes, marker_indices, markers)
            for axes in (run.axes, baseline_run.axes)
        )
        for system, error_deg, cpu_s in (
            ("pupilserve", tracker.calibration.error, run.cpu_s),
            ("pupilserve, linear mapping", linear_error_deg, math.nan),
            ("pye3d, linear mapping", baseline_error_deg, baseline_run.cpu_s),
        ):
            yield [camera, system, format_number(error_deg, 2), format_number(cpu_s * 1e6, 0)]


def iter_itu_rows():
    """The set has one image per target, so each is repeated as four frames over one second."""
    directory, records_by_sequence = get_data_directory() / "eye/itu", defaultdict(list)
    for record in DictReader((directory / "labels.csv").read_text().splitlines()):
        records_by_sequence[record["subject"]].append(record)
    for name, records in records_by_sequence.items():
        tracker, errors_px = Tracker(mode="detect"), []
        records.sort(key=lambda record: record["calibration"] == "0")
        for start_s, record in enumerate(records):
            image = read_image(directory / record["file"])
            target = float(record["target_x"]), float(record["target_y"])
            calibration_target = target if record["calibration"] == "1" else None
            for frame_index in range(4):
                gaze = tracker.update(image, start_s + frame_index / 4, calibration_target).gaze
            if gaze and not calibration_target:
                errors_px.append(math.dist((gaze.x, gaze.y), target))
        head = "moving" if name.startswith("moving") else "still"
        if tracker.calibration:
            errors = (tracker.calibration.error, np.mean(errors_px))
            yield [name, head, *(format_number(error, 0) for error in errors), len(errors_px)]
        else:
            yield [name, head, format_calibration_failure(tracker), "", ""]


def compute_gaze_dependence_percent(sizes, centres, lag_frames):
    """The standard deviation of the size that a quadratic in the pupil's position explains.

    The quadratic is fitted to differences over `lag_frames`, about 0.1 s, in which the true size
    changes little.
    """
    x, y = ((centres - centres.mean(0)) / centres.std()).T
    features, log_sizes = np.column_stack([x, y, x * x, x * y, y * y]), np.log(sizes)
    samples = np.column_stack([features, log_sizes])
    differences = samples[lag_frames:] - samples[:-lag_frames]
    differences = differences[np.isfinite(differences).all(1)]
    coefficients = fit_robust_linear(differences[:, :-1], differences[:, -1:])
    return 100 * (features @ coefficients)[np.isfinite(log_sizes)].std()


def iter_size_rows():
    images, times_s, _ = REAL_VIDEO_LOADERS["pupil_core"]()
    sequence = PupilSequence.from_images(images, times_s)
    ellipses, is_size_valid = np.array(sequence.to_ellipses()), np.array(sequence.is_size_valid)
    _, run = run_pupilserve(sequence, [None] * len(images))
    sizes_by_measure = {
        "pupilserve: `diameter_mm`": run.diameters_mm,
        "pupilserve: major axis": ellipses[:, 2],
        "pupilserve: radius": np.sqrt(ellipses[:, 2] * ellipses[:, 3]),
        "Pupil Labs 2D with pye3d": run_pye3d(times_s, images=images).diameters_mm,
    }
    has_every_size = is_size_valid & (np.array(list(sizes_by_measure.values())) > 0).all(0)
    for measure, sizes in sizes_by_measure.items():
        common_sizes = np.where(has_every_size, sizes, np.nan)
        dependence = compute_gaze_dependence_percent(common_sizes, ellipses[:, :2], lag_frames=6)
        coverage = compute_percentage(sizes[is_size_valid] > 0)
        yield [measure, format_number(dependence, 2), format_number(coverage)]


def run_benchmark():
    compile_kernels()
    irregular_clips = [replace(clip, is_irregular=True) for clip in CLIPS]
    return {
        "gaze-rendered": create_rendered_table(CLIPS, run_on_images),
        "gaze-irregular": create_rendered_table(irregular_clips, run_on_true_ellipses),
        "gaze-pupil-core": format_table(PUPIL_CORE_HEADER, iter_pupil_core_rows()),
        "gaze-itu": format_table(ITU_HEADER, iter_itu_rows()),
        "gaze-video": format_table(SIZE_HEADER, iter_size_rows()),
    }
