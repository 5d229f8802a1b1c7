"""The gateway process: start-up, both listeners on one event loop, and graceful shutdown."""

import asyncio
import gc
import json
import logging
import re
import signal
import socket
import ssl
import sys
from contextlib import suppress
from time import perf_counter

import grpc
import prometheus_client
import uvicorn

from pupilserve.errors import InvalidInputError
from pupilserve.gateway.authentication import Authenticator
from pupilserve.gateway.grpc_api import GrpcListener
from pupilserve.gateway.http_listener import HttpListener
from pupilserve.gateway.service import InferenceService
from pupilserve.gateway.settings import Settings
from pupilserve.inference.engine import Engine, LocalEngine
from pupilserve.inference.repository import ModelRepository
from pupilserve.memory import configure_allocator
from pupilserve.protocol.addresses import is_loopback
from pupilserve.tracking.warm_up import compile_kernels

logger = logging.getLogger(__name__)

_MAINTENANCE_INTERVAL_S = 0.5
_DRAIN_POLL_INTERVAL_S = 0.02
_DRAIN_FRACTION, _CLOSE_FRACTION = 0.75, 0.1  # of `grace_period_s`
_HOST_NAME_OR_IPV6 = re.compile(r"[\w.-]+|[\da-f]*:[\da-f]*:[\da-f:]*")


def run_gateway(settings: Settings) -> None:
    """Runs until SIGTERM or SIGINT."""
    configure_allocator()
    sys.setswitchinterval(0.001)  # bounds how long a busy worker thread blocks the event loop
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    asyncio.run(_run_listeners(settings), loop_factory=uvicorn.Config("").get_loop_factory())


async def _run_listeners(settings: Settings) -> None:
    authenticator = Authenticator(settings)
    has_keys = authenticator.key_count > 0
    _validate_tls_files(settings)
    http_socket = _bind_socket(settings, settings.http_port, has_keys)
    # gRPC logs pages of text when it cannot bind, so the port is tested first.
    with _bind_socket(settings, settings.grpc_port, has_keys) as probe_socket:
        grpc_address = _format_address(probe_socket)
    allowed_hosts = _get_allowed_hosts(settings, http_socket, has_keys)
    service = InferenceService(settings, _create_engine(settings), authenticator)
    logger.info("loading the kernels; the first start compiles them, which takes several seconds")
    compile_kernels()
    close_timeout_s = settings.grace_period_s * _CLOSE_FRACTION
    http_listener = HttpListener(service, allowed_hosts, close_timeout_s)
    grpc_listener = GrpcListener(service)
    _add_grpc_port(grpc_listener.server, grpc_address, settings)

    stop_event = _install_signal_handlers()
    await service.update_readiness()
    await grpc_listener.publish_health()
    await grpc_listener.server.start()
    gc.freeze()  # otherwise full collections would traverse every module, and stall the streams
    logger.info("API keys: %s", authenticator.key_count or "none; authentication is disabled")
    _publish_addresses(settings, _format_address(http_socket), grpc_address)

    # All start-up errors are raised above, because a task group would wrap them.
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(http_listener.server.serve([http_socket]))
        maintenance = tasks.create_task(_run_maintenance(service, http_listener, grpc_listener))
        await stop_event.wait()
        maintenance.cancel()
        await _drain_service(service, grpc_listener)
        http_listener.server.should_exit = True
        await grpc_listener.server.stop(close_timeout_s)
    await service.close()


def _install_signal_handlers() -> asyncio.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    loop, stop_event = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop_event.set))
    return stop_event


def _publish_addresses(settings: Settings, http_address: str, grpc_address: str) -> None:
    url = f"{'https' if settings.tls_cert else 'http'}://{http_address}"
    logger.info("serving %s and gRPC on %s", url, grpc_address)
    if settings.address_file:
        settings.address_file.write_text(json.dumps({"http": url, "grpc": grpc_address}))


def _get_allowed_hosts(
    settings: Settings, http_socket: socket.socket, has_keys: bool
) -> set[str] | None:
    """The host names that HTTP accepts besides loopback names, or None for any.

    An API key already defeats DNS rebinding, and a non-loopback listener's names are unknown, so
    in those cases only an explicit `allowed_hosts` restricts them.
    """
    names = {name.strip().lower() for name in settings.allowed_hosts.split(",")} - {""}
    for name in sorted(names):
        if not _HOST_NAME_OR_IPV6.fullmatch(name):
            raise InvalidInputError(
                f"--allowed-hosts takes host names with no scheme, port or wildcard, not {name!r}"
            )
    if is_loopback(http_socket.getsockname()[0]) and not has_keys:
        return names | {settings.host.lower()}
    return names or None


async def _run_maintenance(
    service: InferenceService, http_listener: HttpListener, grpc_listener: GrpcListener
) -> None:
    while True:
        await asyncio.sleep(_MAINTENANCE_INTERVAL_S)
        http_listener.close_idle_connections()
        await service.update_readiness()
        await grpc_listener.publish_health()


async def _drain_service(service: InferenceService, grpc_listener: GrpcListener) -> None:
    """Fails the readiness checks, and waits for the accepted requests and streams to finish."""
    logger.info("shutting down")
    service.drain_start_s = perf_counter()
    await grpc_listener.publish_health()
    with suppress(TimeoutError):
        async with asyncio.timeout(service.settings.grace_period_s * _DRAIN_FRACTION):
            while not service.is_idle:
                await asyncio.sleep(_DRAIN_POLL_INTERVAL_S)
    service.cancel_requests()


def _create_engine(settings: Settings) -> Engine:
    repository = ModelRepository(settings.models)
    if not settings.triton:
        return LocalEngine(repository)
    from pupilserve.inference.triton import TritonEngine  # slow to import

    return TritonEngine(settings.triton, repository, settings.triton_timeout_s)


def _validate_tls_files(settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise InvalidInputError("pass both --tls-cert and --tls-key, or neither")
    if settings.tls_cert:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            raise InvalidInputError(
                f"{settings.tls_cert} and {settings.tls_key} are not a PEM certificate and its"
                " unencrypted key"
            ) from error


def _add_grpc_port(server: grpc.aio.Server, address: str, settings: Settings) -> None:
    if settings.tls_cert and settings.tls_key:
        key_pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
        server.add_secure_port(address, grpc.ssl_server_credentials([key_pair]))
    else:
        server.add_insecure_port(address)


def _bind_socket(settings: Settings, port: int, has_keys: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, port, type=socket.SOCK_STREAM)[0]
        if not (is_loopback(str(address[0])) or has_keys or settings.no_auth):
            raise InvalidInputError(
                f"{settings.host} is not a loopback address:"
                " set PUPILSERVE_API_KEY, or pass --no-auth"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise InvalidInputError(f"cannot listen on {settings.host}:{port}: {cause}") from error


def _format_address(bound_socket: socket.socket) -> str:
    host, port = bound_socket.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
