"""A Kubernetes cluster on 127.0.0.1: the real etcd, API server and controller manager, and our own kubelet.

The servers are installed from conda-forge on first use. They check permissions, validate objects, and run
Jobs as in any cluster. Limits on CPU and memory are not enforced, and the API cannot give a pod's log.
"""

import base64
import contextlib
import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from airflow_provider_serverless_sort.engine import Environment
from tests.support.containers import IMAGE, WorkerImage, minio_section, stay_on_loopback
from tests.support.kubelet import Kubelet
from tests.support.minio import Minio, conda_environment, free_port, write_certificate
from tests.support.remote_backend import process_group

#: The rules of a Role that may do anything in its namespace.
ANYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@dataclass(frozen=True)
class ApiServer:
    url: str
    ca_bundle: str
    admin_token: str

    def request(self, method: str, path: str, body: dict | None = None) -> dict:
        """Calls the API as an administrator. Raises `requests.HTTPError` if it refuses."""
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.admin_token}", "Content-Type": f"application/{kind}"}
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(
                method, self.url + path, json=body, headers=headers, verify=self.ca_bundle, timeout=60
            )
        if not response.ok:
            raise requests.HTTPError(response.text, response=response)
        return response.json()

    def write_kubeconfig(self, path: Path, token: str, namespace: str) -> Path:
        authority = base64.b64encode(Path(self.ca_bundle).read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        context = {"cluster": "tests", "user": path.stem, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": path.stem, "user": {"token": token}}],
            "contexts": [{"name": "tests", "context": context}],
            "current-context": "tests",
        }
        path.write_text(json.dumps(config))
        return path

    def wait_for(self, path: str, seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                self.request("GET", path)
                return
            except requests.RequestException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


class Cluster:
    """A new namespace. To keep pods pending or an image from being pulled, see the fields of `kubelet`."""

    def __init__(self, api: ApiServer, image: WorkerImage, folder: Path) -> None:
        self.api = api
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._core = f"/api/v1/namespaces/{self.namespace}"
        self._folder = folder
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        api.wait_for(f"{self._core}/serviceaccounts/default")
        self.kubelet = Kubelet(api.request, self.namespace, image, folder)

    def kubeconfig(self, rules: list[dict] = ANYTHING) -> Path:
        """The kubeconfig of a new service account, whose Role in this namespace has these rules."""
        name = f"user-{secrets.token_hex(4)}"
        named = {"metadata": {"name": name}}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.namespace}"
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.namespace}
        binding = {"subjects": [subject], "roleRef": {"kind": "Role", "name": name}}
        self.api.request("POST", f"{self._core}/serviceaccounts", named)
        self.api.request("POST", f"{rbac}/roles", named | {"rules": rules})
        self.api.request("POST", f"{rbac}/rolebindings", named | binding)
        token = self.api.request("POST", f"{self._core}/serviceaccounts/{name}/token", {})["status"]["token"]
        return self.api.write_kubeconfig(self._folder / f"{name}.json", token, self.namespace)

    def config(self, minio: Minio, rules: list[dict] = ANYTHING, **settings) -> dict:
        """Lithops' configuration, with `settings` in its `k8s` section. `minio` must not use TLS."""
        defaults = {"runtime": IMAGE, "kubecfg_path": str(self.kubeconfig(rules)), "max_workers": 4}
        return {
            "lithops": {"backend": "k8s", "storage": "minio"},
            "k8s": defaults | settings,
            "minio": minio_section(minio),
        }

    def environment(self, minio: Minio, rules: list[dict] = ANYTHING, **settings) -> Environment:
        return Environment(minio.access, minio.access, self.config(minio, rules, **settings))

    def jobs(self) -> list[dict]:
        return self.api.request("GET", f"/apis/batch/v1/namespaces/{self.namespace}/jobs")["items"]

    def pods(self) -> list[dict]:
        return self.api.request("GET", f"{self._core}/pods")["items"]

    def secrets(self) -> list[dict]:
        return self.api.request("GET", f"{self._core}/secrets")["items"]

    def workers(self) -> list[str]:
        """The names of the running pods."""
        return [pod["metadata"]["name"] for pod in self.pods() if pod["status"]["phase"] == "Running"]

    def evict(self, name: str) -> None:
        """Evicts a pod as its node does when it runs short of memory. The pod stays, as failed."""
        self.kubelet.kill(name, "Evicted")

    def drain(self, name: str) -> None:
        """Evicts a pod as `kubectl drain` does. The pod is deleted."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.api.request("POST", f"{self._core}/pods/{name}/eviction", eviction)

    def close(self) -> None:
        self.kubelet.stop()
        self.api.request("DELETE", f"/apis/batch/v1/namespaces/{self.namespace}/jobs")


@contextlib.contextmanager
def control_plane(home: Path) -> Iterator[ApiServer]:
    etcd = conda_environment("etcd") / "bin" / "etcd"
    programs = conda_environment("kubernetes-server") / "bin"
    port = free_port()
    api = ApiServer(f"https://127.0.0.1:{port}", write_certificate(home / "certs"), secrets.token_hex(16))
    key = home / "certs" / "private.key"
    (home / "tokens.csv").write_text(f"{api.admin_token},admin,admin,system:masters\n")
    clients = f"http://127.0.0.1:{free_port()}"
    peers = f"http://127.0.0.1:{free_port()}"
    store = [
        etcd,
        f"--data-dir={home / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    server = [
        programs / "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--tls-cert-file={api.ca_bundle}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={home / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--service-account-issuer={api.url}",
        f"--service-account-key-file={api.ca_bundle}",
        f"--service-account-signing-key-file={key}",
    ]
    controllers = [
        programs / "kube-controller-manager",
        f"--kubeconfig={api.write_kubeconfig(home / 'admin.json', api.admin_token, 'default')}",
        "--controllers=job,garbagecollector,resourcequota,serviceaccount,ttl-after-finished",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with process_group(store, {}, home / "etcd.log"), process_group(server, {}, home / "server.log"):
        api.wait_for("/api/v1/namespaces/default")
        with process_group(controllers, {}, home / "controllers.log"):
            yield api


@pytest.fixture(scope="session")
def kubernetes_api(tmp_path_factory) -> Iterator[ApiServer]:
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture(scope="session")
def kubernetes_image(tmp_path_factory) -> WorkerImage:
    return WorkerImage("k8s", tmp_path_factory.mktemp("image"))


@pytest.fixture
def cluster(kubernetes_api, kubernetes_image, tmp_path_factory, monkeypatch) -> Iterator[Cluster]:
    stay_on_loopback(monkeypatch, tmp_path_factory.mktemp("home"))
    with contextlib.closing(
        Cluster(kubernetes_api, kubernetes_image, tmp_path_factory.mktemp("pods"))
    ) as new:
        yield new
