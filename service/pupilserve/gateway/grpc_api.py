"""The gRPC listener: the Pupils service, health checking and reflection."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from pupilserve.errors import UnauthenticatedError
from pupilserve.gateway.grpc_messages import (
    Context,
    get_max_message_bytes,
    parse_image_request,
    read_message,
)
from pupilserve.gateway.grpc_transports import BatchTransport, SingleFrameTransport
from pupilserve.gateway.service import InferenceService
from pupilserve.gateway.statuses import report_error
from pupilserve.gateway.stream import Stream
from pupilserve.protocol import fields, wire
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.vision.face_locator import MAX_FACES

_SERVICE_NAME = pb.DESCRIPTOR.services_by_name["Pupils"].full_name
_HEALTH_CHECKED_SERVICES = ("", _SERVICE_NAME)
_READ_AHEAD_BYTES = 1 << 20  # one full batch


class GrpcListener:
    def __init__(self, service: InferenceService) -> None:
        self._service = service
        self._health = _HealthServicer()
        self.server = grpc.aio.server(
            interceptors=[_AuthenticationInterceptor(service)],
            options=[
                *wire.KEEPALIVE_OPTIONS,
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", get_max_message_bytes(service.settings)),
                # A fixed flow control window. An adaptive one would buffer many megabytes of
                # each stream that sends faster than it is processed.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", _READ_AHEAD_BYTES),
                ("grpc.http2.max_frame_size", _READ_AHEAD_BYTES),
            ],
        )
        methods = {
            "Track": self._track_frames,
            "TrackBatches": self._track_batches,
            "DetectEye": self._detect_eye,
            "LocateFaces": self._locate_faces,
        }
        handlers = {name: _create_handler(service, method) for name, method in methods.items()}
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(_SERVICE_NAME, handlers)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.server)
        _add_reflection(self.server)

    async def publish_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        status = statuses.NOT_SERVING if self._service.readiness_errors else statuses.SERVING
        for service_name in _HEALTH_CHECKED_SERVICES:
            await self._health.set(service_name, status)

    async def _track_frames(self, context: Context) -> None:
        transport = SingleFrameTransport(context, self._service.settings)
        await Stream(self._service, transport).serve_client()

    async def _track_batches(self, context: Context) -> None:
        transport = BatchTransport(context, self._service.settings)
        await Stream(self._service, transport).serve_client()

    async def _detect_eye(self, context: Context) -> None:
        async with self._service.admit_request() as reserve_bytes:
            request = await self._read_request(pb.DetectEyeRequest, context, reserve_bytes)
            content = wire.read_image(request.image, self._service.settings.max_pixels)
            reply = await self._service.detect_pupil(content, "grpc_unary")
        response = pb.DetectEyeResponse(width=reply.width, height=reply.height)
        if reply.pupil:
            fields.write_message(reply.pupil, response.pupil)
        await context.write(response.SerializeToString())

    async def _locate_faces(self, context: Context) -> None:
        async with self._service.admit_request() as reserve_bytes:
            request = await self._read_request(pb.LocateFacesRequest, context, reserve_bytes)
            reply = await self._service.locate_faces(
                wire.read_image(request.image, self._service.settings.max_pixels),
                [fields.read_message(box) for box in request.boxes[: MAX_FACES + 1]],
                request.min_face_px if request.HasField("min_face_px") else None,
                "grpc_unary",
            )
        response = pb.LocateFacesResponse(width=reply.width, height=reply.height)
        for face in reply.faces:
            fields.write_message(face, response.faces.add())
        await context.write(response.SerializeToString())

    async def _read_request[T: Message](
        self, message_type: type[T], context: Context, reserve_bytes: Callable[[int], None]
    ) -> T:
        serialised = await read_message(context) or b""
        reserve_bytes(len(serialised))
        return parse_image_request(message_type, serialised, self._service.settings)


class _HealthServicer(health.aio.HealthServicer):  # type: ignore[misc]
    async def List(self, _: object, context: Context) -> object:
        """The library does not implement this method, and logs a traceback when it is called."""
        statuses = {
            name: await self.Check(health_pb2.HealthCheckRequest(service=name), context)
            for name in _HEALTH_CHECKED_SERVICES
        }
        return health_pb2.HealthListResponse(statuses=statuses)


def _add_reflection(server: grpc.aio.Server) -> None:
    """The library implements only v1alpha. v1 has identical messages, so one handler does both."""
    servicer = reflection.aio.ReflectionServicer(
        (_SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
    )
    handler: Any = grpc.stream_stream_rpc_method_handler(
        servicer.ServerReflectionInfo,
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": handler})
            for name in (reflection.SERVICE_NAME, "grpc.reflection.v1.ServerReflection")
        ]
    )


class _AuthenticationInterceptor(grpc.aio.ServerInterceptor):
    """Rejects a call with no valid API key before its message is read. Health checks are exempt."""

    def __init__(self, service: InferenceService) -> None:
        self._service = service

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        metadata = dict(handler_call_details.invocation_metadata)
        try:
            if not handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/"):
                self._service.authenticator.verify_header(metadata.get("authorization", ""))
        except UnauthenticatedError as error:
            authentication_error = error  # `error` is unbound when this block ends

            async def reject_call(_: Context) -> None:
                raise authentication_error

            return _create_handler(self._service, reject_call)
        return await continuation(handler_call_details)


def _create_handler(service: InferenceService, method: Callable[[Context], Awaitable[None]]) -> Any:
    """A streaming handler that turns the exceptions of `method` into statuses.

    Unary methods use it too: on the wire they are streams of one message, and a streaming handler
    can reject a call before that message is read.
    """

    async def handle_call(_: object, context: Context) -> None:
        try:
            await method(context)
        except grpc.aio.InternalError:
            pass  # raised by a write after the client has disconnected
        except Exception as error:
            status = report_error(error, service.metrics)
            context.set_code(status.grpc_code)
            context.set_details(status.detail)
            context.set_trailing_metadata(((wire.ERROR_TRAILER, status.kind),))

    return grpc.stream_stream_rpc_method_handler(handle_call)
