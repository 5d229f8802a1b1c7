"""Runs a real Prometheus, configured as in docker/, against a gateway with an API key."""

import json
import math
import shutil
import subprocess

import httpx

from checks.support import run_in_background
from pupilserve import Client
from pupilserve.gateway.process import start_gateway
from pupilserve.synthetic.clips import Clip
from scripts.triton.local import LocalTriton, find_free_ports, wait_until
from tests.support import ROOT


def test_alert_rules_pass_their_unit_tests():
    subprocess.run(["promtool", "test", "rules", ROOT / "checks/alerts_test.yml"], check=True)


def test_every_dashboard_query_returns_data(tmp_path):
    dashboard = json.loads((ROOT / "docker/grafana/dashboards/pupilserve.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    frames = [frame[:2] for frame in Clip(0.3).render_frames()]
    config_path = shutil.copytree(ROOT / "docker/prometheus", tmp_path / "etc") / "prometheus.yml"
    key_path, prometheus_address = tmp_path / "key", f"127.0.0.1:{find_free_ports(1)[0]}"
    key_path.write_text("for-metrics\n")
    with (
        LocalTriton() as triton,
        start_gateway(
            f"--triton={triton.address}", "--api-key=old,secret", f"--metrics-key-file={key_path}"
        ) as gateway,
        Client(gateway.grpc_address, api_key="secret") as client,
    ):
        config_path.write_text(
            config_path.read_text()
            .replace("gateway:8080", gateway.url.removeprefix("http://"))
            .replace("triton:8002", f"127.0.0.1:{triton.ports['metrics']}")
            .replace("/run/secrets/metrics_key", str(key_path))
            .replace("10s", "1s")
        )
        subprocess.run(["promtool", "check", "config", config_path], check=True)
        metrics = httpx.get(f"{gateway.url}/metrics", headers={"authorization": "Bearer secret"})
        subprocess.run(["promtool", "check", "metrics"], input=metrics.content, check=True)

        def has_data(query):
            list(client.track(frames))  # rates need traffic between scrapes
            parameters = {"query": query.replace("$__rate_interval", "1m")}
            response = httpx.get(f"http://{prometheus_address}/api/v1/query", params=parameters)
            all_series = response.json()["data"]["result"] if response.is_success else []
            return any(math.isfinite(float(series["value"][1])) for series in all_series)

        flags = (f"--config.file={config_path}", f"--web.listen-address={prometheus_address}")
        with run_in_background("prometheus", *flags, f"--storage.tsdb.path={tmp_path / 'data'}"):
            wait_until(lambda: all(map(has_data, queries)))
