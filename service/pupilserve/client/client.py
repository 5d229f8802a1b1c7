"""A blocking client of the gateway's gRPC service."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import grpc

from pupilserve import errors
from pupilserve.client.channels import open_channel
from pupilserve.client.replay_buffer import Frames, ReplayBuffer
from pupilserve.client.retry_policy import RETRYABLE_ERRORS, RetryPolicy
from pupilserve.protocol import fields, wire
from pupilserve.protocol.keys import parse_api_keys
from pupilserve.results import Box, Face, Pupil, Result
from pupilserve.tracking.options import Mode, TrackingOptions
from pupilserve.v1 import pupilserve_pb2 as pb
from pupilserve.v1.pupilserve_pb2_grpc import PupilsStub
from pupilserve.vision.images import Image

_TRACK_BATCHES_METHOD = "/pupilserve.v1.Pupils/TrackBatches"


class Client:
    """Every method accepts an image as an array, or as the bytes of an image file.

    `api_key` defaults to PUPILSERVE_API_KEY. `tls` is True for the default certificate authorities,
    or the path of a certificate to trust. `timeout_s` applies to `detect` and `locate`. An
    interrupted stream is retried for `reconnect_s`.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: bool | str | Path = False,
        timeout_s: float = 30,
        reconnect_s: float = 30,
    ) -> None:
        self._address, self._timeout_s, self._reconnect_s = address, timeout_s, reconnect_s
        keys = parse_api_keys(api_key or os.environ.get("PUPILSERVE_API_KEY", ""))
        self._metadata = (("authorization", f"Bearer {keys[0]}"),) if keys else ()
        self._tls, self._is_closed = tls, False
        channel = open_channel(address, tls)
        self._stub, self._channels = PupilsStub(channel), {channel}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        for channel in list(self._channels):
            channel.close()

    def detect(self, image: Image | bytes) -> Pupil | None:
        """The same as `pupilserve.detect`, on the gateway."""
        request = pb.DetectEyeRequest()
        wire.write_image(image, request.image)
        response = self._call_unary(self._stub.DetectEye, request)
        return fields.read_message(response.pupil) if response.HasField("pupil") else None

    def locate(
        self,
        image: Image | bytes,
        *,
        boxes: Sequence[Sequence[float]] | None = None,
        min_face_px: float | None = None,
    ) -> list[Face]:
        """The same as `pupilserve.locate`, on the gateway."""
        if boxes is not None and len(boxes) == 0:
            return []  # on the wire, an empty list of boxes requests face detection
        request = pb.LocateFacesRequest(min_face_px=min_face_px)
        for box in () if boxes is None else boxes:
            request.boxes.add(**Box.from_sequence(box)._asdict())
        wire.write_image(image, request.image)
        response = self._call_unary(self._stub.LocateFaces, request)
        return [fields.read_message(face) for face in response.faces]

    def track(
        self, frames: Frames, mode: Mode = "adaptive", *, live: bool = False, **options: object
    ) -> Iterator[Result]:
        """One result for each (image, timestamp_s) or (image, timestamp_s, target), in order.

        The options are those of `Tracker`. A `live` stream drops old frames when it falls behind.
        An interrupted stream resumes on any replica, with the results of an uninterrupted one.
        """
        config = wire.create_config_message(
            TrackingOptions.from_arguments(mode=mode, **options), live
        )
        with closing(ReplayBuffer(frames, config)) as buffer:
            retry_policy = RetryPolicy(self._reconnect_s)
            while not buffer.is_finished:
                previous_count = buffer.result_count
                try:
                    yield from self._run_stream(buffer, retry_policy)
                except RETRYABLE_ERRORS as error:
                    is_idle_timeout = isinstance(error, errors.IdleError)
                    retry_policy.record_failure(
                        has_progressed=buffer.result_count > previous_count or is_idle_timeout
                    )
                    if self._is_closed or not retry_policy.should_retry():
                        raise
                    buffer.record_interruption()
                    retry_policy.wait_for_backoff()
            buffer.raise_source_error()

    def _run_stream(self, buffer: ReplayBuffer, retry_policy: RetryPolicy) -> Iterator[Result]:
        """One attempt. It opens a new connection, so a load balancer can pick any ready replica."""
        channel, is_accepted = open_channel(self._address, self._tls), False
        self._channels.add(channel)
        try:
            method: Any = channel.stream_stream(
                _TRACK_BATCHES_METHOD, None, pb.TrackResults.FromString
            )
            call = method(buffer.start_attempt(), metadata=self._metadata)
            is_accepted = wire.SESSION_HEADER in dict(call.initial_metadata() or ())
            retry_policy.was_ever_accepted |= is_accepted
            for response in call:
                yield from buffer.accept_results(response.results)
        except grpc.RpcError as rpc_error:
            error = self._convert_error(rpc_error, buffer.get_max_frame_bytes())
            kind = _get_error_kind(rpc_error)
            retry_policy.was_gateway_unready = kind == errors.UnavailableError.kind
            if is_accepted or not buffer.has_checkpoint or kind != errors.InvalidInputError.kind:
                raise error from rpc_error
            buffer.discard_checkpoint()  # rejected, such as after an upgrade changed its format
        finally:
            self._channels.discard(channel)
            if not sys.is_finalizing():  # `close` would wait for threads that have already stopped
                channel.close()

    def _call_unary(self, method: Any, request: Any) -> Any:
        try:
            return method(request, timeout=self._timeout_s, metadata=self._metadata)
        except grpc.RpcError as rpc_error:
            raise self._convert_error(rpc_error, request.ByteSize()) from rpc_error

    def _convert_error(self, rpc_error: Any, message_bytes: int) -> errors.PupilserveError:
        """`message_bytes` is the size of the call's largest request."""
        code, details = rpc_error.code(), rpc_error.details()
        if error_type := errors.ERRORS_BY_KIND.get(_get_error_kind(rpc_error)):
            return error_type(details)
        # With no trailer, this code is from gRPC's message size limit or from a proxy's rate limit.
        # A gateway's size limit is never below MAX_BATCH_BYTES.
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and message_bytes > wire.MAX_BATCH_BYTES:
            return errors.TooLargeError(f"the image exceeds the message size limit: {details}")
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return errors.PupilserveError(
                f"{self._address} is not a gateway of version 0.3.0 or later"
            )
        return errors.UnavailableError(f"no response from {self._address}: {details}")


def _get_error_kind(rpc_error: Any) -> str:
    """Empty unless the error came from a gateway's handler."""
    return str(dict(rpc_error.trailing_metadata() or ()).get(wire.ERROR_TRAILER, ""))
