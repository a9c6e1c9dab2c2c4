"""A Code Engine job run, whose instances are containers on this machine."""

import subprocess
import threading
from collections import Counter
from collections.abc import Callable

from tests.support.code_engine_rules import JobRun
from tests.support.containers import exit_code

#: Starts the instance with this index. Otherwise returns why it failed, or None if it stays pending.
Starter = Callable[[JobRun, int], subprocess.Popen | str | None]


class Run:
    def __init__(self, spec: JobRun, start: Starter) -> None:
        #: The API's `indices_details`.
        self.details = {index: {"status": "pending", "retries": 0} for index in spec.indices()}
        #: The latest container of each index. A test may kill one, which then counts as out of memory.
        self.containers: dict[int, subprocess.Popen] = {}
        self._spec = spec
        self._start = start
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise)
        self._thread.start()

    def status(self) -> dict:
        """The fields of the API's job run that say how it is going."""
        details = {str(index): dict(instance) for index, instance in self.details.items()}
        counts = Counter(instance["status"] for instance in details.values())
        if counts["running"]:
            status = "running"
        elif counts["pending"]:
            status = "pending"
        else:
            status = "failed" if counts["failed"] else "completed"
        totals = {state: counts[state] for state in ("pending", "running", "succeeded", "failed", "unknown")}
        summary = totals | {"requested": len(details), "indices_details": details}
        return {"status": status, "status_details": summary}

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        for container in self.containers.values():
            container.kill()
            container.wait()

    def _supervise(self) -> None:
        while not self._stopping.wait(0.1):
            for index, instance in self.details.items():
                if instance["status"] == "pending":
                    self._try_to_start(index, instance)
                elif instance["status"] == "running" and self.containers[index].poll() is not None:
                    self._note_exit(instance, exit_code(self.containers[index]))

    def _try_to_start(self, index: int, instance: dict) -> None:
        started = self._start(self._spec, index)
        if isinstance(started, str):
            self._note_failure(instance, started)
        elif started:
            self.containers[index] = started
            instance["status"] = "running"

    def _note_exit(self, instance: dict, code: int) -> None:
        if code:
            self._note_failure(instance, "OOMKilled" if code == 137 else f"ContainerExitedCode{code}")
        else:
            instance["status"] = "succeeded"

    def _note_failure(self, instance: dict, reason: str) -> None:
        instance["last_failure_reason"] = reason
        if instance["retries"] < self._spec.scale_retry_limit:
            instance.update(status="pending", retries=instance["retries"] + 1)
        else:
            instance["status"] = "failed"
