"""What all remote back ends share: Lithops' bucket, and the reasons why a call does not start."""

import copy
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ....errors import AccessDenied, JobFailed, SortError, UsageError
from ..backends import identity_note, image_remedy, own_identity
from ..boot import lithops_internals
from .bucket import delete_job_objects

#: How long a request to a cloud's API may take.
REQUEST_SECONDS = 20
#: A registry that is only busy has answered by now.
_PULL_SECONDS = 30.0


class Reporter(Protocol):
    """How a cloud reaches the coordinator. Any thread may use it."""

    def preparing(self, message: str) -> None:
        """Restarts the clock of calls that the cloud has not yet accepted. Raises if the job is over."""

    def fail(self, error: SortError) -> None:
        """Ends the job."""


class Obstacle(NamedTuple):
    """Why calls do not start. If no call of the job has, it fails the job after `patience` seconds."""

    error: SortError
    patience: float = 0.0


@dataclass
class Inspection:
    #: Calls that died without reporting: the position of each in its launch, and the reason.
    ended: dict[int, str] = field(default_factory=dict)
    obstacle: Obstacle | None = None


class Cloud:
    """One job's use of a remote back end. Lambda, Kubernetes and Code Engine each have a subclass."""

    def __init__(self, config: dict[str, Any], reporter: Reporter) -> None:
        from lithops.config import default_config

        try:
            self.config = default_config(config_data=copy.deepcopy(config))
        except ImportError:
            raise
        except Exception as error:  # Lithops has no class of its own for these.
            raise UsageError(f"Lithops refuses its configuration: {error}") from None
        self.name = self.config["lithops"]["backend"]
        #: The back end's section, with Lithops' defaults.
        self.settings = self.config[self.name]
        self.reporter = reporter
        self.identity = own_identity(self.config)
        #: Whether any launch has left old versions of its objects in Lithops' bucket.
        self.left_versions = False
        self._storage = self.config.get(self.config["lithops"]["storage"], {})
        lithops_internals.adapt_storage(self.config)

    def prepare(self, executor: Any) -> None:
        """Readies a new executor for its one `map`, and creates in the cloud what that needs."""

    def clean_up(self, executor: Any) -> None:
        if not delete_job_objects(executor):
            self.left_versions = True

    def inspect(self, executor: Any, calls: list[int], has_started: bool) -> Inspection:
        """Asks the cloud which of the executor's unfinished `calls` have died.

        Until some call of the job has started, it also finds out what is holding them up.
        """
        return Inspection()

    def failed_inspection(self, error: Exception) -> Inspection:
        """Asking the cloud has failed. If no call starts in time, that error is given as the cause."""
        explained = self.explain(error)
        return Inspection(obstacle=Obstacle(explained, self.settings["start_timeout"]) if explained else None)

    def explain(self, error: Exception) -> SortError | None:
        """Returns what to tell the user of a launch's error, or None if another launch may succeed."""
        if isinstance(error, SortError):
            return error
        operation = getattr(error, "operation_name", "")
        # Lithops tries to create a bucket that it does not find, so one in another region gives a conflict.
        if operation.endswith(("Bucket", "Object")) and status_of(error) in (301, 400, 401, 403, 404, 409):
            return AccessDenied(
                f"The coordinator cannot use {self._bucket}: {error}. Check the bucket's name and region, "
                "and allow s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject there."
            )
        # By name, since IBM's fork of botocore has classes of its own.
        if type(error).__name__ in ("EndpointConnectionError", "ConnectTimeoutError"):
            return JobFailed(f"{error}. Check the region, the endpoint and the network.")
        if type(error).__name__ == "NoCredentialsError":
            return AccessDenied(
                "Lithops found no credentials. Name a storage connection with keys in the Lithops "
                "connection, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        if "/identity/token" in _url_of(error) and getattr(error, "status_code", 0) in (400, 401, 403):
            return AccessDenied(f"IBM Cloud IAM gave no token: {error}. Check the API key.")
        return None

    def bucket_refused(self, detail: str) -> Obstacle:
        return Obstacle(
            AccessDenied(
                f"Workers on {self.name} cannot use {self._bucket}: {detail.rstrip('.')}. Allow "
                f"s3:ListBucket, s3:GetObject and s3:PutObject there (on COS, the Writer role). "
                f"{identity_note(self.config)}"
            )
        )

    def bucket_unreachable(self, detail: str) -> Obstacle:
        return Obstacle(
            JobFailed(
                f"Workers on {self.name} cannot reach {self._bucket}: {detail.rstrip('.')}. Check its region "
                "and endpoint, and that the workers' network has a route there, such as a VPC endpoint."
            )
        )

    def unusable_image(self, detail: str) -> UsageError:
        image = self.settings["runtime"]
        return UsageError(
            f"{self.name} cannot run the image {image}: {detail.rstrip('.')}. {image_remedy(self.name)}"
        )

    def cannot_pull(self, detail: str) -> Obstacle:
        error = UsageError(
            f"{self.name} cannot pull the image {self.settings['runtime']}: {detail.rstrip('.')}. Check its "
            f"name and tag. For a private registry, set {self.name}.docker_user and docker_password in the "
            f"Lithops connection's config. {image_remedy(self.name)}"
        )
        return Obstacle(error, min(_PULL_SECONDS, self.settings["start_timeout"]))

    def no_room(self, detail: str, remedy: str) -> Obstacle:
        error = JobFailed(
            f"No worker has started on {self.name}: {detail.rstrip('.')}. {remedy} To wait longer, set "
            f"{self.name}.start_timeout (seconds) in the Lithops connection's config."
        )
        return Obstacle(error, self.settings["start_timeout"])

    def obstacle_of_exit(self, code: int, last_line: str) -> Obstacle | None:
        """What a container's exit code says, if it is one of `lithops_internals.run_in_container`."""
        if code == lithops_internals.EXIT_REFUSED:
            return self.bucket_refused(last_line or "it refused them")
        if code == lithops_internals.EXIT_UNREACHABLE:
            return self.bucket_unreachable(last_line or "it did not answer")
        if code == lithops_internals.EXIT_WRONG_IMAGE:
            return Obstacle(
                self.unusable_image(last_line or "its Python or Lithops is not the coordinator's")
            )
        return None

    def registry_login(self) -> dict[str, str] | None:
        """The server, username and password with which to pull the image, if any were given."""
        if not (self.settings.get("docker_user") and self.settings.get("docker_password")):
            return None
        return {
            "server": self.settings["docker_server"],
            "username": self.settings["docker_user"],
            "password": self.settings["docker_password"],
        }

    @property
    def _bucket(self) -> str:
        return f"Lithops' bucket {self._storage.get('storage_bucket', '')}".rstrip()


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def status_of(error: Exception) -> int:
    """The HTTP status of botocore's ClientError."""
    return int(getattr(error, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _url_of(error: Exception) -> str:
    """The address of the request that raised an ApiException of IBM's SDK."""
    return str(getattr(getattr(error, "http_response", None), "url", ""))
