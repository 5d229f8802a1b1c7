"""`pupilserve track`: wall time against decoding and tracking alone, `--jobs`, and peak memory."""

import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av

from benchmarks.data import get_data_directory
from benchmarks.tables import format_number, format_table
from pupilserve import Tracker
from pupilserve.recordings.sources.video import open_video

VIDEO_NAMES = ("deepvog_demo.mp4", "light_reflex.mp4", "binocular.avi", "pupil_core.avi")
TARGET_DURATION_S = 7  # each video is repeated until its slower stage takes about this long
BATCH_FRAME_COUNT = 400
MEMORY_FRAME_COUNTS = (3_884, 38_840)
SPEED_HEADER = [
    *("Video", "Frames", "Decoding (s)", "Tracking (s)", "`track` (s)"),
    *("Ratio to the slower stage", "Ratio without start-up"),
]
# A child's peak memory starts at its parent's, so a small parent process measures it.
USAGE_SCRIPT = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
"""


class ResourceUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_memory_mb: float


def write_looped_video(source_path, output_path, min_frame_count):
    """Repeats the source's packets with increasing timestamps. Returns the number of frames."""
    with av.open(str(source_path)) as source, av.open(str(output_path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        time_base = source.streams.video[0].time_base
        packets = [packet for packet in source.demux(video=0) if packet.size]
        times = [packet.dts if packet.pts is None else packet.pts for packet in packets]
        end_time = max(pts + packet.duration for packet, pts in zip(packets, times, strict=True))
        loop_count = math.ceil(min_frame_count / len(packets))
        for loop_index in range(loop_count):
            offset = loop_index * (end_time - times[0])
            for packet, pts in zip(packets, times, strict=True):
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = pts + offset, packet.dts + offset
                copy.duration, copy.is_keyframe = packet.duration, packet.is_keyframe
                copy.stream, copy.time_base = stream, time_base
                output.mux(copy)
    return loop_count * len(packets)


def measure_decoding_s(path):
    """PyAV alone, on one thread, to grey arrays."""
    start_s, reformatter = time.perf_counter(), av.video.reformatter.VideoReformatter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for frame in container.decode(video=0):
            reformatter.reformat(frame, format="gray", threads=1).to_ndarray()
    return time.perf_counter() - start_s


def measure_tracking_s(path):
    """`Tracker` alone. The frames are decoded in batches, outside the timed section."""
    tracker, frames, total_s = Tracker(), open_video(str(path), path.name).frames, 0.0
    while batch := list(islice(frames, BATCH_FRAME_COUNT)):
        start_s = time.perf_counter()
        for frame in batch:
            tracker.update(frame.image, frame.timestamp_s)
        total_s += time.perf_counter() - start_s
    return total_s


def measure_track_command(*arguments):
    command = [sys.executable, "-m", "pupilserve", "track", "--force", *map(str, arguments)]
    output = subprocess.check_output([sys.executable, "-c", USAGE_SCRIPT, *command])
    return ResourceUsage(*map(float, output.split()))


def measure_startup_s(video_path, directory):
    """The wall time of `track` on a single frame."""
    image_path = directory / "frame.png"
    with av.open(str(video_path)) as container:
        next(container.decode(video=0)).to_image().save(image_path)
    arguments = (image_path, "--fps=30", "-o", directory / "table.csv")
    return min(measure_track_command(*arguments).wall_s for _ in range(3))


def create_speed_row(source_path, directory, startup_s):
    path = directory / source_path.name
    frame_count = write_looped_video(source_path, path, 1)
    loop_s = max(measure_decoding_s(path), measure_tracking_s(path))
    frame_count = write_looped_video(source_path, path, frame_count * TARGET_DURATION_S / loop_s)
    stages_s = measure_decoding_s(path), measure_tracking_s(path)
    total_s = measure_track_command(path, "-o", directory / "table.csv").wall_s
    figures = (*stages_s, total_s, total_s / max(stages_s), (total_s - startup_s) / max(stages_s))
    return [path.name, f"{frame_count:,}", *(format_number(figure, 2) for figure in figures)]


def create_parallel_row(video_path, directory):
    study_directory = directory / "study"
    study_directory.mkdir()
    for index in range(4):
        os.link(video_path, study_directory / f"{index}.mp4")
    usage = measure_track_command(study_directory, "-o", directory / "tables", "--jobs=2")
    utilisation = usage.cpu_s / usage.wall_s / 2
    return ["CPU utilisation of two cores with `--jobs 2`, on four videos", f"{utilisation:.0%}"]


def create_memory_row(source_path, directory, frame_count):
    path = directory / "long.avi"
    write_looped_video(source_path, path, frame_count)
    usage = measure_track_command(
        *(path, "-o", directory / "table.csv", "--report", directory / "report.html"),
        *("--bids", directory / "sub-1_task-x", "--eye=left", "--focal-px=283"),
    )
    return [
        f"Peak memory at {frame_count:,} frames, with a report, BIDS and the eye model",
        f"{usage.peak_memory_mb:.0f} MB",
    ]


def run_benchmark():
    video_directory = get_data_directory() / "video"
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        startup_s = measure_startup_s(video_directory / VIDEO_NAMES[0], directory)
        measure_tracking_s(video_directory / VIDEO_NAMES[0])  # loads the compiled kernels
        speed_rows = [
            create_speed_row(video_directory / name, directory, startup_s) for name in VIDEO_NAMES
        ]
        resource_rows = [
            ["Start-up: wall time for one frame", f"{startup_s:.2f} s"],
            create_parallel_row(directory / VIDEO_NAMES[0], directory),  # the looped copy
            *(
                create_memory_row(video_directory / "pupil_core.avi", directory, frame_count)
                for frame_count in MEMORY_FRAME_COUNTS
            ),
        ]
    speed_table = format_table(SPEED_HEADER, speed_rows)
    return {"recordings": f"{speed_table}\n\n{format_table(['Measure', 'Result'], resource_rows)}"}
