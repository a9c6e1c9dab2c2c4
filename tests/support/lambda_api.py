"""An AWS account on 127.0.0.1: the parts of STS, ECR and Lambda that Lithops uses, with MinIO as S3.

Clients find it through the AWS_ENDPOINT_URL_* variables. Signatures are not checked, a call that fails is not
made again, and the wording of errors follows AWS's API reference and reports of its users.
"""

import base64
import contextlib
import json
import os
import re
import secrets
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.storage import Access
from tests.support.containers import WorkerImage, stay_on_loopback
from tests.support.lambda_sandbox import Outcome, Sandbox
from tests.support.minio import REGION, Minio

ACCOUNT = "000000000000"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/sort-worker"
RUNTIME = "sort-worker:1"
REPOSITORY = f"lithops_v{version('lithops').replace('.', '')}_sort/sort-worker"

Answer = tuple[int, bytes, dict[str, str]]


class Refusal(Exception):
    """An HTTP status, an error code and a message."""


@dataclass
class Function:
    #: The body of the request that created it.
    definition: dict
    state: str = "Pending"
    #: How many more requests find it pending.
    pending_for: int = 0
    idle: list[Sandbox] = field(default_factory=list)


class Aws(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, image: WorkerImage, minio: Minio, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        #: The digest of each image, by region, repository and tag.
        self.images = {(REGION, REPOSITORY, "1"): new_digest()}
        self.functions: dict[str, Function] = {}
        #: The keys that a sandbox gets for each execution role.
        self.roles: dict[str, Access] = {ROLE: minio.access}
        #: Actions that the caller may not take, such as "lambda:InvokeFunction".
        self.denied: set[str] = set()
        #: Whether Lambda may pull from ECR, and whether the account has any concurrency left.
        self.can_pull = True
        self.is_throttled = False
        #: Laid over each sandbox's variables.
        self.sandbox_variables: dict[str, str] = {}
        #: Sandboxes that are in a call, and the outcome of each call that has ended.
        self.busy: list[Sandbox] = []
        self.outcomes: list[Outcome] = []
        self.sandboxes: list[Sandbox] = []
        self._image = image
        self._minio = minio
        self._folder = folder
        self._lock = threading.Lock()
        self._closed = False
        # The caller's keys are in a file, as a machine's own identity is: they do not travel to workers.
        keys = f"aws_access_key_id = {minio.access_key}\naws_secret_access_key = {minio.secret_key}\n"
        (folder / "credentials").write_text(f"[default]\n{keys}")

    @property
    def variables(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{self.server_port}"
        return {f"AWS_ENDPOINT_URL_{service}": url for service in ("ECR", "LAMBDA", "STS")} | {
            "AWS_ENDPOINT_URL_S3": self._minio.endpoint,
            "AWS_SHARED_CREDENTIALS_FILE": str(self._folder / "credentials"),
            "AWS_REGION": REGION,
        }

    def config(self, bucket: str | None = None, **settings) -> dict:
        """Lithops' configuration, with no keys and no region, and `settings` in its `aws_lambda` section."""
        return {
            "lithops": {"backend": "aws_lambda", "storage": "aws_s3"},
            "aws_lambda": {"runtime": RUNTIME, "execution_role": ROLE, "max_workers": 4} | settings,
            "aws_s3": {"storage_bucket": bucket or self._minio.new_bucket()},
        }

    def environment(self, bucket: str | None = None, **settings) -> Environment:
        return Environment(lithops_config=self.config(bucket, **settings))

    def put_to_rest(self, refusals: int) -> None:
        """Makes each function inactive. Once it is called, so many requests find it not yet ready."""
        for function in self.functions.values():
            function.state = "Inactive"
            function.pending_for = refusals

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        with self._lock:
            self._closed = True
        for sandbox in self.sandboxes:
            sandbox.kill()

    def answer(self, method: str, path: str, headers, body: bytes) -> Answer:
        region, service = re.search(r"/\d{8}/([\w-]+)/(\w+)/", headers["Authorization"]).groups()
        match service, method, *path.strip("/").split("/")[1:]:
            case "sts", *_:
                # Each caller has another id, as a developer, CI and Airflow have.
                identity = f"<Account>{ACCOUNT}</Account><UserId>{secrets.token_hex(8)}</UserId>"
                result = f"<GetCallerIdentityResult>{identity}</GetCallerIdentityResult>"
                return 200, f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>".encode(), {}
            case "ecr", *_ if headers["X-Amz-Target"].endswith(".DescribeImages"):
                return _json(200, self._describe_image(region, json.loads(body)))
            case "lambda", "POST", "functions":
                return _json(201, self._create(json.loads(body)))
            case "lambda", "GET", "functions", name:
                return _json(200, {"Configuration": self._describe(name)})
            case "lambda", "DELETE", "functions", name:
                self._find("lambda:DeleteFunction", name)
                del self.functions[name]
                return 204, b"", {}
            case "lambda", "POST", "functions", name, "invocations":
                return self._invoke(name, body, headers.get("X-Amz-Invocation-Type") == "Event")
        raise Refusal(400, "UnknownOperationException", f"The stand-in knows no {method} {path}")

    def _authorise(self, action: str) -> None:
        if action in self.denied:
            caller = f"arn:aws:iam::{ACCOUNT}:user/airflow"
            raise Refusal(
                403, "AccessDeniedException", f"User: {caller} is not authorized to perform: {action}"
            )

    def _describe_image(self, region: str, request: dict) -> dict:
        self._authorise("ecr:DescribeImages")
        if not (
            digest := self.images.get((region, request["repositoryName"], request["imageIds"][0]["imageTag"]))
        ):
            raise Refusal(400, "ImageNotFoundException", "The image does not exist within the repository")
        return {"imageDetails": [{"imageDigest": digest}]}

    def _create(self, definition: dict) -> dict:
        for action in ("lambda:CreateFunction", "lambda:TagResource", "iam:PassRole"):
            self._authorise(action)
        name = definition["FunctionName"]
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise Refusal(400, "ValidationException", "Value at 'functionName' failed to satisfy constraint")
        if definition["Role"] not in self.roles:
            message = "The role defined for the function cannot be assumed by Lambda."
            raise Refusal(400, "InvalidParameterValueException", message)
        function = Function(definition)
        if self.functions.setdefault(name, function) is not function:
            raise Refusal(409, "ResourceConflictException", f"Function already exist: {name}")
        return {"FunctionName": name, "State": function.state}

    def _find(self, action: str, name: str) -> Function:
        self._authorise(action)
        if not (function := self.functions.get(name)):
            raise Refusal(404, "ResourceNotFoundException", f"Function not found: {name}")
        if function.state == "Pending":
            function.pending_for -= 1
            if function.pending_for < 0:
                function.state = "Active" if self.can_pull else "Failed"
        return function

    def _describe(self, name: str) -> dict:
        state = self._find("lambda:GetFunction", name).state
        if state != "Failed":
            return {"FunctionName": name, "State": state}
        reason = "The function does not have permission to access the specified image."
        return {"State": state, "StateReasonCode": "ImageAccessDenied", "StateReason": reason}

    def _invoke(self, name: str, payload: bytes, is_event: bool) -> Answer:
        function = self._find("lambda:InvokeFunction", name)
        if function.state == "Failed":
            raise Refusal(409, "CodeArtifactUserFailedException", "Failed to restore the function")
        if function.state != "Active":
            function.state = "Pending"
            message = "ERROR: Lambda is initializing your function. It will be ready to invoke shortly."
            raise Refusal(409, "CodeArtifactUserPendingException", message)
        if is_event:
            if not self.is_throttled:
                threading.Thread(target=self._call, args=[function, payload], daemon=True).start()
            return 202, b"", {}
        if self.is_throttled:
            raise Refusal(429, "TooManyRequestsException", "Rate Exceeded.")
        outcome = self._call(function, payload)
        headers = {"X-Amz-Log-Result": base64.b64encode(outcome.log[-4096:]).decode()}
        return 200, outcome.body, headers | ({"X-Amz-Function-Error": "Unhandled"} if outcome.failed else {})

    def _call(self, function: Function, payload: bytes) -> Outcome:
        with self._lock:
            if self._closed:
                return Outcome(b"{}", True, b"")
            function.idle = [sandbox for sandbox in function.idle if sandbox.is_alive]
            sandbox = function.idle.pop() if function.idle else self._new_sandbox(function.definition)
            self.busy.append(sandbox)
        outcome = sandbox.call(payload, function.definition["Timeout"])
        with self._lock:
            self.busy.remove(sandbox)
            function.idle.append(sandbox)
            self.outcomes.append(outcome)
        return outcome

    def _new_sandbox(self, definition: dict) -> Sandbox:
        role = self.roles[definition["Role"]]
        variables = {
            "AWS_LAMBDA_FUNCTION_NAME": definition["FunctionName"],
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(definition["MemorySize"]),
            "AWS_ACCESS_KEY_ID": role.access_key_id,
            "AWS_SECRET_ACCESS_KEY": role.secret_access_key,
            "AWS_SESSION_TOKEN": role.session_token or "",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self._minio.endpoint,
        }
        variables |= definition["Environment"]["Variables"] | self.sandbox_variables
        self.sandboxes.append(Sandbox(self._image, variables, self._folder / f"{len(self.sandboxes)}.log"))
        return self.sandboxes[-1]


def new_digest() -> str:
    return f"sha256:{secrets.token_hex(32)}"


def _json(status: int, body: dict) -> Answer:
    return status, json.dumps(body).encode(), {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Aws

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, body, headers = self.server.answer(self.command, self.path, self.headers, request)
        except Refusal as refusal:
            status, code, message = refusal.args
            body = json.dumps({"__type": code, "message": message}).encode()
            headers = {"x-amzn-ErrorType": code}
        self.send_response(status)
        for name, value in (
            headers | {"x-amzn-RequestId": uuid.uuid4(), "Content-Length": len(body)}
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *arguments) -> None:
        pass


@pytest.fixture(scope="session")
def lambda_image(tmp_path_factory) -> WorkerImage:
    return WorkerImage("aws_lambda", tmp_path_factory.mktemp("image"))


@pytest.fixture
def aws(lambda_image, minio, tmp_path_factory, monkeypatch) -> Iterator[Aws]:
    stay_on_loopback(monkeypatch, tmp_path_factory.mktemp("home"))
    account = Aws(lambda_image, minio, tmp_path_factory.mktemp("lambda"))
    for name in list(os.environ):
        if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    for name, value in account.variables.items():
        monkeypatch.setenv(name, value)
    threading.Thread(target=account.serve_forever, args=[0.05], daemon=True).start()
    with contextlib.closing(account):
        yield account
