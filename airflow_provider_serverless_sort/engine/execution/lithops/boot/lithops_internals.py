"""Every use of a private or undocumented name or behaviour of Lithops 3.9. A test pins each one.

Processes load this as they start, and containers get its text with their call. So it imports nothing of this
package, and Lithops only when needed.
"""

import contextlib
import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any, NoReturn

#: This version of the localhost back end starts one interpreter, the runner, for a whole `map`. As on other
#: back ends, each call is a process forked for it alone, so a worker may be killed or call `os._exit`.
LOCALHOST_VERSION = 1
#: Lithops ends a remote function this many seconds before its call's time is up.
TIMEOUT_MARGIN = 5
#: What `error_of` names for a call whose process was killed.
KILLED = "builtins.MemoryError"

#: What a container on Kubernetes or Code Engine runs in place of Lithops' entry point. The variable PAYLOAD
#: holds the calls and Lithops' configuration, keys included.
CONTAINER_COMMAND = ["python3"]
CONTAINER_ARGUMENTS = [
    "-c",
    "import base64, json, os; payload = json.loads(base64.b64decode(os.environ.pop('PAYLOAD'))); "
    "exec(payload.pop('program')); run_in_container(payload)",
]
#: Its exit codes, from sysexits.h, for when it cannot report through Lithops' bucket.
EXIT_UNREACHABLE = 69
EXIT_REFUSED = 77
EXIT_WRONG_IMAGE = 78
_DOWNLOAD_SECONDS = 60

#: The storage back ends whose `get_client` returns an S3 client.
S3_STORAGE = ("aws_s3", "ceph", "ibm_cos", "minio")
_PRELOAD_VARIABLE = "SERVERLESS_SORT_MODULES"
_HOME_VARIABLE = "SERVERLESS_SORT_HOME"


def launcher_variables(private_folder: str, preload: Sequence[str]) -> dict[str, str]:
    """Returns the environment of a process that calls Lithops, and keeps its files in `private_folder`.

    A local runner imports the modules in `preload` once, before it forks the calls.
    """
    # Lithops would take these for the state of an executor that it is running under.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("__LITHOPS")}
    paths = [os.path.abspath(path) for path in sys.path]
    if preload:
        variables[_PRELOAD_VARIABLE] = " ".join(preload)
        paths.insert(0, os.path.dirname(__file__))
    else:
        # Last, so that any other sitecustomize module still runs.
        paths.append(os.path.dirname(__file__))
    home = os.path.expanduser("~")
    if not os.access(home, os.W_OK):
        # Lithops insists on a cache in the home folder, whose path it fixes on import.
        variables |= {"HOME": private_folder, _HOME_VARIABLE: home}
    # With a safe path, a runner imports the installed Lithops and not an uncompiled copy beside it.
    return variables | {"TMPDIR": private_folder, "PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(paths)}


def import_lithops() -> None:
    """Imports Lithops, and then restores the home folder if `launcher_variables` replaced it."""
    import_module("lithops")
    if home := os.environ.pop(_HOME_VARIABLE, None):
        os.environ["HOME"] = home


def stop_sharing_ibm_tokens(config: dict[str, Any]) -> None:
    """Lithops keeps IBM tokens in files that anyone can read, and reuses them whatever the API key is."""
    if any(section.startswith(("ibm", "code_engine")) for section in config):
        # Without IBM's libraries there are no tokens, and such a section is unused.
        with contextlib.suppress(ModuleNotFoundError):
            managers = import_module("lithops.util.ibm_token_manager")
            managers.COSTokenManager.TOKEN_FILE = managers.IAMTokenManager.TOKEN_FILE = None


def adapt_storage(config: dict[str, Any]) -> None:
    """Makes this process's clients for Lithops' bucket use `region`, `encryption`, `kms_key_id` and
    `iam_endpoint`, and renew their IBM token. `config` has Lithops' defaults.
    """
    if (name := config["lithops"]["storage"]) not in S3_STORAGE:
        return
    settings = config.get(name, {})
    module: Any = import_module(f"lithops.storage.backends.{name}")
    connect = module.StorageBackend
    if name != "aws_s3":
        # The SDKs would send each object in chunks with a checksum at the end, which some stores refuse.
        os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    if name == "minio" and settings.get("region"):
        import_module("boto3").setup_default_session(region_name=settings["region"])
    encryption = {}
    if settings.get("encryption") or settings.get("kms_key_id"):
        encryption["ServerSideEncryption"] = settings.get("encryption") or "aws:kms"
    if settings.get("kms_key_id"):
        encryption["SSEKMSKeyId"] = settings["kms_key_id"]
    tokens: Any = None
    if name == "ibm_cos" and "access_key_id" not in settings:
        key = settings.get("api_key") or settings["iam_api_key"]
        tokens = import_module("ibm_cloud_sdk_core").IAMTokenManager(key, url=settings.get("iam_endpoint"))

    def encrypt(params: dict[str, Any], **_: Any) -> None:
        params.update(encryption)

    def authorise(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {tokens.get_token()}"

    def adapted(section: dict[str, Any]) -> Any:
        if tokens:
            # Lithops asks IAM's public endpoint for a token, unless it has one that it takes for fresh.
            backend = connect(section | {"token": "replaced", "token_expiry_time": time.time() + 3600})
            backend.get_client().meta.events.register("before-send.s3", authorise)
        else:
            backend = connect(section)
        backend.get_client().meta.events.register("before-parameter-build.s3.PutObject", encrypt)
        return backend

    module.StorageBackend = adapted


def preload_in_runner() -> None:
    """Imports the task modules if this process is Lithops' local runner."""
    if "run_job" not in sys.orig_argv or _PRELOAD_VARIABLE not in os.environ:
        return
    modules = os.environ.pop(_PRELOAD_VARIABLE).split()
    # Programs that tasks start should not inherit it.
    del os.environ["PYTHONSAFEPATH"]
    gc.disable()
    # An import that fails here fails again inside the call, from where the error reaches the coordinator.
    with contextlib.suppress(Exception):
        for module in modules:
            import_module(module)
    gc.freeze()
    gc.enable()


@contextlib.contextmanager
def without_copying_lithops() -> Iterator[None]:
    """Keeps a new local executor from copying all of Lithops, which would be a fifth of our start-up.

    It skips the copy when it is inside a worker and finds its runner in place.
    """
    import lithops

    runner = os.path.join(os.path.dirname(lithops.__file__), "localhost", "v1", "runner.py")
    with contextlib.suppress(OSError):
        os.symlink(runner, os.path.join(lithops.constants.LITHOPS_TEMP_DIR, "localhost-runner-v1.py"))
    os.environ[lithops.constants.WORKER_ENV] = "True"
    try:
        yield
    finally:
        del os.environ[lithops.constants.WORKER_ENV]


def is_runner_of(executor: Any, command_line: Sequence[str]) -> bool:
    return f"{executor.executor_id}-" in " ".join(command_line)


def is_waiting(future: Any) -> bool:
    """Whether the call has yet to start. The executor's own thread keeps this up to date, without `wait`."""
    return bool(future.invoked)


def is_running(future: Any) -> bool:
    return bool(future.running)


def has_ended(future: Any) -> bool:
    return bool(future.ready or future.done)


def error_of(future: Any) -> tuple[str, str]:
    """Returns the class and the message of an ended call's error, or two empty strings."""
    try:
        future.status()
    except BaseException as error:
        return f"{type(error).__module__}.{type(error).__qualname__}", str(error)
    return "", ""


def kill_calls(executor: Any) -> None:
    """Leaving an executor's `with` block kills its calls, where the back end can."""
    executor.__exit__(None, None, None)


def job_prefixes(executor: Any) -> list[str]:
    """Where in Lithops' bucket the executor keeps its functions, arguments and results."""
    return [f"lithops.jobs/{executor.executor_id}{ending}" for ending in "-/"]


def remove_earlier_code(package_folder: str) -> None:
    """Lithops unpacks our code anew for each `map`, which in time would fill a Lambda sandbox's /tmp."""
    import shutil

    root = import_module("lithops.constants").MODULES_DIR
    for entry in os.scandir(root):
        if not package_folder.startswith(entry.path + os.sep):
            shutil.rmtree(entry.path, ignore_errors=True)


def run_in_container(payload: dict[str, Any]) -> None:
    """Runs the call that has this container's index. If it cannot, it prints why and exits with a code."""

    def leave(code: int, reason: object) -> NoReturn:
        print(reason, file=sys.stderr, flush=True)
        os._exit(code)

    try:
        versions = f"Python {sys.version_info[0]}.{sys.version_info[1]} and Lithops "
        versions += import_module("lithops").__version__
        if versions != payload["versions"]:
            leave(EXIT_WRONG_IMAGE, f"it has {versions}, and the coordinator {payload['versions']}")
        if endpoint := (store := payload["config"].get("ibm_cos", {})).get("worker_endpoint"):
            store["private_endpoint"] = endpoint
        if "private_endpoint" in store:
            # Lithops would download the call through the coordinator's endpoint.
            store["endpoint"] = store["private_endpoint"]
        adapt_storage(payload["config"])
        handler = import_module("lithops.worker.handler")
    except ImportError as error:
        leave(EXIT_WRONG_IMAGE, error)
    index = int(os.environ.get("JOB_COMPLETION_INDEX") or os.environ["JOB_INDEX"])
    for name in ("call_ids", "data_byte_ranges"):
        payload[name] = [payload[name][index]]
    signal.signal(signal.SIGALRM, lambda *_: leave(EXIT_UNREACHABLE, f"no answer in {_DOWNLOAD_SECONDS} s"))
    signal.alarm(_DOWNLOAD_SECONDS)
    try:
        call = handler.create_job(payload)
        signal.alarm(0)
        [call.call_id] = call.call_ids
        [call.data] = call.data
        # Lithops' `function_handler` would swallow a failure to report.
        handler.prepare_and_run_task(call)
    except Exception as error:
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if kinds & {"ConnectionError", "HTTPClientError"}:
            leave(EXIT_UNREACHABLE, error)
        if kinds & {"ApiException", "ClientError", "NoCredentialsError"}:
            leave(EXIT_REFUSED, error)
        raise


def _start_containers_ourselves(executor: Any) -> None:
    """Sends this file with the calls, so that containers start with `run_in_container`.

    That checks the versions too. Lithops would run an extra container for it, whose name clashes between
    jobs that start together, and which gives no reason when it fails.
    """
    backend = executor.compute_handler.backend
    python = f"{sys.version_info[0]}.{sys.version_info[1]}"
    lithops = import_module("lithops").__version__
    with open(__file__) as file:
        extra = {"program": file.read(), "versions": f"Python {python} and Lithops {lithops}"}
    invoke = backend.invoke
    backend.invoke = lambda image, memory, payload: invoke(image, memory, payload | extra)
    executor.invoker.select_runtime = lambda *_: {
        "preinstalls": [],
        "runtime_timeout": executor.invoker.runtime_info["runtime_timeout"],
    }


def batch_job_name(executor: Any) -> str:
    """The name of the Kubernetes Job, or the Code Engine job run, of the executor's `map`."""
    return f"lithops-{executor.futures[0].job_key.lower()}"


def kubernetes_clients(executor: Any) -> tuple[str, Any, Any]:
    """Returns the namespace, a CoreV1Api and a BatchV1Api."""
    backend = executor.compute_handler.backend
    return backend.namespace, backend.core_api, type(backend.batch_api)()


def adapt_kubernetes(
    executor: Any, namespace: str, create_job: Callable[[dict[str, Any], str], None]
) -> None:
    """Leaves out the master pod, and hands the Job's manifest and the payload to `create_job`."""

    def create(namespace: str, body: dict[str, Any]) -> None:
        [container] = body["spec"]["template"]["spec"]["containers"]
        [payload] = (variable["value"] for variable in container.pop("env") if variable["name"] == "DATA")
        create_job(body, payload)

    _start_containers_ourselves(executor)
    backend = executor.compute_handler.backend
    backend.namespace = namespace
    backend._start_master = lambda image: ""
    backend.batch_api.create_namespaced_job = create


def code_engine_client(executor: Any) -> Any:
    """Returns the executor's CodeEngineV2, which has sent nothing yet."""
    executor.compute_handler.backend._create_code_engine_client()
    return executor.compute_handler.backend.ce_client


def code_engine_project(executor: Any) -> str:
    """Returns the project's id. Creates the project if need be, and waits until it is ready."""
    executor.compute_handler.backend._get_or_create_namespace()
    return str(executor.compute_handler.backend.project_id)


def adapt_code_engine(executor: Any, project_id: str, job_definition: str) -> None:
    """Makes Lithops run this job definition, with the payload in a secret and not in a config map."""

    def create_secret(name: str, payload: dict[str, Any]) -> str:
        text = import_module("lithops.utils").dict_to_b64str(payload)
        backend.ce_client.create_secret(project_id, format="generic", name=name, data={"payload": text})
        return name

    _start_containers_ourselves(executor)
    backend = executor.compute_handler.backend
    backend._create_config_map = create_secret
    backend._delete_config_map = lambda name: backend.ce_client.delete_secret(project_id, name)
    backend._build_job_env_variables = lambda action, name: [
        {"type": "secret_key_reference", "name": "PAYLOAD", "reference": name, "key": "payload"}
    ]
    backend.project_id = project_id
    backend._get_or_create_namespace = lambda **_: project_id
    backend._format_jobdef_name = lambda *_: job_definition
    backend._job_def_exists = lambda name: True


def aws_session(executor: Any) -> Any:
    return executor.compute_handler.backend.aws_session


def ecr_repository(image: str, settings: dict[str, Any], lithops_version: str) -> str:
    """The repository in which Lithops looks for a Lambda image. `image` has no tag."""
    user = str(settings["user_id"]).partition(":")[0][-4:]
    words = ["lithops", "v" + lithops_version.replace(".", ""), user]
    if settings.get("namespace"):
        words.append(str(settings["namespace"]))
    return f"{'_'.join(words)}/{image}".lower()


def function_prefix(executor: Any) -> str:
    """The name that Lithops would give the function, without the hash at its end."""
    name = str(executor.compute_handler.backend._format_function_name(*_runtime(executor)))
    return name[: name.rindex("-") + 1]


def adapt_lambda(
    executor: Any,
    name: str,
    wait_until_created: Callable[[], None],
    call_and_wait: Callable[[dict[str, Any]], Any],
    invoke: Callable[[dict[str, Any]], str],
) -> None:
    """Makes Lithops use the function `name`, never change it, and reach it through these functions."""
    backend = executor.compute_handler.backend
    backend._format_function_name = lambda *_: name
    backend._update_function = lambda *_: None
    backend._wait_for_function_deployed = lambda _: wait_until_created()
    backend._generate_runtime_meta = lambda *_: call_and_wait({"get_metadata": {}})
    backend.invoke = lambda image, memory, payload: invoke(payload)


def deploy_runtime(executor: Any, again: bool) -> None:
    """Creates the function if Lithops has no record of it, or if `again` is set.

    Raises a plain Exception if its image has another Python or Lithops.
    """
    image, memory = _runtime(executor)
    if again:
        key = executor.compute_handler.backend.get_runtime_key(image, memory)
        executor.invoker._deploy_runtime(key, memory)
    executor.invoker.select_runtime("M000", memory)


def empty_call(payload: dict[str, Any]) -> dict[str, Any]:
    """Returns a call that reads and writes Lithops' bucket like this one, but has no argument to run with."""
    return payload | {"job_id": "P000", "data_key": None, "data_byte_strs": [b""]}


def failure_in_log(log: str) -> str:
    """Returns the error that kept a call from reporting, which Lithops only logs, or an empty string."""
    return log.partition(" failed to run task ")[2].partition(": ")[2].partition("\n")[0]


def _runtime(executor: Any) -> tuple[str, int]:
    return executor.invoker.runtime_name, executor.invoker.runtime_info["runtime_memory"]
