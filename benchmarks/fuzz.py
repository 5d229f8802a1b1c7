"""Fuzzes a local gateway: Schemathesis, and mutated images, stream messages and checkpoints."""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import grpc
import httpx
import skimage.data

from benchmarks.load_generator import TRACK_BATCHES_METHOD, TRACK_METHOD
from benchmarks.mutators import mutate_bytes, mutate_json
from benchmarks.tables import format_table
from pupilserve.gateway.process import start_gateway
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.gaze_clip import GazeClip
from pupilserve.synthetic.style import Pose
from pupilserve.v1 import pupilserve_pb2 as pb
from tests.image_files import create_image_files
from tests.support import create_frame_request, is_ready, open_stub, read_metric

MUTATION_COUNT = 10_000
SCHEMATHESIS_EXAMPLE_COUNT = 500
TIMEOUT_S = 20


def fuzz_images(gateway, files, rng):
    status_counts = Counter()
    with httpx.Client(base_url=gateway.url, timeout=TIMEOUT_S) as client:
        for _ in range(MUTATION_COUNT):
            body = rng.choice(files)
            if rng.random() < 0.1:  # as a multipart form
                body = httpx.Request("POST", gateway.url, files={"file": body}).read()
            path = rng.choice(["/v1/eye", "/v1/face"])
            status_counts[client.post(path, content=mutate_bytes(body, rng)).status_code] += 1
    return status_counts


def serialize_stream(config, requests):
    return [request.SerializeToString() for request in (pb.TrackRequest(config=config), *requests)]


def send_stream(channel, method, messages):
    """Returns the outcome's name. For `TrackBatches`, `messages` are joined into one batch."""
    if method == TRACK_BATCHES_METHOD:
        messages = [b"".join(messages)]
    try:
        responses = list(channel.stream_stream(method)(iter(messages), timeout=TIMEOUT_S))
    except grpc.RpcError as error:
        return error.code().name
    if method == TRACK_METHOD:
        results = map(pb.TrackResult.FromString, responses)
    else:
        results = pb.TrackResults.FromString(b"".join(responses)).results
    return "frame rejected" if any(result.error for result in results) else "accepted"


def fuzz_stream_messages(gateway, images, rng):
    outcome_counts = Counter()
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for _ in range(MUTATION_COUNT):
            config = {
                "mode": rng.randrange(4),
                "face": rng.random() < 0.2,
                "live": rng.random() < 0.2,
                "mm_per_px": 0.1,
                "first_frame": 3,
            }
            if rng.random() < 0.3:
                config |= {"roi": {"x": 5, "y": 5, "width": 80, "height": 80}, "focal_px": 283}
            requests = [
                create_frame_request(rng.choice(images), index / 100, (index, 1))
                for index in range(3)
            ]
            messages = serialize_stream(config, requests)
            mutated_index = rng.randrange(len(messages))
            messages[mutated_index] = mutate_bytes(messages[mutated_index], rng)
            method = TRACK_METHOD if rng.random() < 0.5 else TRACK_BATCHES_METHOD
            outcome_counts[send_stream(channel, method, messages)] += 1
    return outcome_counts


def collect_checkpoints(gateway, face_image):
    """Valid (config with a checkpoint, next requests) from every stream type, and a calibration."""
    clip = GazeClip(rate_hz=10, target_duration_s=1, viewing_duration_s=3, closures_s=((10, 1),))
    gaze_frames = list(clip.render_frames())
    streams = [
        *(({"mode": mode, "focal_px": clip.focal_px}, gaze_frames) for mode in (1, 1, 2, 3)),
        ({"mode": 1}, gaze_frames),
        ({"face": True}, [(face_image, index / 30) for index in range(60)]),
    ]
    resume_points, calibration = [], None
    with open_stub(gateway) as stub:
        for config, frames in streams:
            requests = [create_frame_request(*frame) for frame in frames]
            for request in requests[::3]:
                request.frame.wants_checkpoint = True
            for result in stub.Track(iter([pb.TrackRequest(config=config), *requests])):
                calibration = result.calibration or calibration
                if result.checkpoint:
                    next_requests = requests[result.frame + 1 : result.frame + 13]
                    resume_config = config | {"checkpoint": result.checkpoint}
                    resume_points.append((resume_config, next_requests))
    return resume_points, calibration


def fuzz_checkpoints(gateway, face_image, rng):
    outcome_counts = Counter()
    resume_points, calibration = collect_checkpoints(gateway, face_image)
    with grpc.insecure_channel(gateway.grpc_address) as channel:
        for _ in range(MUTATION_COUNT):
            config, requests = rng.choice(resume_points)
            mutate = mutate_bytes if rng.random() < 0.2 else mutate_json
            if rng.random() < 0.1:
                config = {"calibration": mutate(calibration.encode(), rng).decode(errors="replace")}
            else:
                config = config | {"checkpoint": mutate(config["checkpoint"], rng)}
            messages = serialize_stream(config, requests)
            outcome_counts[send_stream(channel, TRACK_BATCHES_METHOD, messages)] += 1
    return outcome_counts


def run_schemathesis():
    """Returns the summary line of its report."""
    api_key = "k"
    with start_gateway(f"--api-key={api_key}") as gateway, tempfile.TemporaryDirectory() as cwd:
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json"),
            *(f"--max-examples={SCHEMATHESIS_EXAMPLE_COUNT}", "--seed=1"),
            # Random bytes match the schema of a file, but are correctly rejected as images.
            "--exclude-checks=positive_data_acceptance",
            *("-H", f"Authorization: Bearer {api_key}"),
        ]
        process = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert process.returncode == 0, process.stdout
    return re.search(r"\d+ generated.*", process.stdout)[0]


def format_counts(counter):
    return "; ".join(f"{name}: {count:,}" for name, count in counter.most_common())


def read_peak_memory_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1e3


def run_benchmark():
    rng, eye_image = random.Random(0), Eye().render_frame(Pose())[0]
    face_image = skimage.data.astronaut()[:240, 60:380, 1]
    files = [*create_image_files(eye_image).values(), *create_image_files(face_image).values()]
    stream_images = [eye_image[70:170, 110:210]] * len(files) + files  # half raw, half encoded
    rows = [["Schemathesis", run_schemathesis()]]
    with start_gateway() as gateway:
        counters = {
            "Images over REST, by status": fuzz_images(gateway, files, rng),
            "Stream messages, by outcome": fuzz_stream_messages(gateway, stream_images, rng),
            "Checkpoints and calibrations, by outcome": fuzz_checkpoints(gateway, face_image, rng),
        }
        internal_error_count = read_metric(gateway, "pupilserve_errors_total", kind="internal")
        rows += [
            *([title, format_counts(counter)] for title, counter in counters.items()),
            ["Internal errors", int(internal_error_count)],
            ["Peak memory", f"{read_peak_memory_mb(gateway.process.pid):.0f} MB"],
            ["Ready afterwards", "yes" if is_ready(gateway) else "no"],
        ]
    print("".join(gateway.log), file=sys.stderr)
    return {"fuzz": format_table(["Measure", "Result"], rows)}
