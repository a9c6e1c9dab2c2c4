"""A scheduler and a kubelet in one thread, which runs a namespace's pods as containers on this machine."""

import base64
import contextlib
import json
import subprocess
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import requests

from tests.support.containers import Login, Registry, WorkerImage, exit_code

_SYNC_SECONDS = 0.25


class Kubelet:
    """Pods are the API's own JSON. They are killed with no grace."""

    def __init__(self, request: Callable[..., dict], namespace: str, image: WorkerImage, logs: Path) -> None:
        self.registry = Registry()
        #: Pods for which this is true stay pending, as in a cluster that has no room for them.
        self.is_unschedulable: Callable[[dict], bool] = lambda pod: False
        #: Pods for which this is true have a node, which is still pulling their image.
        self.is_pulling: Callable[[dict], bool] = lambda pod: False
        #: Every pod that was started, by name.
        self.started: dict[str, dict] = {}
        #: A folder with each container's output, under its pod's name.
        self.logs = logs
        self._request = request
        self._namespace = f"/api/v1/namespaces/{namespace}"
        self._image = image
        self._containers: dict[str, subprocess.Popen] = {}
        #: Why a container was killed: "Evicted" or "OOMKilled".
        self._reasons: dict[str, str] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def kill(self, name: str, reason: str) -> None:
        self._reasons[name] = reason
        self._containers[name].kill()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        for container in self._containers.values():
            container.kill()
            container.wait()

    def _run(self) -> None:
        while not self._stopping.wait(_SYNC_SECONDS):
            pods = {pod["metadata"]["name"]: pod for pod in self._request("GET", self._pods())["items"]}
            for name in self._containers.keys() - pods.keys():
                self._containers[name].kill()
            for name, pod in pods.items():
                # The pod may have gone since it was listed, or need a secret that is not there yet.
                with contextlib.suppress(requests.HTTPError):
                    self._sync(name, pod)

    def _sync(self, name: str, pod: dict) -> None:
        phase = pod["status"]["phase"]
        deleted = "deletionTimestamp" in pod["metadata"]
        if phase == "Running":
            if deleted:
                self._containers[name].kill()
            if self._containers[name].poll() is not None:
                self._report_end(name, pod)
        elif deleted and phase == "Pending":
            self._set_status(name, phase="Failed")
        elif deleted:
            self._request("DELETE", self._pods(name) + "?gracePeriodSeconds=0")
        elif phase == "Pending" and self._schedule(name, pod) and self._pull(name, pod):
            self._start(name, pod)

    def _schedule(self, name: str, pod: dict) -> bool:
        if "nodeName" in pod["spec"]:
            return True
        if self.is_unschedulable(pod):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            message = "0/1 nodes are available: 1 Insufficient memory."
            self._set_status(name, conditions=[condition | {"message": message}])
            return False
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": "node"}}
        self._request("POST", self._pods(name, "binding"), binding)
        return True

    def _pull(self, name: str, pod: dict) -> bool:
        if self.is_pulling(pod):
            return False
        image = pod["spec"]["containers"][0]["image"]
        if not (error := self.registry.pull_error(image, self._logins(pod))):
            return True
        waiting = {"reason": "ErrImagePull", "message": error}
        if pod["status"].get("containerStatuses"):
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}": {error}'}
        self._set_status(name, containerStatuses=_container_statuses(pod, waiting=waiting))
        return False

    def _logins(self, pod: dict) -> list[Login]:
        """The logins that the pod's pull secrets hold for the registry of its image."""
        server = pod["spec"]["containers"][0]["image"].partition("/")[0]
        logins = []
        for reference in pod["spec"].get("imagePullSecrets", []):
            with contextlib.suppress(requests.HTTPError, KeyError):
                login = json.loads(self._secret(reference["name"], ".dockerconfigjson"))["auths"][server]
                logins.append((login["username"], login["password"]))
        return logins

    def _start(self, name: str, pod: dict) -> None:
        container = pod["spec"]["containers"][0]
        variables = {item["name"]: self._value(item, pod) for item in container.get("env", [])}
        command = container["command"] + container.get("args", [])
        running = _container_statuses(pod, running={"startedAt": _now()})
        self._set_status(name, phase="Running", startTime=_now(), containerStatuses=running)
        self._containers[name] = self._image.start(command, variables, self.logs / name, mounts={})
        self.started[name] = pod

    def _value(self, variable: dict, pod: dict) -> str:
        match variable.get("valueFrom"):
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self._secret(name, key)
            case {"fieldRef": {"fieldPath": path}}:
                # Such as metadata.name, or metadata.labels['job-name'].
                fields, _, key = path.removesuffix("']").partition("['")
                section, field = fields.split(".")
                return pod[section][field][key] if key else pod[section][field]
        return variable.get("value", "")

    def _secret(self, name: str, key: str) -> str:
        secret = self._request("GET", f"{self._namespace}/secrets/{name}")
        return base64.b64decode(secret["data"][key]).decode()

    def _report_end(self, name: str, pod: dict) -> None:
        code = exit_code(self._containers[name])
        reason = self._reasons.get(name, "Error" if code else "Completed")
        status: dict = {"phase": "Failed" if code else "Succeeded"}
        if reason == "Evicted":
            disruption = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
            message = "The node was low on resource: memory."
            status |= {"reason": reason, "message": message, "conditions": [disruption]}
            reason = "Error"
        terminated = {"exitCode": code, "reason": reason, "finishedAt": _now()}
        if code and pod["spec"]["containers"][0]["terminationMessagePolicy"] == "FallbackToLogsOnError":
            terminated["message"] = (self.logs / name).read_text()[-2048:]
        self._set_status(name, containerStatuses=_container_statuses(pod, terminated=terminated), **status)

    def _set_status(self, name: str, **status) -> None:
        self._request("PATCH", self._pods(name, "status"), {"status": status})

    def _pods(self, *names: str) -> str:
        return "/".join([self._namespace, "pods", *names])


def _container_statuses(pod: dict, **state: dict) -> list[dict]:
    container = pod["spec"]["containers"][0]
    status = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
    return [status | {"ready": "running" in state, "state": state}]


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
