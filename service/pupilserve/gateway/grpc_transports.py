"""The stream transports of the gRPC methods `Track` and `TrackBatches`."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from pupilserve.errors import InvalidInputError, TooLargeError
from pupilserve.gateway.frame_queue import Frame
from pupilserve.gateway.grpc_messages import (
    Context,
    parse_message,
    read_message,
    validate_image_size,
    validate_overhead,
)
from pupilserve.gateway.metrics import TransportLabel
from pupilserve.gateway.settings import Settings
from pupilserve.gateway.stream import FrameResponse, StreamConfig
from pupilserve.protocol import wire
from pupilserve.v1 import pupilserve_pb2 as pb

_SESSION_ID_FIELD_NUMBER = 7  # reserved in TrackConfig
# Not empty, so that a client that echoes it as a `session_id` is detected.
_ACCEPTED_HEADERS = ((wire.SESSION_HEADER, "accepted"),)

_ParsedRequest = tuple[pb.TrackConfig | None, Sequence[pb.Frame]]


class SingleFrameTransport:
    """`Track`: one frame or result in each message."""

    label: TransportLabel = "grpc_stream"

    def __init__(self, context: Context, settings: Settings) -> None:
        self._context, self._settings = context, settings
        self._first_frames: list[Frame] | None = None

    async def read_config(self) -> StreamConfig:
        config, frames = await self._read_request()
        if frames or config is None:
            self._first_frames = frames
        config = config or pb.TrackConfig()
        if _has_session_id(config):  # ignoring it would track with the wrong options and no state
            raise InvalidInputError(
                "session_id is not supported: resume with `checkpoint` and the stream's options"
            )
        return StreamConfig(
            wire.read_options(config),
            config.live,
            first_frame=config.first_frame if config.HasField("first_frame") else None,
            checkpoint=config.checkpoint if config.HasField("checkpoint") else None,
            catch_up_frames=config.catch_up_frames,
        )

    async def accept_stream(self) -> None:
        await self._context.send_initial_metadata(_ACCEPTED_HEADERS)

    async def read_frames(self) -> list[Frame]:
        if self._first_frames is not None:
            frames, self._first_frames = self._first_frames, None
            return frames
        config, frames = await self._read_request()
        if config is not None:
            raise InvalidInputError("only a stream's first message may have a configuration")
        return frames

    async def write_responses(self, responses: list[FrameResponse]) -> None:
        for result, checkpoint in responses:
            message = pb.TrackResult()
            wire.write_result(result, checkpoint, message)
            await self._context.write(message.SerializeToString())

    def _parse_request(self, serialised: bytes) -> _ParsedRequest:
        request = parse_message(pb.TrackRequest, serialised)
        return (request.config, ()) if request.HasField("config") else (None, (request.frame,))

    async def _read_request(self) -> tuple[pb.TrackConfig | None, list[Frame]]:
        if (serialised := await read_message(self._context)) is None:
            return None, []
        arrival_s = perf_counter()
        config, messages = self._parse_request(serialised)
        frames = [self._convert_frame(message, arrival_s) for message in messages]
        if len(serialised) > self._settings.max_image_bytes:
            for frame in frames:
                validate_image_size(frame.size_bytes, self._settings)
        return config, frames

    def _convert_frame(self, message: pb.Frame, arrival_s: float) -> Frame:
        target = wire.read_target(message)
        frame = Frame(None, message.timestamp_s, arrival_s, target, message.wants_checkpoint)
        try:
            frame.content = wire.read_image(message.image, self._settings.max_pixels)
        except InvalidInputError as error:
            frame.content = error.with_traceback(None)  # a traceback would retain the message
        return frame


class BatchTransport(SingleFrameTransport):
    """`TrackBatches`: several frames or results in each message."""

    async def write_responses(self, responses: list[FrameResponse]) -> None:
        message = pb.TrackResults()
        for result, checkpoint in responses:
            wire.write_result(result, checkpoint, message.results.add())
        await self._context.write(message.SerializeToString())

    def _parse_request(self, serialised: bytes) -> _ParsedRequest:
        if len(serialised) > wire.MAX_BATCH_BYTES:
            # Parsing a TrackBatch would expand millions of empty frames to 30 times their size.
            # TrackRequest has the same field numbers, and merges them into one frame.
            frame = parse_message(pb.TrackRequest, serialised).frame
            validate_overhead(frame.image, serialised)
            return None, (frame,)
        batch = parse_message(pb.TrackBatch, serialised)
        if len(batch.frames) > wire.MAX_BATCH_FRAMES:
            raise TooLargeError(
                f"a message may have at most {wire.MAX_BATCH_FRAMES} frames,"
                f" not {len(batch.frames)}"
            )
        if not batch.HasField("config") and not batch.frames:
            raise InvalidInputError("a message must have a configuration or a frame")
        return batch.config if batch.HasField("config") else None, batch.frames


def _has_session_id(config: pb.TrackConfig) -> bool:
    """Whether the client expects the gateway to have retained an earlier stream's state."""
    unknown_fields: Any = UnknownFieldSet(config)  # its type stub lacks `__iter__`
    return any(
        field.field_number == _SESSION_ID_FIELD_NUMBER and field.data for field in unknown_fields
    )
