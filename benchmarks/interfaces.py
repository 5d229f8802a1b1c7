"""The latency of one image through each interface, from small frames to 12 megapixels."""

import http.client
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from statistics import median

import cv2
import numpy as np
import skimage.data

import pupilserve
from benchmarks.processes import pin_to_client_core, start_pinned_gateway
from benchmarks.tables import format_number, format_table
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.images import decode_image
from scripts.triton.local import LocalTriton
from tests.support import encode_image

IMAGE_SIZES = [(192, 192), (640, 480), (1920, 1080), (4000, 3000)]
REPEAT_COUNT = 25
CLI_IMAGE_COUNT = 40
# The name of the function in `pupilserve`, of the method of `Client`, and of the command.
OPERATIONS = {"eye": "detect", "face": "locate"}
HEADER = [
    *("Image", "Size", "Input", "Python (ms)", "CLI (ms)", "REST (ms)", "gRPC (ms)"),
    *("REST with Triton (ms)", "gRPC with Triton (ms)", "CLI, first image (ms)"),
]


def measure_latency_ms(call):
    """The median over repeats. `call` must detect something, and return a true value."""
    times_s = []
    for _ in range(REPEAT_COUNT):
        start_s = time.perf_counter()
        assert call()
        times_s.append(time.perf_counter() - start_s)
    return median(times_s) * 1e3


def create_test_image(source, size):
    """Scales and crops `source` to `size`. Without the added noise, a JPEG decodes too quickly."""
    scale = min(source.shape[1] / size[0], source.shape[0] / size[1])
    grey = CropTransform.from_image(source, *size)._replace(scale=scale).crop_image(source)
    return cv2.add(grey, np.random.default_rng(0).integers(4, size=grey.shape, dtype=np.uint8))


def measure_cli_ms(operation, content):
    """The mean time between printed results, and the time until the first."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        paths = [file.name] * CLI_IMAGE_COUNT
        command = [sys.executable, "-u", "-m", "pupilserve", operation, *paths]
        start_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            line_times_s = [time.perf_counter() for _ in process.stdout]
    assert process.returncode == 0
    first_ms, *later_ms = np.diff([start_s, *line_times_s]) * 1e3
    return np.mean(later_ms), first_ms


def measure_rest_ms(gateway, subject, content):
    def post_image():
        connection.request("POST", f"/v1/{subject}", content)
        return b"confidence" in connection.getresponse().read()

    with closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
        return measure_latency_ms(post_image)


def measure_grpc_ms(gateway, operation, image):
    with pupilserve.Client(gateway.grpc_address) as client:
        return measure_latency_ms(partial(getattr(client, operation), image))


def create_row(gateways, subject, image, is_jpeg):
    operation, content = OPERATIONS[subject], encode_image(image, ".jpg" if is_jpeg else ".pgm")
    function = getattr(pupilserve, operation)
    python_ms = measure_latency_ms(lambda: function(decode_image(content) if is_jpeg else image))
    gateway_times_ms = []
    for gateway in gateways:
        gateway_times_ms.append(measure_rest_ms(gateway, subject, content))
        gateway_times_ms.append(measure_grpc_ms(gateway, operation, content if is_jpeg else image))
    cli_ms, cli_first_ms = measure_cli_ms(operation, content)
    height, width = image.shape
    return [
        *(subject, f"{width}x{height}", "JPEG" if is_jpeg else "raw"),
        *(format_number(time_ms, 2) for time_ms in (python_ms, cli_ms, *gateway_times_ms)),
        format_number(cli_first_ms, 0),
    ]


def run_benchmark():
    sources = {
        "eye": Eye().render_frame(Pose())[0],
        "face": skimage.data.astronaut()[:260, 60:400, ::-1].copy(),
    }
    with (
        pin_to_client_core(),
        LocalTriton() as triton,
        start_pinned_gateway() as embedded_gateway,
        start_pinned_gateway(triton) as triton_gateway,
    ):
        gateways = (embedded_gateway, triton_gateway)
        rows = [
            create_row(gateways, subject, create_test_image(source, size), is_jpeg)
            for subject, source in sources.items()
            for size in IMAGE_SIZES
            for is_jpeg in (False, True)
        ]
    return {"interfaces": format_table(HEADER, rows)}
