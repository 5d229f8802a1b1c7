"""The Triton engine: every inference is one gRPC call with a deadline."""

import asyncio
import json
import logging

import grpc
import numpy as np
import tritonclient.grpc.aio as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from pupilserve.errors import OverloadedError, UnavailableError
from pupilserve.inference.metadata import INPUT_NAME, MAX_BATCH_SIZE, OUTPUT_NAME, Array
from pupilserve.inference.repository import Model, ModelRepository

logger = logging.getLogger(__name__)

_SERVICE_CONFIG = {
    # Without this, a channel uses only one replica.
    "loadBalancingConfig": [{"round_robin": {}}],
    # Triton is stateless, so a call that a terminating replica dropped can be retried on another.
    "methodConfig": [
        {
            "name": [{"service": "inference.GRPCInferenceService"}],
            "retryPolicy": {
                "maxAttempts": 2,
                "initialBackoff": "0.005s",
                "maxBackoff": "0.005s",
                "backoffMultiplier": 1,
                "retryableStatusCodes": ["UNAVAILABLE"],
            },
        }
    ],
}
_CHANNEL_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),
    ("grpc.enable_http_proxy", 0),
    # A frozen replica keeps its connection open. A pending call sends a keepalive ping, and if that
    # times out the call moves to another replica, within the default deadline. Triton rejects only
    # a third consecutive ping, and gRPC sends two.
    ("grpc.keepalive_time_ms", 400),
    ("grpc.keepalive_timeout_ms", 1_000),
    ("grpc.http2.ping_timeout_ms", 1_000),
]
# tritonclient reports a status code as a string.
_TRANSIENT_STATUS_CODES = {
    str(grpc.StatusCode[name]) for name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")
}
# A full queue has the same status code as an unreachable server, so only the message identifies it.
_QUEUE_FULL_MESSAGE = "Exceeds maximum queue size"


class TritonEngine:
    """Triton must serve every model of `repository`. Create it on the event loop that uses it."""

    is_remote = True

    def __init__(self, address: str, repository: ModelRepository, timeout_s: float) -> None:
        self.repository, self._timeout_s = repository, timeout_s
        self._client = triton.InferenceServerClient(address, channel_args=_CHANNEL_OPTIONS)
        self._loop = asyncio.get_running_loop()

    async def run_model(self, name: str, batch: Array) -> Array:
        if len(batch) > MAX_BATCH_SIZE:
            chunks = np.split(batch, range(MAX_BATCH_SIZE, len(batch), MAX_BATCH_SIZE))
            return np.concatenate([await self.run_model(name, chunk) for chunk in chunks])
        tensor = triton.InferInput(INPUT_NAME, batch.shape, np_to_triton_dtype(batch.dtype))
        tensor.set_data_from_numpy(batch)
        try:
            response = await self._client.infer(name, [tensor], client_timeout=self._timeout_s)
        except InferenceServerException as error:
            if _QUEUE_FULL_MESSAGE in error.message():
                raise OverloadedError(f"Triton's queue for {name} is full") from error
            if error.status() not in _TRANSIENT_STATUS_CODES:
                logger.error("Triton failed to run %s: %s", name, error.message())
            raise UnavailableError(f"Triton did not run the model {name}") from error
        output: Array = response.as_numpy(OUTPUT_NAME)
        return output

    def run_model_blocking(self, name: str, batch: Array) -> Array:
        return asyncio.run_coroutine_threadsafe(self.run_model(name, batch), self._loop).result()

    async def get_readiness_errors(self) -> list[str]:
        try:
            await self._client.is_server_live(client_timeout=self._timeout_s)
            errors = await asyncio.gather(*map(self._check_model, self.repository.models.values()))
        except InferenceServerException:
            return ["Triton does not respond"]
        return [error for error in errors if error]

    async def close(self) -> None:
        await self._client.close()

    async def _check_model(self, model: Model) -> str | None:
        """The reason why Triton cannot serve `model`, or None."""
        name, metadata = model.name, model.metadata
        if not await self._client.is_model_ready(name, client_timeout=self._timeout_s):
            is_external = model.directory.parent != self.repository.directory
            hint = ": copy it from the bundled repository into Triton's" if is_external else ""
            return f"Triton has not loaded the model {name}{hint}"
        remote = await self._client.get_model_metadata(name, client_timeout=self._timeout_s)
        actual = [(t.name, t.datatype, list(t.shape)) for t in (*remote.inputs, *remote.outputs)]
        input_type = np_to_triton_dtype(np.dtype(metadata.input_type))
        expected = [
            (INPUT_NAME, input_type, [-1, *metadata.input_shape]),
            (OUTPUT_NAME, "FP32", [-1, *metadata.output_shape]),
        ]
        if actual != expected:
            return f"Triton's model {name} has {actual}, and needs {expected}"
        return None
