"""Pupils in face images and blinks in face videos, against MediaPipe: accuracy and CPU time."""

from operator import attrgetter

import cv2
import numpy as np

from benchmarks.blink_rules import BLINK_RULES, evaluate_rule, tune_rule
from benchmarks.data import get_timestamps, load_labels, read_images
from benchmarks.intervals import compute_wilson_interval, format_percentage_with_interval
from benchmarks.runner import System, run_systems
from benchmarks.tables import format_number, format_table
from pupilserve.evaluation.blinks import count_blinks, get_closure_spans, sum_blink_counts
from pupilserve.evaluation.run import group_by_recording
from pupilserve.evaluation.scores import compute_face_errors, compute_percentage

IMAGE_SYSTEMS = {
    "pupilserve": System("benchmarks.face_systems:create_pupilserve_locator"),
    "MediaPipe": System("benchmarks.face_systems:create_mediapipe_locator", "face-peers"),
}
MEDIAPIPE_TRACKER = System("benchmarks.face_systems:create_mediapipe_tracker", "face-peers")
VIDEO_SYSTEMS = {
    "pupilserve": System("benchmarks.face_systems:create_pupilserve_tracker"),
    "MediaPipe": MEDIAPIPE_TRACKER,
    "MediaPipe without irises": MEDIAPIPE_TRACKER._replace(settings={"with_irises": False}),
}
TIMED_ROUND_COUNT = 3
MASK_INTENSITIES = {"dark": 15, "light": 225}
# From the bridge of the nose to below the chin, in eye distances from the eyes' midpoint.
MASK_POLYGON = [(0, 0.3), (1.05, 0.5), (0.95, 1.45), (0, 2), (-0.95, 1.45), (-1.05, 0.5)]
IMAGE_HEADER = [
    *("Data set", "Images", "System", "Error ≤ 0.025 (%, 95% CI)", "Error ≤ 0.05 (%, 95% CI)"),
    *("Error ≤ 0.1 (%)", "No face detected (%)"),
]
BLINK_HEADER = ["System", "True positives", "False negatives", "False positives", "F1 (95% CI)"]
SPEED_HEADER = ["Task", "Baseline", "pupilserve (µs)", "Baseline (µs)", "Speed-up"]


def draw_mask(label, intensity):
    dx, dy = np.subtract(label.right, label.left)
    polygon = MASK_POLYGON @ np.array([(dx, dy), (-dy, dx)]) + np.mean(label.eyes, 0)
    image = label.load_image().copy()
    return cv2.fillPoly(image, [polygon.astype(np.int32)], (intensity,) * 3, cv2.LINE_AA)


def iter_image_rows(title, labels, runs, is_selected=lambda label: True):
    selection = np.array([is_selected(label) for label in labels])
    subjects = np.array([label.subject or label.name for label in labels])[selection]
    for system, run in runs.items():
        errors = compute_face_errors(labels, run.results)[selection]
        yield [
            *(title, len(errors), system),
            format_percentage_with_interval(errors <= 0.025, subjects),
            format_percentage_with_interval(errors <= 0.05, subjects),
            format_number(compute_percentage(errors <= 0.1)),
            format_number(compute_percentage(np.isinf(errors))),
        ]


def measure_images():
    """The accuracy rows, and each system's CPU time per image."""
    bioid, muct, portraits = (
        load_labels(f"face/{dataset}") for dataset in ("bioid", "muct", "portraits")
    )
    timed_runs = run_systems(IMAGE_SYSTEMS, read_images(bioid), round_count=TIMED_ROUND_COUNT)
    rows = [*iter_image_rows("BioID", bioid, timed_runs)]
    for shade, intensity in MASK_INTENSITIES.items():
        runs = run_systems(IMAGE_SYSTEMS, [draw_mask(label, intensity) for label in bioid])
        rows += iter_image_rows(f"BioID, {shade} masks", bioid, runs)
    runs = run_systems(IMAGE_SYSTEMS, read_images(muct))
    rows += iter_image_rows("MUCT, glasses", muct, runs, lambda label: label.has_glasses)
    rows += iter_image_rows("MUCT, no glasses", muct, runs, lambda label: not label.has_glasses)
    runs = run_systems(IMAGE_SYSTEMS, read_images(portraits))
    rows += iter_image_rows("Portraits", portraits, runs)
    return rows, {system: run.cpu_s for system, run in timed_runs.items()}


def track_videos(splits, systems, round_count=1):
    """A pair for each ZJU video of `splits`: its labels, and the runs of `systems` on it."""
    all_labels = [label for split in splits for label in load_labels("blinks/zju", split)]
    return [
        (labels, run_systems(systems, read_images(labels), get_timestamps(labels), round_count))
        for labels in group_by_recording(all_labels, attrgetter("video"))
    ]


def select_results(videos, system):
    return [(labels, runs[system].results) for labels, runs in videos]


def create_blink_row(system, counts):
    # F1 is 2J / (1 + J), where the Jaccard index J is the true positives' fraction of all events.
    true_positive_count, _, _ = counts
    jaccard_interval = compute_wilson_interval(true_positive_count, sum(counts))
    low, high = (2 * jaccard / (1 + jaccard) for jaccard in jaccard_interval)
    return [system, *counts, f"{counts.f1:.3f} ({low:.2f} to {high:.2f})"]


def measure_blinks():
    """The accuracy rows, and each system's CPU time per frame."""
    tuning_videos = track_videos(("train", "val"), {"MediaPipe": MEDIAPIPE_TRACKER})
    test_videos = track_videos(("test",), VIDEO_SYSTEMS, TIMED_ROUND_COUNT)
    pupilserve_counts = sum_blink_counts(
        count_blinks(labels, get_closure_spans(results))
        for labels, results in select_results(test_videos, "pupilserve")
    )
    rows = [create_blink_row("pupilserve", pupilserve_counts)]
    for title, rule in BLINK_RULES.items():
        combine_eyes, threshold = tune_rule(rule, select_results(tuning_videos, "MediaPipe"))
        (counts,) = evaluate_rule(
            rule, select_results(test_videos, "MediaPipe"), combine_eyes, [threshold]
        )
        rows.append(create_blink_row(f"MediaPipe, {title}: below {threshold:.3g}", counts))
    frame_counts = [len(labels) for labels, _ in test_videos]
    return rows, {
        system: np.average([runs[system].cpu_s for _, runs in test_videos], weights=frame_counts)
        for system in VIDEO_SYSTEMS
    }


def iter_speed_rows(task, cpu_s_by_system):
    pupilserve_s = cpu_s_by_system["pupilserve"]
    for system, cpu_s in cpu_s_by_system.items():
        if system != "pupilserve":
            times = (format_number(time_s * 1e6, 0) for time_s in (pupilserve_s, cpu_s))
            yield [task, system, *times, format_number(cpu_s / pupilserve_s)]


def run_benchmark():
    image_rows, image_cpu_s = measure_images()
    blink_rows, frame_cpu_s = measure_blinks()
    speed_rows = [
        *iter_speed_rows("Single image", image_cpu_s),
        *iter_speed_rows("Video frame, with blinks", frame_cpu_s),
    ]
    return {
        "face-photos": format_table(IMAGE_HEADER, image_rows),
        "face-blinks": format_table(BLINK_HEADER, blink_rows),
        "face-speed": format_table(SPEED_HEADER, speed_rows),
    }
