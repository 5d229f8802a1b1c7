"""`pupilserve demo`: starts a gateway, and calls each interface with rendered input."""

import re
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from math import dist, inf
from statistics import median
from urllib.request import ProxyHandler, build_opener

import cv2

from pupilserve.client import Client
from pupilserve.gateway.process import start_gateway
from pupilserve.protocol.replies import EyeReply, FacesReply
from pupilserve.results import Result
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.gaze_clip import DEMO_CLIP, FrameGroundTruth, compute_gaze_error_deg
from pupilserve.synthetic.style import Pose
from pupilserve.vision.face_crop import get_eye_points
from pupilserve.vision.images import Image

_DIRECT_OPENER = build_opener(ProxyHandler({}))  # ignores http_proxy
_NONZERO_METRIC_LINE = re.compile(
    r'^pupilserve_(?:frames_total|latency_seconds_sum\{stage="total").* (?!0\.0$).*', re.MULTILINE
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stay", action="store_true", help="continue serving afterwards, to try the page"
    )


def run_command(arguments: Namespace) -> None:
    with start_gateway() as gateway:
        print(f"Started a gateway: {gateway.url}, and gRPC on {gateway.grpc_address}")
        _run_stream_demo(gateway.grpc_address)
        _run_rest_demo(gateway.url)
        _print_metrics(gateway.url)
        if arguments.stay:
            print(f"\nOpen {gateway.url} in a browser. Ctrl-C stops the gateway.", flush=True)
            gateway.process.wait()


def _run_stream_demo(address: str) -> None:
    print("\ngRPC Track: a rendered headset camera, with nine targets, two blinks and a 2 mm slip")
    frames, ground_truth = list(DEMO_CLIP.render_frames()), DEMO_CLIP.simulate_ground_truth()
    with Client(address) as client:
        start_s = time.perf_counter()
        results = list(client.track(frames, focal_px=DEMO_CLIP.focal_px))
        elapsed_s = time.perf_counter() - start_s
    errors_px = [
        dist((result.pupil.x, result.pupil.y), (truth.x, truth.y))
        for result, truth in zip(results, DEMO_CLIP.project_pupils(), strict=True)
        if result.pupil
    ]
    source_counts = Counter(result.source for result in results)
    print(f"  {len(results)} frames in {elapsed_s:.2f} s", end=": ")
    print(f"{source_counts['detected']} detected, {source_counts['predicted']} predicted")
    print(f"  median distance from the true centre: {median(errors_px):.2f} px")
    for closure in filter(None, (result.closure for result in results)):
        print(f"  {closure.kind} at {closure.start_s:.2f} s, for {closure.duration_s:.2f} s")
    _print_gaze_accuracy(results, ground_truth)


def _print_gaze_accuracy(
    results: Sequence[Result], ground_truth: Sequence[FrameGroundTruth]
) -> None:
    calibration = [result.calibration for result in results if result.calibration][-1]
    print(
        f"  calibrated on {calibration.targets} targets,"
        f" to {calibration.error:.1f} px of a 1920x1080 screen"
    )
    for name, start_s, end_s in (
        ("before the slip", DEMO_CLIP.calibration_duration_s, DEMO_CLIP.slip_start_s),
        ("from 3 s after it", DEMO_CLIP.slip_start_s + 3, inf),
    ):
        rows = [
            (compute_gaze_error_deg(astuple(gaze), truth.gaze), estimated_mm, truth.diameter_mm)
            for result, truth in zip(results, ground_truth, strict=True)
            if start_s <= truth.at_s < end_s
            and (gaze := result.gaze)
            and (estimated_mm := result.diameter_mm)
        ]
        error_deg, estimated_mm, true_mm = map(median, zip(*rows, strict=True))
        print(f"  {name}: gaze within {error_deg:.2f} degrees", end=", ")
        print(f"pupil {estimated_mm:.2f} mm (true {true_mm:.2f})")


def _run_rest_demo(url: str) -> None:
    def post_image(path: str, image: Image) -> bytes:
        print(f"\nPOST {path}")
        body: bytes = _DIRECT_OPENER.open(
            url + path, cv2.imencode(".png", image)[1].tobytes()
        ).read()
        return body

    image, truth = Eye().render_frame(Pose())
    if pupil := EyeReply.model_validate_json(post_image("/v1/eye", image)).pupil:
        print(f"  found ({pupil.x:.1f}, {pupil.y:.1f}), radius {pupil.radius:.1f}")
    print(f"  true ({truth.x:.1f}, {truth.y:.1f}), radius {truth.radius:.1f}")

    face_image, true_eyes = render_face()
    faces = FacesReply.model_validate_json(post_image("/v1/face", face_image)).faces
    for label, eyes in [*(("found", get_eye_points(face)) for face in faces), ("true", true_eyes)]:
        print(f"  {label}", " and ".join(f"({x:.1f}, {y:.1f})" for x, y in eyes))


def _print_metrics(url: str) -> None:
    print("\nGET /metrics")
    text = _DIRECT_OPENER.open(f"{url}/metrics").read().decode()
    print("  " + "\n  ".join(_NONZERO_METRIC_LINE.findall(text)))
