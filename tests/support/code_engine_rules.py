"""What Code Engine's v2 API accepts, according to IBM's documentation.

The fields, and which may go together, are from the reference in IBM's Python SDK. Lengths and patterns are
from the reference of IBM's Terraform provider. Sizes and quotas are from the pages "Limits and quotas" and
"Determining memory and CPU combinations".
"""

import json
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

#: The most objects of one kind in a project.
QUOTA = 100
_MOST_INSTANCES = 1000
_MOST_JOB_BYTES = 10 * 1024
#: The GB of memory that may go with each number of vCPUs.
_MEMORY_SIZES = {
    0.125: (0.25, 0.5, 1),
    0.25: (0.5, 1, 2),
    0.5: (1, 2, 4),
    1: (2, 4, 8),
    2: (4, 8, 16),
    4: (8, 16, 32),
    6: (12, 24),
    8: (16, 32),
}

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_INDICES = r"\d{1,7}(-\d{1,7})?"
JobName = Annotated[str, Meta(max_length=63, pattern=f"^{_LABEL}$")]
Name = Annotated[str, Meta(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]
Key = Annotated[str, Meta(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
Size = Annotated[str, Meta(max_length=10, pattern=r"^[0-9.]+[MG]$")]
Words = Annotated[list[str], Meta(max_length=100)]
Data = dict[Key, Annotated[str, Meta(max_length=1_048_576)]]
Image = Annotated[
    str,
    Meta(
        max_length=256, pattern=r"^[a-z0-9][-a-z0-9_./]+[a-z0-9](:\w[-\w.]{0,127})?(@sha256:[0-9a-f]{64})?$"
    ),
]


class Body(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Project(Body):
    name: str
    resource_group_id: str | None = None
    tags: list[str] = []


class ConfigMap(Body):
    name: Name
    data: Data = {}


class Secret(Body):
    name: Name
    format: Literal["generic", "registry"]
    data: Data = {}

    def __post_init__(self) -> None:
        if self.format == "registry" and not {"server", "username", "password"} <= self.data.keys():
            raise ValueError("A registry secret needs a server, a username and a password")


class Variable(Body, kw_only=True):
    type: Literal["literal", "config_map_key_reference", "secret_key_reference"] = "literal"
    name: Key
    value: str | None = None
    reference: Name | None = None
    key: Key | None = None


class Workload(Body):
    """The fields that a job and a job run share, with their defaults."""

    image_secret: Name | None = None
    run_arguments: Words = []
    run_as_user: int = 0
    run_commands: Words = []
    run_compute_resource_token_enabled: bool = False
    run_env_variables: Annotated[list[Variable], Meta(max_length=100)] = []
    run_mode: Literal["task"] = "task"
    run_service_account: Literal["default", "manager", "none", "reader", "writer"] | None = None
    scale_array_spec: Annotated[str, Meta(max_length=253, pattern=f"^{_INDICES}(,{_INDICES})*$")] = "0"
    scale_cpu_limit: Annotated[str, Meta(max_length=10, pattern=r"^[0-9.]+$")] = "1"
    scale_ephemeral_storage_limit: Size | None = None
    scale_max_execution_time: Annotated[int, Meta(ge=1, le=43_200)] = 7200
    scale_memory_limit: Size = "4G"
    scale_retry_limit: Annotated[int, Meta(ge=0, le=5)] = 3

    def __post_init__(self) -> None:
        memory = _gigabytes(self.scale_memory_limit)
        if memory not in _MEMORY_SIZES.get(float(self.scale_cpu_limit), ()):
            raise ValueError(f"{self.scale_cpu_limit} vCPU cannot go with {self.scale_memory_limit}")
        if _gigabytes(self.scale_ephemeral_storage_limit or "0G") > memory:
            raise ValueError("Ephemeral storage must not exceed memory")
        if not 1 <= len(self.indices()) <= _MOST_INSTANCES:
            raise ValueError(f"A job has 1 to {_MOST_INSTANCES} instances")

    def indices(self) -> list[int]:
        spans = [span.split("-") for span in self.scale_array_spec.split(",")]
        return sorted({index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)})


class Job(Workload, kw_only=True):
    name: JobName
    image_reference: Image


class JobRun(Job, kw_only=True):
    job_name: JobName | None = None


BODIES = {"projects": Project, "config_maps": ConfigMap, "secrets": Secret, "jobs": Job, "job_runs": JobRun}


def checked(kind: str, body: dict, job: dict | None = None) -> Body:
    """The object that a request creates. A job run inherits from `job`. Raises ValueError if invalid."""
    if kind in ("jobs", "job_runs") and len(json.dumps(body)) > _MOST_JOB_BYTES:
        raise ValueError(f"A job or job run is limited to {_MOST_JOB_BYTES} bytes")
    if job and body.keys() & {"image_secret", "run_service_account"}:
        raise ValueError("A job run that names a job cannot set image_secret or run_service_account")
    try:
        return msgspec.convert((job or {}) | body, BODIES[kind])
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _gigabytes(size: str) -> float:
    return float(size[:-1]) / (1000 if size.endswith("M") else 1)
