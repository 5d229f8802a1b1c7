"""gRPC channels to a gateway, or to a random one of its replicas."""

import json
import re
from pathlib import Path

import grpc

from pupilserve.protocol import wire
from pupilserve.protocol.addresses import is_loopback

_SERVICE_CONFIG = {"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": True}}]}
_CHANNEL_OPTIONS = [
    *wire.KEEPALIVE_OPTIONS,
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Channels that shared a connection would all use one replica, and share its backoff.
    ("grpc.use_local_subchannel_pool", 1),
]
_FIRST_HOST_PATTERN = re.compile(r"(?:dns:(?://[^/]*/)?|ipv[46]:)?(?:\[(.*?)\]|([^:,]*))")


def open_channel(address: str, tls: bool | str | Path) -> grpc.Channel:
    host_match = _FIRST_HOST_PATTERN.match(address)
    # gRPC applies http_proxy even to a loopback address, which would then mean the proxy's host.
    is_local = host_match is not None and is_loopback(host_match[1] or host_match[2] or "")
    options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local))]
    if not tls:
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(None if tls is True else Path(tls).read_bytes())
    return grpc.secure_channel(address, credentials, options)
