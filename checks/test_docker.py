"""Checks of the Dockerfiles and the Compose files that need no Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from checks.support import run_in_background
from scripts.triton.local import LocalTriton, find_free_ports, wait_until
from tests.support import ROOT


def read_instructions(dockerfile, keyword):
    """The arguments of each instruction that starts with `keyword`."""
    text = (ROOT / "docker" / dockerfile).read_text().replace("\\\n", "")
    return re.findall(f"^{keyword} (.*)", text, re.MULTILINE)


def copy_build_context(destination):
    """Copies the paths that .dockerignore includes."""
    for name in re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, destination / name)


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.gpu.yaml"]])
def test_compose_publishes_only_the_gateway_and_grafana_on_loopback(files):
    command = ["docker-compose", *(f"--file={file}" for file in files), "config", "--format=json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT / "docker"))["services"]
    published_hosts = {
        (name, port["host_ip"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published_hosts == {("gateway", "127.0.0.1"), ("grafana", "127.0.0.1")}
    assert ("nvidia" in json.dumps(services["triton"])) == ("compose.gpu.yaml" in files)


def test_gateway_image_uses_the_project_python_version():
    version = (ROOT / ".python-version").read_text().strip()
    assert read_instructions("gateway.Dockerfile", "FROM")[0].startswith(f"python:{version}-")


def test_gateway_dockerfile_commands_install_and_start_the_gateway(tmp_path):
    """Runs the commands on the host, with their absolute paths redirected to `tmp_path`."""

    def read_redirected_instructions(keyword):
        lines = read_instructions("gateway.Dockerfile", keyword)
        return [re.sub("/opt|/dev/shm", str(tmp_path), line) for line in lines]

    copy_build_context(context_directory := tmp_path / "src")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # `python` must be the base image's version, which the host's default may not be.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment |= dict(line.split("=") for line in read_redirected_instructions("ENV"))
    for line in read_redirected_instructions("RUN"):
        subprocess.run(line, shell=True, check=True, cwd=context_directory, env=environment)
    shutil.rmtree(context_directory)
    (site_packages,) = tmp_path.glob("pupilserve/lib/*/site-packages")
    assert not (site_packages / "torch").exists()

    command = json.loads(*read_redirected_instructions("ENTRYPOINT"))
    command += json.loads(*read_redirected_instructions("CMD"))
    http_port, grpc_port = map(str, find_free_ports(2))
    environment["NUMBA_DEBUG_CACHE"] = environment["PYTHONUNBUFFERED"] = "1"
    environment |= {"PUPILSERVE_HTTP_PORT": http_port, "PUPILSERVE_GRPC_PORT": grpc_port}
    assert subprocess.run(command, env=environment, timeout=60).returncode == 1  # no API key

    environment["PUPILSERVE_API_KEY"] = "secret"
    log_path = tmp_path / "stdout.log"
    with (
        log_path.open("w") as log,
        run_in_background(*command, env=environment, cwd="/", stdout=log),
    ):
        url, body = f"http://127.0.0.1:{http_port}/v1/eye", (ROOT / "examples/eye.png").read_bytes()
        response = wait_until(
            lambda: httpx.post(url, content=body, headers={"authorization": "Bearer secret"})
        )
    assert response.json()["pupil"]
    # Numba loaded the kernels that the build compiled, and compiled no others.
    cache_log = log_path.read_text()
    assert "data loaded" in cache_log
    assert "data saved" not in cache_log


def test_triton_accepts_the_dockerfile_flags():
    _, repository_flag, *flags = json.loads(*read_instructions("triton.Dockerfile", "ENTRYPOINT"))
    assert repository_flag == "--model-repository=/models"
    with LocalTriton(flags=flags) as triton:
        assert httpx.get(f"{triton.url}/v2/models/vcf/ready").is_success
