"""Applies the manifests in a server-side dry run, against a real kube-apiserver."""

import subprocess

import pytest
import trustme
import yaml

from checks.support import run_in_background
from scripts.triton.local import find_free_ports, wait_until
from tests.support import ROOT


@pytest.fixture(scope="module")
def run_kubectl(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    etcd_port, etcd_peer_port, api_port = find_free_ports(3)
    etcd_url = f"http://127.0.0.1:{etcd_port}"
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(directory / "ca")
    certificate.cert_chain_pems[0].write_to_path(directory / "cert")
    certificate.private_key_pem.write_to_path(directory / "key")
    (directory / "tokens").write_text("check,admin,admin,system:masters\n")

    def run_kubectl(*arguments, manifests=None):
        command = [
            *("kubectl", "--kubeconfig=/dev/null", "--cache-dir=cache"),
            *(f"--server=https://127.0.0.1:{api_port}", "--certificate-authority=ca"),
            *("--token=check", *arguments),
        ]
        return subprocess.run(
            command, input=manifests, capture_output=True, text=True, cwd=directory
        )

    etcd_command = [
        *("etcd", f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"),
        f"--listen-peer-urls=http://127.0.0.1:{etcd_peer_port}",
    ]
    api_server_command = [
        *("kube-apiserver", f"--etcd-servers={etcd_url}"),
        *("--bind-address=127.0.0.1", f"--secure-port={api_port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--tls-cert-file=cert", "--tls-private-key-file=key", "--token-auth-file=tokens"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        *("--service-account-issuer=check", "--service-cluster-ip-range=10.0.0.0/24"),
    ]
    with (
        run_in_background(*etcd_command, cwd=directory),
        run_in_background(*api_server_command, cwd=directory),
    ):
        wait_until(lambda: run_kubectl("get", "--raw=/readyz").returncode == 0)
        # A dry run does not create the namespace that the other resources need.
        assert run_kubectl("apply", "-f", ROOT / "k8s/base/namespace.yaml").returncode == 0
        yield run_kubectl


@pytest.mark.parametrize("overlay", ["cpu", "gpu"])
def test_api_server_accepts_the_overlay(run_kubectl, overlay):
    manifests = subprocess.check_output(
        ["kustomize", "build", ROOT / "k8s/overlays" / overlay], text=True
    )
    dry_run = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
    process = run_kubectl(*dry_run, manifests=manifests)
    assert process.returncode == 0, process.stderr
    assert len(process.stdout.splitlines()) == len(list(yaml.safe_load_all(manifests)))
    assert ("nvidia.com/gpu" in manifests) == (overlay == "gpu")

    # Negative control: the namespace's Pod Security Standard is enforced.
    root_manifests = manifests.replace("runAsNonRoot: true", "runAsNonRoot: false")
    assert "PodSecurity" in run_kubectl(*dry_run, manifests=root_manifests).stderr
