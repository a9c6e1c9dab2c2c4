"""Seeded sorts that each meet a random mix of faults. For a long run:

python -m tests.engine.execution.fault_run FIRST_SEED COUNT
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter

import psutil

from tests.engine.execution.scripted import is_gone, wait_for
from tests.support.shaped_store import Faults, Shape, ShapedStore, Stall

EARLIER = b"id,text\n0,the earlier output\n"
_HANG_SECONDS = 120
_SORT = """
import json, sys
from airflow_provider_serverless_sort import engine
try:
    print(json.dumps(engine.sort(**json.loads(sys.argv[1])).summary()))
except engine.SortError as error:
    print(json.dumps({"error": type(error).__name__, "message": str(error)}))
"""

#: The requests that show that a job has reached each phase.
_PHASES = {
    "start": r"\.board",
    "map": r"/status/",
    "shuffle": r"PUT .*-map/",
    "reduce": r"GET .*-map/",
    "commit": r"(PUT|POST) .*/out/.*(sorted|part-)",
}
FAULTS = ("kill worker", "kill coordinator", "straggler", "storage errors", "suspend worker", "change input")


class Trial:
    def __init__(self, store: ShapedStore, seed: int) -> None:
        self.store, self.seed, self.pick = store, seed, random.Random(seed)
        pick = self.pick
        self.fault, self.phase = FAULTS[seed % len(FAULTS)], pick.choice(list(_PHASES))
        self.root = f"s3://bucket/{seed}/"
        self.output = self.root + pick.choice(["out/sorted.csv", "out/parts/"])
        self.rows = [b'%d,"row\n%d"\n' % (pick.randrange(500), n) for n in range(pick.randint(500, 5000))]
        self.options = {
            "input_path": self.root + "in.csv",
            "output_path": self.output,
            "key": "id",
            "num_mappers": pick.randint(2, 5),
            "num_reducers": pick.randint(2, 4),
            "asynchronous": pick.random() < 0.8,
            "job_id": f"job-{seed}",
        }
        self.slots = pick.randint(2, 3)
        self.struck = False
        self.family: set[psutil.Process] = set()

    def run(self) -> Counter:
        """Checks every guarantee, and returns what happened."""
        store, happened = self.store, Counter([self.fault])
        store.put(self.root + "in.csv", b"id,text\n" + b"".join(self.rows))
        if not self.output.endswith("/"):
            store.put(self.output, EARLIER)
        before = self._output()
        store.reshape(self._shape())
        result = self._sort(strike=True)
        happened["storage faults"] = sum(store.counts()[kind] for kind in ("throttled", "dropped", "short"))
        if result is None:
            # The commit may have happened just before the kill.
            assert self._output() in (before, self._expected())
            happened["resumed"] += 1
            store.reshape(Shape())
            result = self._sort(strike=False)
        if "error" in result:
            assert (self.fault, result["error"]) == ("change input", "InputChanged"), result
            assert self._output() == before
            happened["clear error"] += 1
        else:
            assert self._output() == self._expected()
            happened.update(exact=1, retried=result["retried"], speculated=result["speculated"])
        wait_for(lambda: all(is_gone(process.pid) for process in self.family))
        left = [url for url in store.urls() if url.startswith(self.root) and not url.startswith(self.output)]
        assert left == [self.root + "in.csv"]
        # A process can be killed between starting an upload and recording it.
        happened["workers struck"] = int(self.struck)
        happened["open uploads"] = len(store.open_uploads())
        return happened

    def _shape(self) -> Shape:
        errors = self.fault == "storage errors" or self.pick.random() < 0.3
        faults = Faults(self.seed, throttled=0.06, dropped=0.03, short=0.03) if errors else Faults()
        pattern = _PHASES[self.pick.choice(["shuffle", "reduce"])]
        stalls = (Stall(4, pattern, trigger=pattern, times=1),) if self.fault == "straggler" else ()
        return Shape(latency=0.004, faults=faults, stalls=stalls)

    def _sort(self, strike: bool) -> dict | None:
        config = json.dumps({"localhost": {"worker_processes": self.slots}})
        with (
            tempfile.TemporaryDirectory() as temporary,
            subprocess.Popen(
                [sys.executable, "-c", _SORT, json.dumps(self.options)],
                env=os.environ | self.store.variables | {"LITHOPS_CONFIG": config, "TMPDIR": temporary},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as coordinator,
        ):
            try:
                if strike and self.fault not in ("straggler", "storage errors"):
                    self._strike(coordinator)
                printed, logged = coordinator.communicate(timeout=_HANG_SECONDS)
            finally:
                coordinator.kill()
            wait_for(lambda: not os.listdir(temporary))
        assert coordinator.returncode in (0, -signal.SIGKILL), logged.decode()
        return json.loads(printed) if coordinator.returncode == 0 else None

    def _strike(self, coordinator: subprocess.Popen) -> None:
        def reached():
            return any(re.search(_PHASES[self.phase], line) for _, _, line in self.store.log())

        wait_for(lambda: coordinator.poll() is not None or reached(), _HANG_SECONDS)
        time.sleep(self.pick.uniform(0, 0.02) + (0.3 * self.pick.random() if self.phase == "start" else 0))
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(coordinator.pid).children(recursive=True)
            self.family.update(family)
            # The launcher is the only child. Its childless descendants are workers, or will fork them.
            workers = [process for process in family[1:] if not process.children()]
            if self.fault == "kill coordinator":
                coordinator.kill()
            elif self.fault == "change input":
                self.store.put(self.root + "in.csv", b"id,text\n" + b"".join(reversed(self.rows)))
            elif workers:
                fault = signal.SIGKILL if self.fault == "kill worker" else signal.SIGSTOP
                self.pick.choice(workers).send_signal(fault)
                self.struck = True

    def _expected(self) -> bytes:
        return b"".join(sorted(self.rows, key=lambda row: int(row.partition(b",")[0])))

    def _output(self) -> bytes | None:
        """The rows that a reader who follows the manifest gets."""
        paths = [self.output]
        if self.output.endswith("/"):
            if not (manifest := self.store.get(self.output + "_manifest.json")):
                return None
            paths = [self.output + part["name"] for part in json.loads(manifest)["parts"]]
        return b"".join(self.store.get(path).removeprefix(b"id,text\n") for path in paths)


def run_trial(seed: int) -> Counter:
    with ShapedStore() as store:
        return Trial(store, seed).run()


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print(json.dumps({"seed": seed, **run_trial(seed)}), flush=True)
