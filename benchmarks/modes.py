"""The paper's `fixed` schedule against the `adaptive` and `detect` modes: accuracy and CPU time."""

from benchmarks.data import get_timestamps, load_labels, read_images
from benchmarks.eye_videos import render_video
from benchmarks.runner import System, run_systems
from benchmarks.tables import format_number, format_table
from pupilserve.datasets.labels import EyeLabel
from pupilserve.evaluation.scores import compute_percentage, score_eyes
from pupilserve.synthetic.clips import Clip

CLIP = Clip(12, 120, saccade_px=(10, 100), closures_s=((3, 0.3), (8, 0.2)), dilation=0.2)
MIN_VISIBLE_FRACTION = 0.3
TIMED_ROUND_COUNT = 3
TRACKERS = {
    mode: System("benchmarks.eye_systems:create_pupilserve_tracker", settings={"mode": mode})
    for mode in ("fixed", "adaptive", "detect")
}
HEADER = [
    *("Recording", "Mode", "Within 5 px (%)", "Within 2 px (%)", "False positive rate (%)"),
    *("Centre error (px)", "Frames `predicted` (%)", "CPU time (µs)"),
]


def create_rendered_labels():
    return [
        EyeLabel(
            name="",
            load_image=image.copy,
            visible=truth.visible_fraction > MIN_VISIBLE_FRACTION,
            x=truth.x,
            y=truth.y,
            timestamp_s=timestamp_s,
        )
        for image, timestamp_s, truth in zip(*render_video(CLIP), strict=True)
    ]


def create_row(recording, mode, labels, run):
    scores = score_eyes(labels, [result.pupil for result in run.results])
    is_predicted = [result.source == "predicted" for result in run.results]
    return [
        *(recording, mode),
        *(format_number(scores[f"{name}_percent"]) for name in ("dr5", "dr2", "false_pupils")),
        format_number(scores["median_centre_error_px"], 2),
        format_number(compute_percentage(is_predicted), 0),
        format_number(run.cpu_s * 1e6, 0),
    ]


def run_benchmark():
    recordings = {"teyed": load_labels("eye/teyed"), "rendered": create_rendered_labels()}
    rows = []
    for recording, labels in recordings.items():
        runs = run_systems(TRACKERS, read_images(labels), get_timestamps(labels), TIMED_ROUND_COUNT)
        rows += [create_row(recording, mode, labels, run) for mode, run in runs.items()]
    return {"modes": format_table(HEADER, rows)}
