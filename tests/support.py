"""Helpers that the tests, the deployment checks and the benchmarks share."""

import csv
import math
import queue
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import grpc
import httpx
from prometheus_client.parser import text_string_to_metric_families

from pupilserve.protocol import wire
from pupilserve.recordings.writers.overlay import VideoWriter
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.v1.pupilserve_pb2_grpc import PupilsStub

ROOT = Path(__file__).parents[1]
# Model-labelled, from the enlarged image.
ASTRONAUT_PUPILS = ((203.5, 101.0), (246.5, 103.5))


def compute_distance_px(first, second):
    return math.hypot(first.x - second.x, first.y - second.y)


def encode_image(image, suffix=".png", *options):
    return cv2.imencode(suffix, image, options)[1].tobytes()


def post_image(gateway, body, path="/v1/eye", **options):
    return httpx.post(gateway.url + path, content=body, timeout=60, **options)


def read_metric(gateway, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{gateway.url}/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    assert samples, name
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def get_websocket_url(gateway):
    return gateway.url.replace("http", "ws") + "/v1/track"


def is_ready(gateway):
    return httpx.get(f"{gateway.url}/readyz").is_success


def run_command(*arguments, status=0, **options):
    """Runs `pupilserve`, and asserts the exit `status` and that there is no traceback."""
    command = [sys.executable, "-m", "pupilserve", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def parse_csv_rows(text):
    return list(csv.DictReader(text.splitlines()))


def write_video(path, frames):
    with closing(VideoWriter(path, quality_crf=12)) as video:
        for image, at_s in frames:
            video.write_frame(
                cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image, at_s
            )
    return path


def create_frame_request(image, timestamp_s, target=None):
    request = pb.TrackRequest(frame=pb.Frame(timestamp_s=timestamp_s))
    wire.write_target(target, request.frame)
    wire.write_image(image, request.frame.image)
    return request


@contextmanager
def open_stub(gateway):
    with grpc.insecure_channel(
        gateway.grpc_address, [("grpc.use_local_subchannel_pool", 1)]
    ) as channel:
        yield PupilsStub(channel)


class ManualStream:
    """A `Track` call driven one message at a time."""

    def __init__(self, stub, **config):
        self._requests = queue.Queue()
        self._requests.put(pb.TrackRequest(config=pb.TrackConfig(**config)))
        self.call = stub.Track(iter(self._requests.get, None), timeout=60)
        self.is_accepted = wire.SESSION_HEADER in dict(self.call.initial_metadata())

    def send_frame(self, image, timestamp_s):
        self._requests.put(create_frame_request(image, timestamp_s))

    def process_frame(self, image, timestamp_s):
        self.send_frame(image, timestamp_s)
        return wire.read_result(next(self.call))

    def finish_stream(self):
        self._requests.put(None)
        return [wire.read_result(message) for message in self.call]


def start_upload(gateway, declared_bytes, partial_body=b""):
    """Sends the header of a POST, and only `partial_body` of its body."""
    url = httpx.URL(gateway.url)
    connection = socket.create_connection((url.host, url.port), timeout=30)
    header = f"POST /v1/eye HTTP/1.1\r\nHost: localhost\r\nContent-Length: {declared_bytes}\r\n\r\n"
    connection.sendall(header.encode() + partial_body)
    return connection


def get_startup_error(*flags):
    """The single line that `serve` prints when it fails to start with `flags`."""
    (line,) = run_command(
        "serve", "--http-port=0", "--grpc-port=0", *flags, status=1
    ).stderr.splitlines()
    return line
