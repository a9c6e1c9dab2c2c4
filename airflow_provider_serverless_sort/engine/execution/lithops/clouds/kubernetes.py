"""Kubernetes: runs each launch as an Indexed Job, and reads from its pods why a call has failed.

Lithops would have pods ask a master pod which call to run. All jobs share that pod, it dies after a while,
and a call is lost whenever it takes over 0.1 s to answer. A pod's index says the same without it.
"""

import json
import os
from typing import Any

import urllib3
from kubernetes.client import ApiException
from kubernetes.config import ConfigException

from ....errors import AccessDenied, JobFailed, SortError, UsageError
from ..boot import lithops_internals
from .cloud import REQUEST_SECONDS, Cloud, Inspection, Obstacle, Reporter

_INDEX = "batch.kubernetes.io/job-completion-index"
_PULL_ERRORS = ("ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName")
#: The events with which Cluster Autoscaler and Karpenter say that a node is on its way.
_NODE_IS_COMING = ("Nominated", "TriggeredScaleUp")
_MAKE_ROOM = "Make room in the namespace or the cluster, or lower worker_memory or k8s.runtime_cpu."


class Kubernetes(Cloud):
    def __init__(self, config: dict[str, Any], reporter: Reporter) -> None:
        super().__init__(config, reporter)
        self._account = self.settings.get("service_account")
        self._namespace = ""
        self._core: Any = None
        self._batch: Any = None

    def prepare(self, executor: Any) -> None:
        namespace, self._core, self._batch = lithops_internals.kubernetes_clients(executor)
        # Lithops would prefer the namespace of the kubeconfig's context to the one that was asked for.
        self._namespace = self.settings.get("namespace", namespace)
        lithops_internals.adapt_kubernetes(executor, self._namespace, self._create_job)

    def inspect(self, executor: Any, calls: list[int], has_started: bool) -> Inspection:
        name = lithops_internals.batch_job_name(executor)
        try:
            status = self._call(self._batch.read_namespaced_job, name=name)["status"]
        except ApiException as error:
            if error.status != 404:
                raise
            return Inspection(dict.fromkeys(calls, f"Its Job, {name}, was deleted."))
        ended = dict.fromkeys(_indexes(status.get("failedIndexes", "")) & set(calls), "Its pod was deleted.")
        for condition in status.get("conditions", []):
            if (condition["type"], condition["status"]) == ("Failed", "True"):
                ended = dict.fromkeys(calls, f"Its Job has failed: {condition.get('message')}") | ended
        if has_started and not ended:
            return Inspection()
        pods = self._call(self._core.list_namespaced_pod, label_selector=f"job-name={name}")["items"]
        obstacle = None
        for pod in pods:
            index = int(pod["metadata"]["annotations"][_INDEX])
            if pod["status"]["phase"] == "Failed" and index in calls:
                exit_state = _container_state(pod, "terminated")
                last_line = exit_state.get("message", "").strip().rpartition("\n")[2]
                ended[index] = _why_it_failed(pod, last_line)
                obstacle = obstacle or self.obstacle_of_exit(exit_state.get("exitCode", 0), last_line)
        if not (has_started or ended):
            obstacle = self._why_pending(name, pods)
        return Inspection(ended, obstacle)

    def explain(self, error: Exception) -> SortError | None:
        if isinstance(error, ConfigException):
            path = self.settings.get("kubecfg_path") or os.environ.get("KUBECONFIG") or "~/.kube/config"
            return UsageError(
                f"There is no usable kubeconfig in {path}, and this is not a pod: {error} Set KUBECONFIG, or "
                "k8s.kubecfg_path in the Lithops connection's config."
            )
        if isinstance(error, urllib3.exceptions.MaxRetryError):
            return JobFailed(f"Cannot reach the Kubernetes API: {error}. Check the kubeconfig's context.")
        if not isinstance(error, ApiException) or error.status not in (400, 401, 403, 404, 422):
            return super().explain(error)
        message = f"Kubernetes refuses the request in the namespace {self._namespace}: {_message_of(error)}."
        if "quota" in message:
            return JobFailed(f"{message} Raise the quota, or delete finished Jobs.")
        if error.status in (401, 403):
            return AccessDenied(
                f"{message} Check the kubeconfig's credentials, and allow the coordinator to create, get and "
                "delete jobs, to list pods and events, and to create secrets."
            )
        return UsageError(f"{message} Check k8s.namespace and the other k8s settings.")

    def _create_job(self, job: dict[str, Any], payload: str) -> None:
        """Credentials go in a Secret of the same name, since more people may read Jobs and pods."""
        name = job["metadata"]["name"]
        login = self.registry_login()
        spec = job["spec"]
        spec["completionMode"] = "Indexed"
        spec["completions"] = spec["parallelism"]
        # A pod that fails must not take the others with it. Clusters before 1.29 know only the second limit,
        # and start such a pod again, which then finds that its work has gone to another.
        spec["backoffLimitPerIndex"] = 0
        spec["backoffLimit"] = 2**31 - 1
        pod = spec["template"]["spec"]
        pod["imagePullSecrets"] = [{"name": name}] if login else []
        if self._account:
            pod["serviceAccountName"] = self._account
        [container] = pod["containers"]
        container["command"] = lithops_internals.CONTAINER_COMMAND
        container["args"] = lithops_internals.CONTAINER_ARGUMENTS
        reference = {"secretKeyRef": {"name": name, "key": "payload"}}
        container["env"] = [{"name": "PAYLOAD", "valueFrom": reference}]
        container["terminationMessagePolicy"] = "FallbackToLogsOnError"
        # A node that has the image only checks its digest. Otherwise it would miss a rebuild under one tag.
        container["imagePullPolicy"] = self.settings.get("image_pull_policy", "Always")
        created = self._call(self._batch.create_namespaced_job, body=job)
        self._call(self._core.create_namespaced_secret, body=_secret_of(created, payload, login))

    def _why_pending(self, job: str, pods: list[dict[str, Any]]) -> Obstacle | None:
        if not pods:
            warning = _last_warning(self._events(job)) or "its Job has made no pod"
            return self.no_room(warning, "Check the namespace's quota and policies, and k8s.service_account.")
        if any(pod["status"]["phase"] != "Pending" for pod in pods):
            return None
        # A pod that has a node is the nearest to starting.
        pod = max(pods, key=lambda pod: "nodeName" in pod["spec"])
        waiting = _container_state(pod, "waiting")
        if waiting.get("reason") in _PULL_ERRORS:
            return self.cannot_pull(f"{waiting['reason']}: {waiting.get('message', '')}")
        events = self._events(pod["metadata"]["name"])
        if "nodeName" in pod["spec"]:
            warning = waiting.get("message") or _last_warning(events)
            return self.no_room(warning, "See `kubectl describe pod`.") if warning else None
        if any(event.get("reason") in _NODE_IS_COMING for event in events):
            return None
        reasons = [condition.get("message") for condition in pod["status"].get("conditions", [])]
        return self.no_room(next(filter(None, reasons), "no node has taken its pods"), _MAKE_ROOM)

    def _events(self, name: str) -> list[dict[str, Any]]:
        try:
            found = self._call(self._core.list_namespaced_event, field_selector=f"involvedObject.name={name}")
        except ApiException as error:
            if error.status != 403:
                raise
            return []
        return list(found["items"])

    def _call(self, request: Any, **arguments: Any) -> Any:
        """Returns the answer as plain JSON. The client's own classes take long to build for many pods."""
        response = request(
            namespace=self._namespace, _preload_content=False, _request_timeout=REQUEST_SECONDS, **arguments
        )
        return json.loads(response.data)


def _secret_of(job: dict[str, Any], payload: str, login: dict[str, str] | None) -> dict[str, Any]:
    """The Job owns this Secret, so the cluster deletes both even if the coordinator's machine is lost."""
    name = job["metadata"]["name"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
    data = {"payload": payload}
    secret = {"metadata": {"name": name, "ownerReferences": [owner]}, "immutable": True, "stringData": data}
    if login:
        account = {"username": login["username"], "password": login["password"]}
        data[".dockerconfigjson"] = json.dumps({"auths": {login["server"]: account}})
        secret["type"] = "kubernetes.io/dockerconfigjson"
    return secret


def _indexes(ranges: str) -> set[int]:
    """Reads a list such as "1,3-5"."""
    bounds = [part.split("-") for part in ranges.split(",") if part]
    return {index for pair in bounds for index in range(int(pair[0]), int(pair[-1]) + 1)}


def _container_state(pod: dict[str, Any], state: str) -> dict[str, Any]:
    states = (container["state"].get(state, {}) for container in pod["status"].get("containerStatuses", []))
    return next(filter(None, states), {})


def _why_it_failed(pod: dict[str, Any], last_line: str) -> str:
    status = pod["status"]
    reason = status.get("reason") or _container_state(pod, "terminated").get("reason")
    if reason == "OOMKilled":
        return "Its pod ran out of memory. Raise worker_memory."
    return f"Its pod has failed ({reason}). {status.get('message') or last_line}".strip()


def _last_warning(events: list[dict[str, Any]]) -> str:
    """The latest event's message, if it is a warning. An earlier one, such as a wait for a node, is over."""
    return str(events[-1].get("message", "")) if events and events[-1].get("type") == "Warning" else ""


def _message_of(error: Any) -> str:
    try:
        return str(json.loads(error.body)["message"])
    except (KeyError, TypeError, ValueError):
        return str(error.reason)
