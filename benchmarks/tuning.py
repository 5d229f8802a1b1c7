"""Tunes each baseline on pupilserve's development sets, and saves the settings for peers.py."""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.data import load_labels, read_images
from benchmarks.runner import System, run_systems
from benchmarks.tables import format_table
from pupilserve.evaluation.scores import compute_centre_errors_px

TUNED_SETTINGS_PATH = Path(__file__).with_name("tuned.json")
TUNED_SETS = ("teyed", "itmo", "korde", "mrl")
VALIDATION_SETS = ("meye-human", "meye-mouse")
VIDEO_SET = "teyed"  # the only one whose images are consecutive frames
ANY_CAMERA = "any camera"
SINGLE_SET_IMAGE_COUNT = 300
ANY_CAMERA_IMAGES_PER_SET = 80
PASS_COUNT = 2
BASELINES = {
    "PuReST": System("benchmarks.eye_systems:create_purest", "eye-peers"),
    "PuRe": System("benchmarks.eye_systems:create_pure", "eye-peers"),
    "ElSe": System("benchmarks.eye_systems:create_else", "eye-peers"),
    "Pupil Labs 2D": System("benchmarks.eye_systems:create_pupil_labs", "eye-peers"),
}
# The values to try besides each default. PuRe's canthi distance only rescales its two diameters.
_PURE_SEARCH_SPACE = {
    "min_pupil_diameter_mm": (0.5, 1, 3),
    "max_pupil_diameter_mm": (4, 12, 20),
    "outline_bias": (1, 12),
}
SEARCH_SPACES = {
    "PuReST": _PURE_SEARCH_SPACE,
    "PuRe": _PURE_SEARCH_SPACE,
    "ElSe": {"min_area_ratio": (0.001, 0.01), "max_area_ratio": (0.05, 0.4)},
    "Pupil Labs 2D": {
        "intensity_range": (5, 12, 35, 50, 75),
        "canny_treshold": (30, 80, 320),
        "pupil_size_min": (5, 20),
        "pupil_size_max": (30, 60, 200),
        "blur_size": (3, 9, 15),
        "coarse_detection": (False,),
    },
}


def load_tuned_baseline(baseline, dataset):
    """`baseline` with its settings for `dataset` if it was tuned on it, else for any camera."""
    settings_by_dataset = json.loads(TUNED_SETTINGS_PATH.read_text())[baseline]
    settings = settings_by_dataset.get(dataset, settings_by_dataset.get(ANY_CAMERA))
    return BASELINES[baseline]._replace(settings=settings or None)


@cache
def load_sample(dataset, image_count):
    """Evenly spaced labels with a visible pupil, and their images. None selects every label."""
    labels = load_labels(f"eye/{dataset}", "val" if dataset in VALIDATION_SETS else "test")
    if image_count and image_count < len(labels):
        visible = [label for label in labels if label.visible]
        indices = np.linspace(0, len(visible) - 1, image_count, dtype=int)
        labels = [visible[index] for index in indices]
    return labels, read_images(labels)


@cache
def measure_detection_rates(baseline, dataset, image_count, settings_json):
    """The fractions of pupils within 5 px and within 2 px."""
    # PuReST is a tracker, so it needs consecutive frames.
    labels, images = load_sample(dataset, None if baseline == "PuReST" else image_count)
    system = BASELINES[baseline]._replace(settings=json.loads(settings_json))
    pupils = run_systems({baseline: system}, images)[baseline].results
    errors_px = compute_centre_errors_px(labels, pupils)
    return np.mean(errors_px <= 5), np.mean(errors_px <= 2)


def score_settings(baseline, datasets, settings):
    """The mean detection rate within 5 px, then that within 2 px to break ties."""
    image_count = SINGLE_SET_IMAGE_COUNT if len(datasets) == 1 else ANY_CAMERA_IMAGES_PER_SET
    settings_json = json.dumps(settings, sort_keys=True)
    rates = [
        measure_detection_rates(baseline, dataset, image_count, settings_json)
        for dataset in datasets
    ]
    return np.mean(rates, axis=0).round(6).tolist()


def search_settings(baseline, datasets):
    """Coordinate search. A setting keeps its default unless another value scores higher."""
    best = {}
    for name, values in [*SEARCH_SPACES[baseline].items()] * PASS_COUNT:
        with_default = {key: value for key, value in best.items() if key != name}
        candidates = [with_default, *(with_default | {name: value} for value in values)]
        best = max(candidates, key=partial(score_settings, baseline, datasets))
    return best


def format_settings(settings):
    return ", ".join(f"`{name}={value}`" for name, value in settings.items()) or "defaults"


def run_benchmark():
    targets = {dataset: [dataset] for dataset in TUNED_SETS}
    targets[ANY_CAMERA] = TUNED_SETS + VALIDATION_SETS
    tuned_settings = {
        baseline: {
            target: search_settings(baseline, datasets)
            for target, datasets in targets.items()
            if baseline != "PuReST" or target == VIDEO_SET
        }
        for baseline in BASELINES
    }
    TUNED_SETTINGS_PATH.write_text(json.dumps(tuned_settings, indent=2) + "\n")
    rows = [
        [baseline, target, format_settings(settings)]
        for baseline, settings_by_target in tuned_settings.items()
        for target, settings in settings_by_target.items()
    ]
    return {"tuning": format_table(["Baseline", "Tuned for", "Settings"], rows)}
