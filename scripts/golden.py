"""Records every result on the real data, or compares with a recording, to check a refactoring.

    python -m scripts.golden record DIRECTORY [CASE_PREFIX...]
    python -m scripts.golden compare DIRECTORY [CASE_PREFIX...]

It uses only the public API and the command, so it runs against any version. PUPILSERVE_DATA names
the data directory. The comparison is exact, so record and compare on one machine. CSV columns are
compared by name.
"""

import argparse
import csv
import gzip
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path

import av
import cv2

import pupilserve

DATA = Path(os.environ["PUPILSERVE_DATA"]).resolve()
FACE_VIDEO = "webcam_face.mp4"
MAX_SLOW_MODE_FRAMES = 600
MAX_IMAGES = 150
FOCAL_PX = 283
# The frames of pupil_core.avi in which the eye fixates each point of a 3x3 grid are not labelled,
# so fixations are taken from the tracker's own output, with its pupil centre as the target.
TARGET_INTERVAL_S, TARGET_DURATION_S = 1.5, 0.5


def read_frames(name):
    with av.open(DATA / "video" / name) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="gray"), frame.time


def track_video(name, mode="adaptive", **options):
    frames = islice(read_frames(name), None if mode == "adaptive" else MAX_SLOW_MODE_FRAMES)
    tracker = pupilserve.Tracker(mode, face=name == FACE_VIDEO, **options)
    return map(repr, tracker.track(frames))


def create_targets():
    """Rows of (start_s, end_s, x, y) for the steady fixations of pupil_core.avi."""
    results = list(pupilserve.Tracker().track(read_frames("pupil_core.avi")))
    start_s = 0.0
    while start_s < results[-1].timestamp_s:
        window = [r for r in results if start_s <= r.timestamp_s < start_s + TARGET_DURATION_S]
        if window and all(r.size_valid and (r.speed_px_s or 0) < 60 for r in window):
            pupil = window[-1].pupil
            yield start_s, start_s + TARGET_DURATION_S, round(10 * pupil.x), round(10 * pupil.y)
            start_s += TARGET_INTERVAL_S
        else:
            start_s += TARGET_DURATION_S


def track_with_targets(**options):
    targets, tracker = list(create_targets()), pupilserve.Tracker(**options)
    for image, at_s in read_frames("pupil_core.avi"):
        target = next(((x, y) for start_s, end_s, x, y in targets if start_s <= at_s < end_s), None)
        yield repr(tracker.update(image, at_s, target))
    yield repr((tracker.calibration, tracker.calibration_problem))


def process_images(function, directory):
    paths = sorted(p for p in (DATA / directory).rglob("*") if p.suffix in (".jpg", ".png"))
    for path in paths[:: max(len(paths) // MAX_IMAGES, 1)]:
        yield repr(function(cv2.imread(path)))


def describe_file(path):
    if path.suffix == ".csv":
        with path.open(newline="") as file:
            return [json.dumps(row, sort_keys=True) for row in csv.DictReader(file)]
    if path.suffix == ".mp4":
        with av.open(path) as container:
            return [
                f"{frame.time} {hashlib.sha256(frame.to_ndarray().tobytes()).hexdigest()}"
                for frame in container.decode(video=0)
            ]
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return content.decode().splitlines()


def run_track_command(*arguments):
    with tempfile.TemporaryDirectory() as directory:
        if "--targets" in arguments:
            rows = [("start_s", "end_s", "x", "y"), *create_targets()]
            with Path(directory, "targets.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        Path(directory, "video").symlink_to(DATA / "video")
        command = [sys.executable, "-m", "pupilserve", "track", *arguments]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        yield f"exit status {process.returncode}"
        for path in sorted(Path(directory, "out").rglob("*.*")):
            yield str(path.relative_to(directory))
            yield from describe_file(path)


def list_cases():
    cases = {}
    for name in sorted(path.name for path in (DATA / "video").iterdir()):
        for mode in ("adaptive", "fixed", "detect"):
            cases[f"tracker-{mode}-{name}"] = partial(track_video, name, mode)
    for name in ("pupil_core.avi", "pupil_core_eye0.avi", "deepvog_demo.mp4"):
        cases[f"gaze-model-{name}"] = partial(track_video, name, focal_px=FOCAL_PX)
    cases["gaze-targets-2d"] = track_with_targets
    cases["gaze-targets-3d"] = partial(track_with_targets, focal_px=FOCAL_PX)
    cases["tracker-roi"] = partial(track_video, "binocular.avi", roi=(320, 0, 320, 240))
    for name in ("teyed", "itmo", "korde", "mrl", "itu", "meye-mouse"):
        cases[f"detect-{name}"] = partial(process_images, pupilserve.detect, f"eye/{name}")
    cases["detect-scenes"] = partial(process_images, pupilserve.detect, "scenes/houses")
    for name in ("bioid", "cew", "portraits", "group", "none"):
        cases[f"locate-{name}"] = partial(process_images, pupilserve.locate, f"face/{name}")
    outputs = "-o out/table.csv --summary out/summary.csv"
    exports = "--pupil-labs out/pupil_positions.csv --bids out/bids/"
    commands = {
        "gaze": f"video/pupil_core.avi {outputs} {exports} --eye left --focal-px {FOCAL_PX}"
        " --targets targets.csv --save-calibration out/calibration.json",
        "binocular": f"video/binocular.avi {outputs} {exports} --focal-px {FOCAL_PX}"
        " --roi 0,0,320,240 --roi 320,0,320,240 --eye right --eye left",
        "face": f"video/{FACE_VIDEO} --face {outputs}",
        "overlay": "video/pupil_core_eye0.avi --overlay out/overlay.mp4",
        "study": "video -o out/ --jobs 2",
    }
    for name, command in commands.items():
        cases[f"command-{name}"] = partial(run_track_command, *command.split())
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("directory", type=Path)
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="CASE_PREFIX")
    arguments = parser.parse_args()
    cases = {k: v for k, v in list_cases().items() if k.startswith(tuple(arguments.prefixes))}
    if not cases:
        parser.error(f"no case starts with any of {arguments.prefixes}")
    cv2.setNumThreads(1)
    arguments.directory.mkdir(parents=True, exist_ok=True)
    failure_count = line_count = 0
    for name, run_case in cases.items():
        path, actual = arguments.directory / f"{name}.txt", list(run_case())
        line_count += len(actual)
        if arguments.action == "record":
            path.write_text("\n".join(actual))
            continue
        pairs = enumerate(zip_longest(path.read_text().splitlines(), actual), 1)
        if mismatches := [(number, pair) for number, pair in pairs if pair[0] != pair[1]]:
            number, (expected_line, actual_line) = mismatches[0]
            print(f"{name}: {len(mismatches)} lines differ, first line {number}")
            print(f"  expected {expected_line}\n  actual   {actual_line}")
            failure_count += 1
    print(f"{len(cases)} cases, {line_count} lines, {failure_count} cases differ")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
