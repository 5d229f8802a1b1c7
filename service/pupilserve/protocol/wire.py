"""Converts between pupilserve's types and the gRPC messages, for the client and the gateway."""

from typing import Any

import numpy as np

from pupilserve.calibration import Calibration
from pupilserve.errors import InvalidInputError
from pupilserve.protocol import fields
from pupilserve.results import Result
from pupilserve.tracking.options import Region, TrackingOptions
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image, validate_image, validate_image_size

SESSION_HEADER = "pupilserve-session"
"""A response header that is present if the gateway accepted the stream."""
ERROR_TRAILER = "pupilserve-error"
KEEPALIVE_OPTIONS = [("grpc.keepalive_time_ms", 10_000), ("grpc.http2.ping_timeout_ms", 10_000)]

MAX_BATCH_FRAMES = 64
MAX_BATCH_BYTES = 1_000_000

_MODE_NAMES = fields.get_enum_names(pb.Mode.DESCRIPTOR)
_write_result = fields.get_writer(pb.TrackResult.DESCRIPTOR)
_read_result = fields.get_reader(pb.TrackResult.DESCRIPTOR)


def write_image(image: Image | bytes, message: pb.Image) -> None:
    """Writes into `message`, which avoids a copy of the pixels."""
    if isinstance(image, bytes):
        message.encoded = image
        return
    image, raw = validate_image(image), message.raw
    raw.height, raw.width, raw.channels = np.atleast_3d(image).shape
    raw.bytes_per_sample, raw.pixels = image.itemsize, image.tobytes()


def read_image(message: pb.Image, max_pixels: int) -> Image | bytes:
    """Raw pixels as an array, or the bytes of an encoded file."""
    if not message.HasField("raw"):
        return message.encoded
    raw = message.raw
    pixels, width, height = raw.pixels, raw.width, raw.height
    channels, sample_bytes = raw.channels or 1, raw.bytes_per_sample or 1
    validate_image_size(width, height, max_pixels)
    if channels not in (1, 3, 4):
        raise InvalidInputError(f"channels must be 1, 3 or 4, not {channels}")
    if sample_bytes > 2:
        raise InvalidInputError(f"bytes_per_sample must be 1 or 2, not {sample_bytes}")
    if len(pixels) != (expected_bytes := width * height * channels * sample_bytes):
        raise InvalidInputError(
            f"pixels must have {expected_bytes} bytes for this {width}x{height} image,"
            f" not {len(pixels)}"
        )
    shape = (height, width) if channels == 1 else (height, width, channels)
    return np.ndarray(shape, np.uint8 if sample_bytes == 1 else np.uint16, pixels)


def create_config_message(options: TrackingOptions, live: bool) -> pb.TrackConfig:
    converted: dict[str, Any] = {
        "mode": f"MODE_{options.mode.upper()}",
        "roi": options.roi and options.roi._asdict(),
        "calibration": options.calibration and options.calibration.model_dump_json(),
    }
    return pb.TrackConfig(**dict(options) | converted, live=live)


def read_options(config: pb.TrackConfig) -> TrackingOptions:
    values = {field.name: value for field, value in config.ListFields()}
    if "mode" in values:
        values["mode"] = _MODE_NAMES.get(config.mode, config.mode)
    if "roi" in values:
        values["roi"] = [getattr(config.roi, name) for name in Region._fields]
    if "calibration" in values:
        values["calibration"] = Calibration.parse(config.calibration)
    return TrackingOptions.from_arguments(
        **{name: values[name] for name in TrackingOptions.model_fields if name in values}
    )


def write_target(target: Point | None, frame: pb.Frame) -> None:
    if target is not None:
        try:
            frame.target.x, frame.target.y = map(float, target)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"a target is (x, y), not {target!r}") from error


def read_target(frame: pb.Frame) -> Point | None:
    return (frame.target.x, frame.target.y) if frame.HasField("target") else None


def write_result(result: Result, checkpoint: bytes | None, message: pb.TrackResult) -> None:
    _write_result(result, message)
    if checkpoint is not None:
        message.checkpoint = checkpoint


def read_result(message: pb.TrackResult) -> Result:
    result: Result = _read_result(message)
    return result
