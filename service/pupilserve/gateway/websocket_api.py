"""The WebSocket stream transport, for browsers.

The first message is JSON: `api_key`, `live` and the tracking options. Each frame is a binary
message: a little-endian float64 timestamp in seconds, then an image file. Between frames, the text
{"target": [x, y]} sets the target of the following frames, and {"target": null} clears it.
Responses are JSON.
"""

import math
import struct
from contextlib import suppress
from time import perf_counter

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from pupilserve.errors import InvalidInputError, format_validation_errors
from pupilserve.gateway.authentication import Authenticator
from pupilserve.gateway.frame_queue import Frame
from pupilserve.gateway.metrics import TransportLabel
from pupilserve.gateway.service import InferenceService
from pupilserve.gateway.statuses import report_error
from pupilserve.gateway.stream import FrameResponse, Stream, StreamConfig
from pupilserve.results import Result
from pupilserve.tracking.options import TrackingOptions
from pupilserve.vision.crop import Point

_TIMESTAMP = struct.Struct("<d")
_RESULT_ADAPTER = TypeAdapter(Result)
_POLICY_VIOLATION_CLOSE_CODE = 1008
_CLOSE_CODE_OFFSET = 4000  # an error's close code is this plus its HTTP status code


class _ConfigMessage(TrackingOptions, frozen=True):
    api_key: str = ""
    live: bool = False


class _TargetMessage(BaseModel, extra="forbid", allow_inf_nan=False):
    target: Point | None


async def serve_websocket(service: InferenceService, socket: WebSocket) -> None:
    # The same-origin policy does not cover WebSockets, so the server must check the Origin header.
    # Only browsers send it.
    origin = socket.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != socket.headers.get("host"):
        await socket.close(_POLICY_VIOLATION_CLOSE_CODE)
        return
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            await Stream(service, _WebSocketTransport(socket, service.authenticator)).serve_client()
        except WebSocketDisconnect:
            return
        except Exception as error:
            status = report_error(error, service.metrics)
            await socket.send_json({"error": status.kind, "detail": status.detail})
            await socket.close(_CLOSE_CODE_OFFSET + status.http_code)


class _WebSocketTransport:
    label: TransportLabel = "websocket"

    def __init__(self, socket: WebSocket, authenticator: Authenticator) -> None:
        self._socket, self._authenticator = socket, authenticator
        self._target: Point | None = None

    async def read_config(self) -> StreamConfig:
        text = await self._receive_message()
        try:
            message = _ConfigMessage.model_validate_json(text)
        except ValidationError as error:
            # An error with no location has the entire message as its input, including the API
            # key. So that input is redacted, and the exception is not chained.
            redacted = [
                entry if entry["loc"] else entry | {"input": "<message>"}
                for entry in error.errors()
            ]
            raise InvalidInputError(
                f"the first message is invalid: {format_validation_errors(redacted)}"
            ) from None
        self._authenticator.verify_key(message.api_key)
        options = TrackingOptions(**message.model_dump(exclude={"api_key", "live"}))
        return StreamConfig(options, message.live)

    async def accept_stream(self) -> None:
        await self._socket.send_json({"ready": True})

    async def read_frames(self) -> list[Frame]:
        return [await self._read_frame()]

    async def write_responses(self, responses: list[FrameResponse]) -> None:
        for result, _ in responses:
            await self._socket.send_text(_RESULT_ADAPTER.dump_json(result).decode())

    async def _read_frame(self) -> Frame:
        while isinstance(message := await self._receive_message(), str):
            try:
                self._target = _TargetMessage.model_validate_json(message).target
            except ValidationError:
                self._target = None  # the following frames do not belong to the previous target
                error = InvalidInputError('text after the first message must be {"target": [x, y]}')
                return Frame(error, math.nan, perf_counter())
        if len(message) < _TIMESTAMP.size:
            error = InvalidInputError("a frame must be a float64 timestamp, then an image file")
            return Frame(error, math.nan, perf_counter())
        (timestamp_s,) = _TIMESTAMP.unpack_from(message)
        return Frame(message[_TIMESTAMP.size :], timestamp_s, perf_counter(), self._target)

    async def _receive_message(self) -> str | bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return message.get("bytes") or message.get("text") or ""
