"""Reads and parses gRPC requests, and enforces their size limits."""

from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from pupilserve.errors import InvalidInputError, TooLargeError
from pupilserve.gateway.settings import Settings
from pupilserve.protocol import wire
from pupilserve.v1 import pupilserve_pb2 as pb

Context = grpc.aio.ServicerContext[Any, Any]

_MAX_OVERHEAD_BYTES = 8_192  # all of a message but its image


def get_max_message_bytes(settings: Settings) -> int:
    return max(settings.max_image_bytes + _MAX_OVERHEAD_BYTES, wire.MAX_BATCH_BYTES)


async def read_message(context: Context) -> bytes | None:
    """The next serialised message, or None at the end of the stream."""
    serialised = await context.read()
    return serialised if isinstance(serialised, bytes) else None


def parse_message[T: Message](message_type: type[T], serialised: bytes) -> T:
    try:
        return message_type.FromString(serialised)
    except DecodeError as error:
        raise InvalidInputError(f"the message is not a valid {message_type.__name__}") from error


def parse_image_request[T: Message](
    message_type: type[T], serialised: bytes, settings: Settings
) -> T:
    validate_image_size(len(serialised), settings)
    if message_type is pb.LocateFacesRequest and len(serialised) > wire.MAX_BATCH_BYTES:
        # Parsing would expand empty boxes to 30 times their size. DetectEyeRequest has the same
        # `image` field and leaves the boxes unparsed, so they can be measured first.
        validate_overhead(parse_message(pb.DetectEyeRequest, serialised).image, serialised)
    return parse_message(message_type, serialised)


def validate_image_size(size_bytes: int, settings: Settings) -> None:
    if size_bytes > settings.max_image_bytes + _MAX_OVERHEAD_BYTES:
        raise TooLargeError(f"the image exceeds the limit of {settings.max_image_bytes:,} bytes")


def validate_overhead(image: pb.Image, serialised: bytes) -> None:
    """Rejects a message that has much besides `image`."""
    if len(serialised) > len(image.raw.pixels or image.encoded) + _MAX_OVERHEAD_BYTES:
        raise TooLargeError(
            f"a message of over {wire.MAX_BATCH_BYTES:,} bytes must have one image,"
            f" and at most {_MAX_OVERHEAD_BYTES:,} other bytes"
        )
