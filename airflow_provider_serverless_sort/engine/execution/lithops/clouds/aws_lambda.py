"""AWS Lambda: keeps the function in step with the image and the settings, and finds why no call starts."""

import base64
import json
import os
import threading
import time
from typing import Any

import lithops
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

from ....errors import AccessDenied, JobFailed, SortError, UsageError
from ..backends import image_remedy
from ..boot import lithops_internals
from .cloud import Cloud, Inspection, Obstacle, Reporter, short_digest, status_of

#: The settings that Lithops sets once, as it creates a function.
_FIXED_SETTINGS = (
    "architecture",
    "efs",
    "env_vars",
    "ephemeral_storage",
    "execution_role",
    "runtime",
    "runtime_memory",
    "runtime_timeout",
    "vpc",
)
#: How Lambda answers a call while it creates a function, or restores one that was unused for weeks.
_NOT_READY = ("CodeArtifactUserPendingException", "ResourceConflictException", "ResourceNotReadyException")
_UNKNOWN_KEYS = ("ExpiredToken", "InvalidClientTokenId", "SignatureDoesNotMatch", "UnrecognizedClient")
_LAMBDA_RIGHTS = "lambda:GetFunction, CreateFunction, TagResource, InvokeFunction and DeleteFunction"
#: With the last two, Lambda gives itself access to the repository.
_ECR_RIGHTS = (
    "ecr:DescribeImages, BatchGetImage, GetDownloadUrlForLayer, GetRepositoryPolicy and SetRepositoryPolicy"
)
_READY_SECONDS = 900.0
_POLL_SECONDS = 2.0
#: If no call has started by now, a synchronous one is made: the probe.
_PROBE_AFTER_SECONDS = 10.0
_PROBE_SECONDS = 60


class Lambda(Cloud):
    def __init__(self, config: dict[str, Any], reporter: Reporter) -> None:
        super().__init__(config, reporter)
        # Lithops' own clients would wait five minutes for a host that does not answer.
        os.environ.setdefault("AWS_DEFAULTS_MODE", "standard")
        self._region = self.settings["region"]
        self._session: Any = None
        self._client: Any = None
        self._function = ""
        self._is_deployed = False
        #: The payload of a call that Lambda has accepted, and when it accepted the first.
        self._payload: dict[str, Any] = {}
        self._accepted: float | None = None
        self._probe: threading.Thread | None = None
        self._obstacle: Obstacle | None = None

    def prepare(self, executor: Any) -> None:
        if not self._function:
            self._session = lithops_internals.aws_session(executor)
            config = Config(max_pool_connections=self.settings["invoke_pool_threads"])
            self._client = self._session.client("lambda", config=config)
            # Lambda pins a function to a digest, and Lithops never changes one. So each image and each set of
            # settings has a function of its own, and no job can change the role of another's workers.
            contents = [self._image_digest(), *(self.settings[name] for name in _FIXED_SETTINGS)]
            self._function = lithops_internals.function_prefix(executor) + short_digest(contents)
        lithops_internals.adapt_lambda(
            executor, self._function, self._wait_until_created, self._describe_runtime, self._invoke
        )
        if not self._is_deployed:
            self._deploy(executor)
            self._is_deployed = True

    def inspect(self, executor: Any, calls: list[int], has_started: bool) -> Inspection:
        """Asynchronous calls report no errors, so if none starts, a synchronous one finds the cause."""
        is_late = self._accepted is not None and time.monotonic() > self._accepted + _PROBE_AFTER_SECONDS
        # Only a throttled probe is repeated.
        is_due = self._probe is None or (self._obstacle and not self._probe.is_alive())
        if not has_started and is_late and is_due:
            self._probe = threading.Thread(target=self._find_obstacle, daemon=True)
            self._probe.start()
        return Inspection(obstacle=self._obstacle)

    def explain(self, error: Exception) -> SortError | None:
        if not isinstance(error, ClientError) or error.operation_name.endswith(("Bucket", "Object")):
            return super().explain(error)
        code = _code_of(error)
        if code.startswith(_UNKNOWN_KEYS):
            return AccessDenied(
                f"AWS does not accept the coordinator's keys in {self._region}: {error} Check the keys, and "
                "that the region is the right one and is enabled for the account."
            )
        if code.startswith("CodeArtifactUser"):
            return self.unusable_image(str(error))
        if code.startswith("AccessDenied") or status_of(error) == 403:
            return AccessDenied(
                f"The coordinator may not run workers on Lambda: {str(error).rstrip('.')}. Allow it "
                f"{_LAMBDA_RIGHTS}, {_ECR_RIGHTS}, and iam:PassRole on {self.identity}."
            )
        if code in ("InvalidParameterValueException", "ValidationException"):
            if "image" in str(error).lower():
                return self.unusable_image(str(error))
            return UsageError(
                f"Lambda refuses the function's settings: {error} Check worker_memory against the account's "
                f"quota, and that {self.identity} exists and trusts lambda.amazonaws.com."
            )
        return None

    def _image_digest(self) -> str:
        image, _, tag = self.settings["runtime"].partition(":")
        tag = tag or "latest"
        repository = lithops_internals.ecr_repository(image, self.settings, lithops.__version__)
        try:
            found = self._session.client("ecr").describe_images(
                repositoryName=repository, imageIds=[{"imageTag": tag}]
            )
        except ClientError as error:
            if _code_of(error) not in ("ImageNotFoundException", "RepositoryNotFoundException"):
                raise
            raise UsageError(
                f"There is no image {repository}:{tag} in ECR in {self._region}. If it is in another region, "
                f"set region in the Lithops connection. {image_remedy(self.name)}"
            ) from None
        return str(found["imageDetails"][0]["imageDigest"])

    def _deploy(self, executor: Any) -> None:
        state = self._state().get("State")
        if state == "Failed":
            # It stays so even after the cause is mended.
            self._client.delete_function(FunctionName=self._function)
        try:
            # Lithops remembers a function that it has once created, even if that has since been deleted.
            lithops_internals.deploy_runtime(executor, again=state in (None, "Failed"))
        except Exception as error:
            if type(error) is not Exception:
                raise
            # Lithops has no class of its own for an image with another Python or Lithops.
            raise self.unusable_image(str(error)) from None

    def _state(self) -> dict[str, Any]:
        """The function's configuration, which is empty if it does not exist."""
        try:
            return dict(self._client.get_function(FunctionName=self._function)["Configuration"])
        except self._client.exceptions.ResourceNotFoundException:
            return {}

    def _wait_until_created(self) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        while (state := self._state()).get("State") == "Pending":
            self._pause(f"Lambda is creating the function {self._function}.", deadline)
        if state.get("State") == "Failed":
            reason = f"{state.get('StateReasonCode')}: {state.get('StateReason')}"
            if "ImageAccessDenied" in reason:
                raise AccessDenied(
                    f"Lambda cannot pull the image {self.settings['runtime']}: {reason} Allow the "
                    f"coordinator {_ECR_RIGHTS} on its repository."
                )
            if "Image" in reason:
                raise self.unusable_image(reason)
            raise UsageError(
                f"Lambda could not create the function {self._function}. {reason} Check aws_lambda.vpc and "
                f"efs, and the rights of {self.identity}."
            )

    def _describe_runtime(self, payload: dict[str, Any]) -> Any:
        response = self._call(self._client, payload)
        answer = json.load(response["Payload"])
        if "FunctionError" in response:
            raise self.unusable_image(_error_in(answer))
        return answer

    def _invoke(self, payload: dict[str, Any]) -> str:
        """Unlike Lithops' own request, the SDK's follows AWS_ENDPOINT_URL, AWS_CA_BUNDLE and proxies."""
        try:
            response = self._call(self._client, payload, InvocationType="Event")
        except Exception as error:
            if explained := self.explain(error):
                self.reporter.fail(explained)
            raise
        self._payload = payload
        self._accepted = self._accepted or time.monotonic()
        return str(response["ResponseMetadata"].get("RequestId") or "accepted")

    def _call(self, client: Any, payload: dict[str, Any], **options: str) -> Any:
        deadline = time.monotonic() + _READY_SECONDS
        # Lithops' workers expect bytes to be spelled as `str` spells them.
        text = json.dumps(payload, default=str)
        while True:
            try:
                return client.invoke(FunctionName=self._function, Payload=text, **options)
            except ClientError as error:
                if _code_of(error) not in _NOT_READY:
                    raise
            self._pause(f"Lambda is restoring the function {self._function} after a long rest.", deadline)

    def _pause(self, reason: str, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise JobFailed(
                f"{reason} It was not ready after {_READY_SECONDS:.0f} s. Look at its state in AWS."
            )
        time.sleep(_POLL_SECONDS)
        self.reporter.preparing(reason)

    def _find_obstacle(self) -> None:
        config = Config(read_timeout=_PROBE_SECONDS, retries={"total_max_attempts": 1})
        client = self._session.client("lambda", config=config)
        try:
            response = self._call(client, lithops_internals.empty_call(self._payload), LogType="Tail")
        except ReadTimeoutError:
            self._obstacle = self.bucket_unreachable(f"a call got nowhere in {_PROBE_SECONDS} s")
        except client.exceptions.TooManyRequestsException as error:
            throttled = self.no_room(
                f"Lambda throttles every call ({error.response.get('Reason') or _code_of(error)})",
                "Raise the account's quota of concurrent executions, or the function's reserved concurrency.",
            )
            self._obstacle = Obstacle(throttled.error, throttled.patience - _PROBE_AFTER_SECONDS)
        except (BotoCoreError, ClientError, SortError) as error:
            explained = self.explain(error)
            self._obstacle = Obstacle(explained) if explained else None
        else:
            self._obstacle = self._obstacle_in(response)

    def _obstacle_in(self, response: dict[str, Any]) -> Obstacle | None:
        if "FunctionError" not in response:
            log = base64.b64decode(response.get("LogResult", "")).decode(errors="replace")
            if not (failure := lithops_internals.failure_in_log(log)):
                return None
            advice = self.bucket_refused(failure).error
            return Obstacle(
                AccessDenied(
                    f"{advice} On Lambda, Lithops' writes carry no encryption header. If the bucket's policy "
                    "demands one, use default encryption on the bucket in its place."
                )
            )
        failure = _error_in(json.load(response["Payload"]))
        if failure.startswith(("ClientError", "AccessDenied", "NoCredentialsError")):
            return self.bucket_refused(failure)
        if failure.startswith(("Connect", "EndpointConnectionError", "SSLError", "Sandbox.Timedout")):
            return self.bucket_unreachable(failure)
        return Obstacle(self.unusable_image(failure))


def _code_of(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def _error_in(answer: dict[str, Any]) -> str:
    return f"{answer.get('errorType')}: {answer.get('errorMessage')}"
