"""The HTTP listener: uvicorn, with host validation and a timeout for request headers."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from pupilserve.gateway.hosts import ForbiddenError, validate_host_headers
from pupilserve.gateway.rest_api import create_app, create_error_response
from pupilserve.gateway.service import InferenceService

_MAX_WEBSOCKET_MESSAGE_BYTES = 4_000_000  # the first message is buffered before authentication

_ConnectionKey = tuple[Any, Any]
"""The client's and the server's address, which identify a connection in both asyncio and ASGI."""


class HttpListener:
    """It accepts loopback host names and `allowed_hosts`, or any host name if that is None."""

    def __init__(
        self,
        service: InferenceService,
        allowed_hosts: Collection[str] | None,
        close_timeout_s: float,
    ) -> None:
        self._service, self._app, self._allowed_hosts = service, create_app(service), allowed_hosts
        self._transports: dict[_ConnectionKey, asyncio.BaseTransport] = {}
        self._idle_since_s: dict[_ConnectionKey, float] = {}
        self._request_counts: Counter[_ConnectionKey] = Counter()
        settings = service.settings
        config = uvicorn.Config(
            self._handle_request,
            interface="asgi3",
            http=self._create_protocol_class(),
            proxy_headers=False,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            lifespan="off",
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            ws_max_size=min(settings.max_image_bytes, _MAX_WEBSOCKET_MESSAGE_BYTES),
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=close_timeout_s,  # type: ignore[arg-type]
        )
        config.load()
        self.server = _UvicornServer(config)

    def close_idle_connections(self) -> None:
        """uvicorn has no timeout for request headers, so it would leave these sockets open."""
        cutoff_s = monotonic() - self._service.settings.idle_timeout_s
        for key, transport in list(self._transports.items()):
            if key in self._request_counts:
                continue
            if transport.is_closing() or self._idle_since_s[key] < cutoff_s:
                transport.close()
                del self._transports[key], self._idle_since_s[key]

    def _create_protocol_class(self) -> type[asyncio.Protocol]:
        transports, idle_since_s = self._transports, self._idle_since_s

        class RegisteringProtocol(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                key = _get_connection_key(*map(transport.get_extra_info, ("peername", "sockname")))
                transports[key], idle_since_s[key] = transport, monotonic()

        return RegisteringProtocol

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = _get_connection_key(scope["client"], scope["server"])
        self._request_counts[key] += 1
        try:
            if (allowed_hosts := self._allowed_hosts) is not None:
                headers = Headers(scope=scope)
                validate_host_headers(headers.get("host"), headers.get("origin"), allowed_hosts)
            await self._app(scope, receive, send)
        except ForbiddenError as error:
            await create_error_response(self._service, error)(scope, receive, send)
        finally:
            self._request_counts[key] -= 1
            if not self._request_counts[key]:
                del self._request_counts[key]
            if key in self._transports:
                self._idle_since_s[key] = monotonic()


class _UvicornServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Installs no handlers. uvicorn's would close the listener before the gateway drains."""
        yield


def _get_connection_key(client: Any, server: Any) -> _ConnectionKey:
    return client and tuple(client[:2]), server and tuple(server[:2])
