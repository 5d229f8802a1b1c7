"""The tracker on complete videos: CPU time against the baselines, and the quality of its sizes.

`python -m benchmarks.videos WORD...` prints only the rows whose names contain a WORD ("flash"
selects the light reflex), and writes no table.
"""

import sys
from statistics import geometric_mean

import numpy as np

from benchmarks.eye_videos import (
    LIGHT_REFLEX_CLIPS,
    REAL_VIDEO_LOADERS,
    RENDERED_VIDEO_LOADERS,
    render_video,
)
from benchmarks.runner import System, run_systems
from benchmarks.tables import format_number, format_table
from benchmarks.tuning import BASELINES
from pupilserve.evaluation.scores import compute_percentage

PUPILSERVE = System("benchmarks.eye_systems:create_pupilserve_tracker")
BASELINE_TRACKERS = {name: BASELINES[name] for name in ("PuReST", "Pupil Labs 2D")}
TRACKERS = {"adaptive": PUPILSERVE} | BASELINE_TRACKERS
DETECT_MODE = {"detect": PUPILSERVE._replace(settings={"mode": "detect"})}
TIMED_ROUND_COUNT = 3
MAX_SIZE_DIFFERENCE = 0.1  # relative, between the `adaptive` and `detect` modes
SPEED_HEADER = [
    *("Video", "Frames", "pupilserve (µs)", "PuReST (µs)", "Pupil Labs 2D (µs)"),
    *("Speed-up over PuReST", "Speed-up over the faster baseline"),
    "Frames with network inference (%)",
]
SIZE_HEADER = [
    *("Video", "Pupil reported (%)", "Valid size (%)", "Repeated size (%)"),
    "Size over 10% from `detect` (%)",
]
LIGHT_REFLEX_HEADER = [
    *("Eye", "`adaptive` SD (%)", "`detect` SD (%)", "PuReST SD (%)", "Pupil Labs 2D SD (%)"),
    *("`adaptive` mean error (%)", "Valid size (%)"),
]


def get_valid_radii(results):
    return np.array([result.pupil.radius if result.size_valid else np.nan for result in results])


def create_size_row(name, video, adaptive_results):
    detect_results = run_systems(DETECT_MODE, video.images, video.times_s)["detect"].results
    radii = [result.pupil and result.pupil.radius for result in adaptive_results]
    is_repeated = [
        radii[index] == radii[index - 1]
        for index in range(1, len(radii))
        if radii[index] and not np.array_equal(video.images[index], video.images[index - 1])
    ]
    is_valid = [result.size_valid for result in adaptive_results if result.pupil]
    differences = abs(get_valid_radii(adaptive_results) / get_valid_radii(detect_results) - 1)
    is_different = differences[np.isfinite(differences)] > MAX_SIZE_DIFFERENCE
    return [
        name,
        format_number(compute_percentage(list(map(bool, radii)))),
        format_number(compute_percentage(is_valid)),
        format_number(compute_percentage(is_repeated), 2),
        format_number(compute_percentage(is_different), 2),
    ]


def compute_speedups(runs):
    """pupilserve's speed-up over PuReST, and over the faster baseline."""
    pupilserve_s = runs["adaptive"].cpu_s
    fastest_baseline_s = min(runs[name].cpu_s for name in BASELINE_TRACKERS)
    return runs["PuReST"].cpu_s / pupilserve_s, fastest_baseline_s / pupilserve_s


def create_speed_row(name, video, runs):
    height, width = video.images[0].shape
    rate_hz = 1 / np.median(np.diff(video.times_s))
    is_detected = [result.source == "detected" for result in runs["adaptive"].results]
    return [
        name,
        f"{len(video.images):,} of {width}x{height} at {rate_hz:.0f} Hz",
        *(format_number(run.cpu_s * 1e6, 0) for run in runs.values()),
        *map(format_number, compute_speedups(runs)),
        format_number(compute_percentage(is_detected), 0),
    ]


def create_light_reflex_row(name, video):
    runs = run_systems(TRACKERS | DETECT_MODE, video.images, video.times_s)
    radii = [get_valid_radii(runs[mode].results) for mode in ("adaptive", "detect")]
    radii += [
        np.array([pupil.radius if pupil else np.nan for pupil in runs[baseline].results])
        for baseline in BASELINE_TRACKERS
    ]
    errors_percent = 100 * (np.array(radii) / [truth.radius for truth in video.labels] - 1)
    return [
        name,
        *(format_number(deviation, 2) for deviation in np.nanstd(errors_percent, axis=1)),
        format_number(np.nanmean(errors_percent[0]), 2),
        format_number(compute_percentage(radii[0] > 0)),
    ]


def run_benchmark(is_selected=lambda name: True):
    speed_rows, size_rows, real_speedups = [], [], []
    for name, load_video in (REAL_VIDEO_LOADERS | RENDERED_VIDEO_LOADERS).items():
        if not is_selected(name):
            continue
        video = load_video()
        runs = run_systems(TRACKERS, video.images, video.times_s, TIMED_ROUND_COUNT)
        speed_rows.append(create_speed_row(name, video, runs))
        size_rows.append(create_size_row(name, video, runs["adaptive"].results))
        if name in REAL_VIDEO_LOADERS:
            real_speedups.append(compute_speedups(runs))
    if real_speedups:
        means = [f"**{geometric_mean(column):.1f}**" for column in zip(*real_speedups, strict=True)]
        mean_row = ["**Geometric mean, real videos**", "", "", "", "", *means, ""]
        speed_rows.insert(len(real_speedups), mean_row)
    light_reflex_rows = [
        create_light_reflex_row(name, render_video(clip))
        for name, clip in LIGHT_REFLEX_CLIPS.items()
        if is_selected(f"{name} flash")
    ]
    return {
        "video-speed": format_table(SPEED_HEADER, speed_rows),
        "video-sizes": format_table(SIZE_HEADER, size_rows),
        "light-reflex": format_table(LIGHT_REFLEX_HEADER, light_reflex_rows),
    }


if __name__ == "__main__":
    tables = run_benchmark(lambda name: any(word in name for word in sys.argv[1:]))
    print(*tables.values(), sep="\n\n")
