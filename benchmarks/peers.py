"""Accuracy and CPU time on labelled near-eye images, against the default and tuned baselines."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks import ROOT
from benchmarks.data import load_labels, read_images
from benchmarks.eye_videos import render_video
from benchmarks.intervals import format_percentage_with_interval
from benchmarks.runner import System, run_systems
from benchmarks.tables import format_number, format_table
from benchmarks.tuning import BASELINES, TUNED_SETS, VIDEO_SET, load_tuned_baseline
from pupilserve import Result
from pupilserve.evaluation.scores import compute_centre_errors_px, compute_percentage, score_eyes
from pupilserve.synthetic.clips import Clip
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose, Style

UNTUNED_SETS = ("itu", "mice")  # the baselines use their settings for any camera on these
PUPILSERVE = "pupilserve"
TUNED_SUFFIX = ", tuned"
DETECTOR = System("benchmarks.eye_systems:create_pupilserve_detector")
TRACKERS = {
    "pupilserve, tracking": System("benchmarks.eye_systems:create_pupilserve_tracker"),
    "PuReST": BASELINES["PuReST"],
}
# The confidence thresholds that the baselines' authors recommend.
MIN_CONFIDENCES = {"PuReST": 0.66, "PuRe": 0.66, "Pupil Labs 2D": 0.6}
MIN_SUBJECT_COUNT = 10
BLOCK_COUNT = 30
PLOT_PATH = ROOT / "docs/detection-rates.png"
ACCURACY_HEADER = [
    *("Data set", "System", "Within 5 px (%, 95% CI)", "Within 2 px (%)", "Centre error (px)"),
    *("Diameter error (%)", "Major axis error (%)", "Errors with low confidence (%)"),
]
SPEED_HEADER = [
    *("Data set", "pupilserve (ms)", "PuRe (ms)", "Speed-up over PuRe"),
    *("Fastest baseline", "Fastest baseline (ms)", "Speed-up over the fastest baseline"),
]


class ClosedEyeClip(NamedTuple):
    """Rendered closed eyes with long, dense, dark lashes."""

    image_count: int = 200

    def render_frames(self):
        for seed in range(self.image_count):
            uniform = np.random.default_rng(seed).uniform
            style = Style(
                iris_radius_px=uniform(35, 75),
                lash_count=int(uniform(100, 200)),
                lash_length=uniform(0.6, 1),
                lash_width=uniform(0.02, 0.04),
                lash_opacity=0.95,
                lash_band_opacity=uniform(0.3, 0.85),
                mascara=uniform(0, 1),
            )
            image, truth = Eye(style, seed).render_frame(Pose(lid_opening=0))
            yield image, seed, truth


def iter_systems(dataset):
    systems = (TRACKERS if dataset == VIDEO_SET else {}) | {PUPILSERVE: DETECTOR}
    systems |= {name: system for name, system in BASELINES.items() if name not in TRACKERS}
    for name, system in systems.items():
        yield name, system
        if name in BASELINES:
            yield name + TUNED_SUFFIX, load_tuned_baseline(name, dataset)


def detect_pupils(dataset, images):
    """Two dictionaries by system name: its pupils, and its CPU time per image."""
    systems = dict(iter_systems(dataset))
    # A baseline whose tuned settings are its defaults runs only once.
    unique_runs = run_systems({repr(system): system for system in systems.values()}, images)
    runs = {name: unique_runs[repr(system)] for name, system in systems.items()}
    pupils_by_system = {
        name: [result.pupil if isinstance(result, Result) else result for result in run.results]
        for name, run in runs.items()
    }
    return pupils_by_system, {name: run.cpu_s for name, run in runs.items()}


def get_bootstrap_groups(labels):
    """Each visible pupil's subject or, with too few subjects, its block of consecutive labels."""
    subjects = [label.subject for label in labels if label.visible]
    if len(set(subjects)) >= MIN_SUBJECT_COUNT:
        return subjects
    return np.arange(len(subjects)) * BLOCK_COUNT // len(subjects)


def create_accuracy_row(dataset, system, labels, pupils):
    scores = score_eyes(labels, pupils)
    is_within_5_px = compute_centre_errors_px(labels, pupils) <= 5
    low_confidence_cell = format_number(scores["errors_in_least_confident_tenth_percent"], 0)
    return [
        dataset,
        system,
        format_percentage_with_interval(is_within_5_px, get_bootstrap_groups(labels)),
        format_number(scores["dr2_percent"]),
        format_number(scores["median_centre_error_px"], 2),
        format_number(scores["median_diameter_error_percent"], 2),
        format_number(scores["median_major_axis_error_percent"], 2),
        "" if system.startswith("ElSe") else low_confidence_cell,  # ElSe reports no confidence
    ]


def create_speed_row(dataset, cpu_s_by_system):
    def format_time(system):
        return format_number(cpu_s_by_system[system] * 1e3, 2)

    def format_speedup(baseline):
        return format_number(cpu_s_by_system[baseline] / cpu_s_by_system[PUPILSERVE])

    detectors = [name for name in cpu_s_by_system if not name.startswith((PUPILSERVE, *TRACKERS))]
    fastest = min(detectors, key=cpu_s_by_system.get)
    return [
        *(dataset, format_time(PUPILSERVE), format_time("PuRe"), format_speedup("PuRe")),
        *(fastest, format_time(fastest), format_speedup(fastest)),
    ]


def create_false_positive_column(pupils_by_system, is_closed):
    """By system, the percentage of closed eyes in which it reports a pupil with confidence."""
    column = {"Number of closed eyes": sum(is_closed)}
    for system, pupils in pupils_by_system.items():
        min_confidence = MIN_CONFIDENCES.get(system.removesuffix(TUNED_SUFFIX), 0)
        is_reported = [bool(pupil) and pupil.confidence >= min_confidence for pupil in pupils]
        column[system] = format_number(compute_percentage(np.array(is_reported)[is_closed]))
    return column


def create_closed_eye_table(columns):
    """Adds two sets of only closed eyes to `columns`, which has those of the test sets."""
    labels = [label for label in load_labels("eye/meye-human", "val") if not label.visible]
    images_by_dataset = {
        "meye-human": read_images(labels),
        "rendered, heavy lashes": render_video(ClosedEyeClip()).images,
    }
    for dataset, images in images_by_dataset.items():
        pupils_by_system, _ = detect_pupils(dataset, images)
        columns[dataset] = create_false_positive_column(pupils_by_system, [True] * len(images))
    rows = [
        [system, *(column.get(system, "") for column in columns.values())]
        for system in columns[VIDEO_SET]
    ]
    return format_table(["False positive rate (%)", *columns], rows)


def plot_detection_rates(axes, dataset, labels, pupils_by_system):
    thresholds_px = np.linspace(0, 10, 101)
    for colour_index, system in enumerate([PUPILSERVE, *BASELINES]):
        for name, line_style in ((system, "-"), (system + TUNED_SUFFIX, "--")):
            if name in pupils_by_system:
                errors_px = compute_centre_errors_px(labels, pupils_by_system[name])
                rates = [compute_percentage(errors_px <= threshold) for threshold in thresholds_px]
                axes.plot(thresholds_px, rates, line_style, color=f"C{colour_index}", label=name)
    axes.set(title=dataset, xlim=(0, 10), ylim=(0, 101))
    axes.set(xlabel="maximum centre error (px)", ylabel="detection rate (%)")
    axes.grid(alpha=0.3)
    if dataset == VIDEO_SET:
        axes.legend(fontsize=8, loc="lower right")


def compute_jitter_px(pupils):
    """The RMS displacement of the centre between consecutive detections."""
    displacements = np.diff([(pupil.x, pupil.y) for pupil in pupils if pupil], axis=0)
    return np.sqrt((displacements**2).sum(1).mean())


def create_jitter_table():
    systems = {PUPILSERVE: DETECTOR} | {name: BASELINES[name] for name in ("PuRe", "Pupil Labs 2D")}
    rows = []
    for noise in (0.01, 0.02, 0.04):
        runs = run_systems(systems, render_video(Clip(2, style=Style(noise_sigma=noise))).images)
        cells = (format_number(compute_jitter_px(run.results), 3) for run in runs.values())
        rows.append([format_number(noise * 255), *cells])
    return format_table(["Noise (grey levels)", *(f"{name} (px)" for name in systems)], rows)


def run_benchmark():
    figure = Figure((12, 6.5), layout="constrained")
    tuned_rows, untuned_rows, speed_rows, closed_eye_columns = [], [], [], {}
    datasets = TUNED_SETS + UNTUNED_SETS
    for dataset, axes in zip(datasets, figure.subplots(2, 3).flat, strict=True):
        labels = load_labels(f"eye/{dataset}")
        pupils_by_system, cpu_s_by_system = detect_pupils(dataset, read_images(labels))
        accuracy_rows = untuned_rows if dataset in UNTUNED_SETS else tuned_rows
        accuracy_rows += [
            create_accuracy_row(dataset, system, labels, pupils)
            for system, pupils in pupils_by_system.items()
        ]
        speed_rows.append(create_speed_row(dataset, cpu_s_by_system))
        if any(is_closed := [not label.visible for label in labels]):
            closed_eye_columns[dataset] = create_false_positive_column(pupils_by_system, is_closed)
        plot_detection_rates(axes, dataset, labels, pupils_by_system)
    figure.savefig(PLOT_PATH, dpi=80)
    return {
        "eyes": format_table(ACCURACY_HEADER, tuned_rows),
        "untuned-eyes": format_table(ACCURACY_HEADER, untuned_rows),
        "closed-eyes": create_closed_eye_table(closed_eye_columns),
        "image-speed": format_table(SPEED_HEADER, speed_rows),
        "jitter": create_jitter_table(),
    }
