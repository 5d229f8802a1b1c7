"""API keys, host validation, TLS, and the privacy of images."""

import json
import socket
import ssl

import grpc
import httpx
import numpy as np
import psutil
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pupilserve import Client
from pupilserve.errors import UnauthenticatedError, UnavailableError
from pupilserve.gateway.process import start_gateway
from tests.support import encode_image, get_startup_error, get_websocket_url, post_image


@pytest.fixture(scope="module")
def secured_gateway(tmp_path_factory):
    key_file = tmp_path_factory.mktemp("keys") / "keys"
    key_file.write_text(
        "\ufeff# Zoë's, retired\r\nold-key\r\n  #gone\r\nnew-key , more\r\n", "utf-8"
    )
    key_file.with_name("metrics").write_text("metrics-key\n")
    flags = (f"--api-key-file={key_file}", f"--metrics-key-file={key_file.with_name('metrics')}")
    with start_gateway(*flags) as gateway:
        yield gateway
    assert "API keys: 3" in "".join(gateway.log)
    assert "-key" not in "".join(gateway.log)


@pytest.mark.parametrize(
    "key", [None, "old-ke", "retired", "#gone", "metrics-key", "old-key", "new-key"]
)
def test_every_transport_checks_the_key(secured_gateway, eye, key):
    is_valid = key in ("old-key", "new-key")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    responses = [
        post_image(secured_gateway, encode_image(eye[0]), path, headers=headers)
        for path in ("/v1/eye", "/v1/face")
    ]
    responses.append(httpx.get(f"{secured_gateway.url}/metrics", headers=headers))
    assert [response.status_code for response in responses] == [
        200 if is_authorised else 401
        for is_authorised in (is_valid, is_valid, is_valid or key == "metrics-key")
    ]

    with connect(get_websocket_url(secured_gateway)) as websocket:
        websocket.send(json.dumps({"api_key": key} if key else {}))
        assert json.loads(websocket.recv()).get("error") == (
            None if is_valid else "unauthenticated"
        )

    with Client(secured_gateway.grpc_address, api_key=key) as client:
        for call in (client.detect, client.locate, lambda image: next(client.track([(image, 0)]))):
            if is_valid:
                assert call(eye[0]) is not None
            else:
                with pytest.raises(UnauthenticatedError):
                    call(eye[0])


def test_only_probes_and_static_pages_need_no_key(secured_gateway):
    for path in ("/healthz", "/readyz", "/", "/static/page.js", "/docs", "/openapi.json"):
        assert httpx.get(secured_gateway.url + path).is_success
    with grpc.insecure_channel(secured_gateway.grpc_address) as channel:
        assert (
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        )
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            ProtoReflectionDescriptorDatabase(channel).get_services()


def test_non_loopback_host_requires_a_key(tmp_path):
    assert "--no-auth" in get_startup_error("--host=0.0.0.0")
    (tmp_path / "empty").write_text("\n")
    assert "empty" in get_startup_error("--host=0.0.0.0", f"--api-key-file={tmp_path / 'empty'}")
    for flag in ("--no-auth", "--api-key=secret"):
        with start_gateway("--host=0.0.0.0", flag) as gateway:
            assert httpx.get(gateway.url.replace("0.0.0.0", "127.0.0.1") + "/readyz").is_success


def test_key_with_whitespace_is_a_startup_error_and_is_not_quoted():
    line = get_startup_error("--api-key=correct horse battery staple")
    assert "whitespace" in line
    assert "horse" not in line


def test_invalid_websocket_config_does_not_echo_the_key(secured_gateway):
    with connect(get_websocket_url(secured_gateway)) as websocket:
        websocket.send('{"api_key": "old-key"')
        response = websocket.recv()
    assert json.loads(response)["error"] == "invalid_input"
    assert "old-key" not in response


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8080", "origin": "http://localhost:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"host": "rebound.example:8080"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "["}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_only_loopback_hosts_are_allowed_without_a_key(gateway, eye, headers, status):
    assert post_image(gateway, encode_image(eye[0]), headers=headers).status_code == status
    assert httpx.get(f"{gateway.url}/metrics", headers=headers).status_code == status


def test_websocket_from_another_host_requires_a_key_or_allowed_hosts(gateway, secured_gateway):
    def connect_with_host(server, host):
        connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port))
        with connect(f"ws://{host}/v1/track", sock=connection, origin=f"http://{host}"):
            pass

    connect_with_host(secured_gateway, "lab.example")
    with start_gateway("--allowed-hosts=Lab.example") as allowlist_gateway:
        connect_with_host(allowlist_gateway, "lab.example:81")
        for server in (gateway, allowlist_gateway):
            with pytest.raises(InvalidStatus, match="403"):
                connect_with_host(server, "rebound.example")
    assert "authentication is disabled" in "".join(allowlist_gateway.log)
    assert "ERROR" not in "".join(allowlist_gateway.log)


def test_client_ignores_the_proxy_for_loopback(gateway, eye, monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "http_proxy", f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        )
        for host in ("127.0.0.1", "localhost", "dns:///localhost"):
            with Client(gateway.grpc_address.replace("127.0.0.1", host)) as client:
                assert client.detect(eye[0]) == next(client.track([(eye[0], 0)], "detect")).pupil


def test_tls_on_both_ports(tmp_path, eye):
    authority, authority_file, cert, key = (
        trustme.CA(),
        *(tmp_path / name for name in ("ca.pem", "cert.pem", "key.pem")),
    )
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(authority_file)
    certificate.cert_chain_pems[0].write_to_path(cert)
    certificate.private_key_pem.write_to_path(key)
    assert "both" in get_startup_error(f"--tls-cert={cert}")
    assert "PEM" in get_startup_error(f"--tls-cert={cert}", f"--tls-key={authority_file}")
    with start_gateway(f"--tls-cert={cert}", f"--tls-key={key}") as gateway:
        context = ssl.create_default_context(cafile=authority_file)
        assert post_image(gateway, encode_image(eye[0]), verify=context).json()["pupil"]
        with pytest.raises(httpx.TransportError):
            httpx.get(gateway.url.replace("https", "http"))
        with Client(gateway.grpc_address, tls=authority_file) as client:
            assert next(client.track([(eye[0], 0)])).pupil
        with Client(gateway.grpc_address) as client, pytest.raises(UnavailableError):
            client.detect(eye[0])


def test_images_are_not_stored_logged_or_forwarded():
    large_file = encode_image(
        np.random.default_rng(0).integers(255, size=(3000, 3000), dtype=np.uint8), ".pgm"
    )
    with start_gateway() as gateway:
        process = psutil.Process(gateway.process.pid)
        initial_write_count = process.io_counters().write_chars
        for content in (large_file, large_file[:-9]):
            response = httpx.post(
                f"{gateway.url}/v1/eye", files={"file": ("subject-17.pgm", content)}
            )
            assert "Traceback" not in response.text
        assert process.io_counters().write_chars - initial_write_count < 100_000
        remote_addresses = [connection.raddr for connection in process.net_connections()]
        assert {address.ip for address in remote_addresses if address} <= {"127.0.0.1"}
    assert [line.split()[3] for line in gateway.log] == [
        "loading",
        "ready",
        "API",
        "serving",
        "shutting",
    ]
