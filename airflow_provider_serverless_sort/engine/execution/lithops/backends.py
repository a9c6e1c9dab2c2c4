"""The user's Lithops configuration, completed with settings that suit our workers. Imports no Lithops."""

import math
import os
import re
import sys
from typing import Any, NamedTuple

import msgspec

from ...environment import Environment
from ...errors import UsageError
from ...memory import DEFAULT_WORKER_MEMORY, LEAST_DEFAULT_WORKER_MEMORY, MB
from ...storage.clients import require_ibm_extra
from .boot.lithops_internals import LOCALHOST_VERSION, TIMEOUT_MARGIN
from .cloud_settings import complete_cloud_settings
from .machine import usable_cores, usable_memory

LOCALHOST = "localhost"

_CONFIG_FILES = (".lithops_config", "~/.lithops/config", "/etc/lithops/config")
_DEFAULT_BACKENDS = {"localhost": LOCALHOST, "serverless": "aws_lambda", "standalone": "aws_ec2"}
#: These give a call a whole machine, whose packages are installed otherwise than by an image.
_VIRTUAL_MACHINES = ("aws_ec2", "azure_vms", "gcp_compute_engine", "ibm_vpc", "vm")
_IBM_SERVICES = ("code_engine", "ibm_cf", "ibm_cos", "ibm_vpc")
_LOCAL_CALL_SECONDS = 7 * 24 * 3600
#: What is left of this machine's memory is for the coordinator and the page cache.
_WORKERS_SHARE = 0.8

_CODE_ENGINE_MEMORY = (1024, 2048, 4096, 8192, 16384, 32768)
#: Of the sizes above, Lithops asks for 1024 as "1G", which to Code Engine is 10**9 bytes.
_CODE_ENGINE_SHARE = 10**9 / 2**30
_LAMBDA_MEMORY = 10240
_LAMBDA_SECONDS = 900
#: How long a job waits for its first worker while the back end says that it has no room.
_START_SECONDS = 90


class Limits(NamedTuple):
    """What a back end offers. A call is one Lithops invocation, which runs one worker."""

    name: str
    remote: bool
    #: The most calls at a time.
    concurrency: int
    #: The longest that a call may run.
    call_seconds: float
    #: The cores that this machine, or its container, may use.
    cores: int
    #: Bytes that a task may use: `worker_memory`, or less if the back end has no more.
    memory: int
    #: MB that the back end reserves and bills for each call, which it may have rounded up.
    billed_memory: int
    #: `memory` in MB, before a default is shrunk to fit more local workers. Profiles are filed under it.
    nominal_memory: int


class Backend(NamedTuple):
    limits: Limits
    #: For Lithops. It holds secrets.
    config: dict[str, Any]
    #: The most MB that any `worker_memory` can get, and a sentence that says why.
    most_memory: float
    memory_note: str

    def with_memory_note(self, message: str) -> str:
        """Adds the note to an error message that advises more `worker_memory` than there is to get."""
        if not (advice := re.search(r"worker_memory(?:=(\d+))?", message)):
            return message
        wanted = int(advice[1]) if advice[1] else self.limits.memory // MB + 1
        return f"{message} {self.memory_note}" if wanted > self.most_memory else message

    def __repr__(self) -> str:
        return f"Backend({self.limits})"


def backend_limits(environment: Environment, worker_memory: int | None = None) -> Limits:
    return find_backend(environment, worker_memory).limits


def find_backend(environment: Environment, worker_memory: int | None) -> Backend:
    config = environment.lithops_config or users_config()
    general = _section(config, "lithops")
    mode = general.get("mode") or ("serverless" if config and LOCALHOST not in config else LOCALHOST)
    name = (
        general.get("backend") or _section(config, mode).get("backend") or _DEFAULT_BACKENDS.get(mode, mode)
    )
    if name == LOCALHOST or environment.in_process:
        return _local(_section(config, LOCALHOST), worker_memory)
    backend = _remote(config, str(name), worker_memory or DEFAULT_WORKER_MEMORY)
    if name == "code_engine":
        # An instance signs in to a trusted profile with this token, which it has only if its job asks.
        profile = environment.input_access.trusted_profile_id or environment.output_access.trusted_profile_id
        backend.config[name].setdefault("compute_resource_token", bool(profile))
    return backend


def users_config() -> dict[str, Any]:
    """Looks where Lithops does, in the same order."""
    source = "LITHOPS_CONFIG"
    named = os.environ.get("LITHOPS_CONFIG_FILE")
    files = [named] if named else [f for f in map(os.path.expanduser, _CONFIG_FILES) if os.path.exists(f)]
    try:
        if source in os.environ:
            return msgspec.json.decode(os.environ[source], type=dict[str, Any])
        if not files:
            return {}
        with open(source := files[0], "rb") as file:
            return msgspec.yaml.decode(file.read(), type=dict[str, Any] | None) or {}
    except OSError as error:
        raise UsageError(f"Cannot read the Lithops configuration in {source}: {error.strerror}.") from None
    except msgspec.DecodeError:
        # The parser's own message would quote the text, secrets and all.
        raise UsageError(f"The Lithops configuration in {source} is not a well-formed mapping.") from None


def _section(config: dict[str, Any], name: str) -> dict[str, Any]:
    section = config.get(name) or {}
    if not isinstance(section, dict):
        raise UsageError(f'"{name}" in the Lithops configuration must be a mapping of settings.')
    return dict(section)


def _count(settings: dict[str, Any], key: str, default: int) -> int:
    value = settings.get(key)
    if value is not None and not (str(value).isdecimal() and int(value) > 0):
        raise UsageError(f"{key} in the Lithops configuration must be a whole number above 0, not {value!r}.")
    return default if value is None else int(value)


def _local(settings: dict[str, Any], worker_memory: int | None) -> Backend:
    """One worker for each core, if all fit in memory. The default `worker_memory` shrinks so that they do."""
    cores = usable_cores()
    room = int(usable_memory() * _WORKERS_SHARE) // MB
    asked = worker_memory or DEFAULT_WORKER_MEMORY
    least = min(worker_memory or LEAST_DEFAULT_WORKER_MEMORY, room)
    concurrency = _count(settings, "worker_processes", min(cores, room // least))
    memory = min(asked, max(least, room // concurrency))
    config = {
        "lithops": {
            "backend": LOCALHOST,
            "storage": LOCALHOST,
            "data_cleaner": False,
            "execution_timeout": _LOCAL_CALL_SECONDS,
            "monitoring_interval": 0.25,
        },
        LOCALHOST: {"version": LOCALHOST_VERSION, "runtime": sys.executable, "worker_processes": concurrency},
    }
    limits = Limits(
        name=LOCALHOST,
        remote=False,
        concurrency=concurrency,
        call_seconds=_LOCAL_CALL_SECONDS,
        cores=cores,
        memory=memory * MB,
        billed_memory=memory,
        nominal_memory=min(asked, room),
    )
    note = f"This machine or container has room for at most {room:,} MB. For more, use a larger one."
    return Backend(limits, config, room, note)


def _remote(config: dict[str, Any], name: str, worker_memory: int) -> Backend:
    config = {section: _section(config, section) for section in ("lithops", name, *config)}
    settings = config[name]
    general = config["lithops"]
    if name not in _VIRTUAL_MACHINES and settings.get("runtime") in (None, "", "default"):
        raise UsageError(f"Lithops' default runtime for {name} has no PyArrow. {image_remedy(name)}")
    for service in (name, general.get("storage")):
        if service in _IBM_SERVICES:
            require_ibm_extra(f"Lithops' {service} back end")
    complete_cloud_settings(config, name)
    memory = _count(settings, "runtime_memory", worker_memory)
    seconds = _count(settings, "runtime_timeout", 3600)
    concurrency = 100
    most_memory = math.inf
    if name == "code_engine":
        most_memory = _CODE_ENGINE_MEMORY[-1]
        memory = _code_engine_size(memory)
        # Lithops gives a whole vCPU no less than 4 GB, and Code Engine gives it no more than 8.
        cpu = settings.setdefault("runtime_cpu", max(1, memory // 8192) if memory >= 4096 else 0.5)
        # A project's quotas.
        concurrency = int(min(128 / float(cpu), 512 * 1024 / memory, 250))
    elif name == "aws_lambda":
        most_memory = _LAMBDA_MEMORY
        memory = min(memory, _LAMBDA_MEMORY)
        seconds = min(seconds, _LAMBDA_SECONDS)
        concurrency = 1000
    elif name == "k8s":
        settings.setdefault("runtime_cpu", 1)
    elif name not in ("singularity", *_VIRTUAL_MACHINES):
        seconds = _count(settings, "runtime_timeout", 300)
    if settings.get("runtime_memory"):
        most_memory = memory
    concurrency = _count(settings, "max_workers", concurrency)
    settings.update(runtime_memory=memory, runtime_timeout=seconds, max_workers=concurrency)
    settings["start_timeout"] = _count(settings, "start_timeout", _START_SECONDS)
    if name not in _VIRTUAL_MACHINES:
        # A call's memory is for one worker.
        settings["worker_processes"] = general["chunksize"] = 1
    general.update(backend=name, data_cleaner=False, execution_timeout=seconds)
    usable = min(memory, worker_memory)
    note = f"A call has at most {most_memory:,} MB, set by {name} or by the Lithops connection or config."
    if name == "code_engine":
        real = int(memory * _CODE_ENGINE_SHARE)
        usable = min(real, worker_memory)
        note = f"Code Engine's size of {memory:,} MB holds only {real:,} MB. {note}"
        most_memory = real
    limits = Limits(
        name=name,
        remote=True,
        concurrency=concurrency,
        call_seconds=seconds - TIMEOUT_MARGIN,
        cores=usable_cores(),
        memory=usable * MB,
        billed_memory=memory,
        nominal_memory=usable,
    )
    return Backend(limits, config, most_memory, note)


def _code_engine_size(memory: int) -> int:
    """Returns the size that `memory` names, or else the least that holds so many MB."""
    fitting = (size for size in _CODE_ENGINE_MEMORY if size == memory or size * _CODE_ENGINE_SHARE >= memory)
    return next(fitting, _CODE_ENGINE_MEMORY[-1])


def image_remedy(backend: str) -> str:
    return (
        f"Build the worker image with `serverless-sort build-worker --backend {backend} IMAGE`, and name it "
        "as the runtime in the Lithops connection or configuration."
    )


def identity_note(config: dict[str, Any]) -> str:
    """Says whose rights remote workers have, for an error about those rights."""
    return f"Workers use the coordinator's keys, or if it has none {own_identity(config)}."


def own_identity(config: dict[str, Any]) -> str:
    name = config["lithops"]["backend"]
    if name == "aws_lambda":
        role = config[name].get("execution_role") or config["aws"]["execution_role"]
        return f"the execution role {role}"
    if name == "k8s":
        return f"the service account {config[name].get('service_account', 'default')} (k8s.service_account)"
    return "their own identity"
