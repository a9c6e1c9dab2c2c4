"""IBM Cloud on 127.0.0.1: Code Engine's v2 API, IAM, and MinIO under the names of COS.

Clients keep IBM's own addresses, and reach this through HTTPS_PROXY. Requests are recorded, and refused if
they break the documented rules. A test that sent such a request fails. COS takes MinIO's HMAC keys, or
within `cos_with_iam` only IAM tokens.
"""

import contextlib
import json
import secrets
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.storage import Access
from tests.support import code_engine_rules as rules
from tests.support.code_engine_runs import Run
from tests.support.containers import IMAGE, Registry, WorkerImage, stay_on_loopback
from tests.support.cos_gateway import cos_gateway
from tests.support.https_proxy import Proxy, Response, Route, Tunnel
from tests.support.minio import Minio

REGION = "eu-de"
_KINDS = ("config_maps", "secrets", "jobs", "job_runs")
_NETWORKS = ("", "private.", "direct.")
_HOSTS = [
    "iam.cloud.ibm.com",
    "private.iam.cloud.ibm.com",
    *(f"api.{region}.codeengine.cloud.ibm.com" for region in (REGION, "us-south")),
    *(
        f"s3.{network}{place}.cloud-object-storage.appdomain.cloud"
        for network in _NETWORKS
        for place in (REGION, "eu")
    ),
]
_RESOURCE_TOKEN = "/var/run/secrets/codeengine.cloud.ibm.com/compute-resource-token/token"


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    path: str
    body: dict
    from_worker: bool


class Refusal(Exception):
    """An HTTP status and a message."""


class CodeEngine:
    """An account with no project yet. Limits on an instance's CPU, memory and time are not enforced."""

    def __init__(self, image: WorkerImage, minio: Minio, folder: Path) -> None:
        self.api_key = secrets.token_urlsafe(33)
        self.requests: list[Request] = []
        #: How requests broke the documented rules.
        self.violations: list[str] = []
        self.registry = Registry()
        #: IBM documents no reason for a failed pull. With None, such instances stay pending and give none.
        self.pull_failure: str | None = "ImagePullBackOff"
        #: If set, instances fail with this reason, such as "ContainerExitedCode1", and do not run.
        self.instance_failure: str | None = None
        #: Whether the key has only the Reader role.
        self.read_only = False
        self.projects: dict[str, dict] = {}
        #: The bodies that created what exists now, by kind and name. Projects share them.
        self.objects: dict[str, dict[str, dict]] = {kind: {} for kind in _KINDS}
        self.runs: dict[str, Run] = {}
        #: A folder with each instance's output.
        self.logs = folder
        self.proxy = Proxy(folder, _HOSTS, self._route)
        self._image = image
        self._minio = minio
        self._cos_port = urlsplit(minio.endpoint).port
        self._resource_token = folder / "resource-token"
        self._resource_token.write_text(secrets.token_hex(16))
        self._tokens: set[str] = set()
        self._lock = threading.Lock()

    def config(self, **settings) -> dict:
        """Lithops' configuration, with `settings` in its `code_engine` section."""
        return {
            "lithops": {"backend": "code_engine", "storage": "ibm_cos"},
            "ibm": {"iam_api_key": self.api_key, "region": REGION, "resource_group_id": uuid.uuid4().hex},
            "code_engine": {"runtime": IMAGE, "max_workers": 4} | settings,
            "ibm_cos": {
                "access_key_id": self._minio.access_key,
                "secret_access_key": self._minio.secret_key,
                "storage_bucket": self._minio.new_bucket(),
            },
        }

    def environment(self, **settings) -> Environment:
        """For paths such as `cos://eu-de/BUCKET/KEY`, where the bucket is MinIO's."""
        access = Access(access_key_id=self._minio.access_key, secret_access_key=self._minio.secret_key)
        return Environment(access, access, self.config(**settings))

    @contextlib.contextmanager
    def cos_with_iam(self) -> Iterator[None]:
        with cos_gateway(self._minio, self._tokens) as self._cos_port:
            yield

    def created(self, kind: str) -> list[dict]:
        """The bodies of all requests to create "jobs", "job_runs" or the like."""
        return [item.body for item in self.requests if item.method == "POST" and item.path.endswith(kind)]

    def close(self) -> None:
        for run in self.runs.values():
            run.stop()

    def _route(self, tunnel: Tunnel) -> Route | None:
        if {"private", "direct"} & set(tunnel.host.split(".")) and not tunnel.from_worker:
            return None
        return self._cos_port if tunnel.host.startswith("s3.") else self._answer

    def _answer(self, http: BaseHTTPRequestHandler) -> Response:
        text = http.rfile.read(int(http.headers.get("Content-Length", 0))).decode()
        is_iam = "iam" in http.tunnel.host.split(".")
        body = dict(parse_qsl(text)) if is_iam else json.loads(text or "{}")
        request = Request(
            http.command, http.tunnel.host, urlsplit(http.path).path, body, http.tunnel.from_worker
        )
        with self._lock:
            self.requests.append(request)
            try:
                status, answer = (
                    self._issue_token(request) if is_iam else self._call_api(request, http.headers)
                )
            except ValueError as error:
                self.violations.append(f"{request.method} {request.path}: {error}")
                status, answer = 400, {"errors": [{"message": str(error)}]}
            except Refusal as refusal:
                status, message = refusal.args
                answer = {"errorMessage": message} if is_iam else {"errors": [{"message": message}]}
        return Response(status, json.dumps(answer).encode())

    def _issue_token(self, request: Request) -> tuple[int, dict]:
        if (request.method, request.path) != ("POST", "/identity/token"):
            raise ValueError("The stand-in knows no such operation")
        grant = request.body.get("grant_type", "").removeprefix("urn:ibm:params:oauth:grant-type:")
        if grant == "cr-token":
            if request.body.get("cr_token") != self._resource_token.read_text():
                raise Refusal(400, "The compute resource token is not valid.")
        elif grant != "apikey":
            raise ValueError(f"The stand-in knows no grant type {grant!r}")
        elif request.body.get("apikey") != self.api_key:
            raise Refusal(400, "Provided API key could not be found.")
        now = int(time.time())
        token = jwt.encode({"iat": now, "exp": now + 3600}, secrets.token_hex(32))
        self._tokens.add(f"Bearer {token}")
        times = {"expires_in": 3600, "expiration": now + 3600}
        return 200, {"access_token": token, "refresh_token": "not_supported", "token_type": "Bearer"} | times

    def _call_api(self, request: Request, headers) -> tuple[int, dict]:
        if headers["Authorization"] not in self._tokens:
            raise Refusal(401, "The token is not valid.")
        if self.read_only and request.method != "GET":
            raise Refusal(403, "The action is forbidden.")
        region = request.host.split(".")[1]
        projects = {key: project for key, project in self.projects.items() if project["region"] == region}
        match request.method, *request.path.removeprefix("/v2/").split("/"):
            case "GET", "projects":
                return 200, {"limit": 100, "projects": list(projects.values())}
            case "POST", "projects":
                rules.checked("projects", request.body)
                project = request.body | {"id": str(uuid.uuid4()), "region": region, "status": "active"}
                self.projects[project["id"]] = project
                return 202, project
            case _, "projects", key, *_ if key not in projects:
                raise Refusal(404, f"Project {key} was not found.")
            case "GET", "projects", key:
                return 200, projects[key]
            case "GET", "projects", _, kind if kind in _KINDS:
                return 200, {"limit": 100, kind: [self._describe(kind, name) for name in self.objects[kind]]}
            case "POST", "projects", _, kind if kind in _KINDS:
                return 201, self._create(kind, request.body)
            case "GET", "projects", _, kind, name if kind in _KINDS:
                return 200, self._describe(kind, name)
            case "DELETE", "projects", _, kind, name if kind in _KINDS:
                self._delete(kind, name)
                return 202, {}
        raise ValueError("The stand-in knows no such operation")

    def _find(self, kind: str, name: str) -> dict:
        if name not in self.objects[kind]:
            raise Refusal(404, f"{name} was not found among the project's {kind}.")
        return self.objects[kind][name]

    def _describe(self, kind: str, name: str) -> dict:
        return self._find(kind, name) | (self.runs[name].status() if kind == "job_runs" else {})

    def _create(self, kind: str, body: dict) -> dict:
        job = self._find("jobs", body["job_name"]) if "job_name" in body else None
        spec = rules.checked(kind, body, job)
        if spec.name in self.objects[kind]:
            raise Refusal(409, f"{spec.name} already exists.")
        if len(self.objects[kind]) >= rules.QUOTA:
            raise ValueError(f"A project is limited to {rules.QUOTA} {kind}")
        self.objects[kind][spec.name] = body
        if kind == "job_runs":
            self.runs[spec.name] = Run(spec, self._start_instance)
        return self._describe(kind, spec.name)

    def _delete(self, kind: str, name: str) -> None:
        self._find(kind, name)
        del self.objects[kind][name]
        if kind == "job_runs":
            self.runs.pop(name).stop()
        if kind == "jobs":
            # A job takes its runs with it.
            for run in list(self.objects["job_runs"].values()):
                if run.get("job_name") == name:
                    self._delete("job_runs", run["name"])

    def _start_instance(self, run: rules.JobRun, index: int) -> subprocess.Popen | str | None:
        login = self.objects["secrets"].get(run.image_secret, {}).get("data", {})
        at_server = login.get("server") == run.image_reference.partition("/")[0]
        logins = [(login["username"], login["password"])] if at_server else []
        if self.registry.pull_error(run.image_reference, logins):
            return self.pull_failure
        if self.instance_failure:
            return self.instance_failure
        try:
            variables = {variable.name: self._value(variable) for variable in run.run_env_variables}
        except (Refusal, KeyError):
            # An instance waits for the config maps and secrets that it names.
            return None
        variables |= {"JOB_INDEX": str(index), "CE_JOBRUN": run.name} | self.proxy.variables(worker=True)
        mounts = {self.proxy.ca_bundle: Path(self.proxy.ca_bundle)}
        if run.run_compute_resource_token_enabled:
            mounts[_RESOURCE_TOKEN] = self._resource_token
        command = run.run_commands + run.run_arguments
        return self._image.start(command, variables, self.logs / f"{run.name}-{index}", mounts)

    def _value(self, variable: rules.Variable) -> str:
        if variable.type == "literal":
            return variable.value or ""
        kind = "secrets" if variable.type == "secret_key_reference" else "config_maps"
        return self._find(kind, variable.reference)["data"][variable.key]


@pytest.fixture(scope="session")
def code_engine_image(tmp_path_factory) -> WorkerImage:
    pytest.importorskip("ibm_code_engine_sdk")
    return WorkerImage("code_engine", tmp_path_factory.mktemp("image"))


@pytest.fixture
def code_engine(code_engine_image, minio, tmp_path_factory, monkeypatch) -> Iterator[CodeEngine]:
    stay_on_loopback(monkeypatch, tmp_path_factory.mktemp("home"))
    account = CodeEngine(code_engine_image, minio, tmp_path_factory.mktemp("code-engine"))
    for name, value in account.proxy.variables().items():
        monkeypatch.setenv(name, value)
    with contextlib.closing(account), account.proxy.serving():
        yield account
    assert not account.violations
