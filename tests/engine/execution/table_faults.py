"""The fault run's trials of each `mode`, on disk and on MinIO. Every coordinator is a process of its own.

A coordinator is given a script: before the nth call of one of its store's methods within the commit, it sends
itself a signal or fails. A stopped one waits for the trial, which is how commits are made to meet.
"""

import io
import itertools
import json
import os
import random
import signal
from collections import Counter

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import StorageError
from airflow_provider_serverless_sort.engine.sinks import folder, table
from airflow_provider_serverless_sort.engine.storage import Access, find_inputs, open_store
from tests.engine.execution.coordinator import HANG_SECONDS, Sort
from tests.engine.execution.scripted import wait_for

FAULTS = ("kill in commit", "commit together", "suspend in commit", "fail in commit", "kill a worker")
MODES = ("overwrite", "overwrite_partitions", "append")
STORES = ("disk", "minio")
#: Steps that come before the manifest is replaced. Each job writes at least two parts.
_EARLY_STEPS = [("write", 1), ("finish_upload", 1), ("finish_upload", 2), ("write_if", 1)]
_LATE_STEPS = [("delete", 1), ("delete", 2)]


def kind_of(seed):
    """Returns a fault, a mode and a store. Any 30 seeds in a row have each combination."""
    return FAULTS[seed % len(FAULTS)], MODES[seed % len(MODES)], STORES[seed % len(STORES)]


class Load:
    """One job's input. A row is its day and a key that no other row has."""

    def __init__(self, trial, name, days):
        self.name = name
        self.rows = [(day, next(trial.keys)) for day in days for _ in range(trial.pick.randint(1, 200))]
        trial.pick.shuffle(self.rows)
        trial.place.put({f"in/{name}.parquet": _parquet(self.rows)})

    def onto(self, rows, mode):
        """What a table of these rows holds after this job."""
        days = {day for day, _ in self.rows}
        kept = {"overwrite": [], "overwrite_partitions": [row for row in rows if row[0] not in days]}
        return sorted(kept.get(mode, rows) + self.rows)


class TableTrial:
    def __init__(self, place, seed):
        self.place = place
        self.pick = random.Random(seed)
        self.fault, self.mode, store = kind_of(seed)
        self.keys = itertools.count()
        self.happened = Counter([self.fault, self.mode, store])
        self.started = []

    def run(self):
        """Checks every guarantee, and returns what happened."""
        first = Load(self, "first", "abcdefgh")
        here = self.place.environment(in_process=True)
        engine.sort(
            self.place / "in/first.parquet", self.place / "t/", key="k", partition_by="d", environment=here
        )
        theirs = [("a", next(self.keys))]
        self.place.put({"t/d=a/theirs.parquet": _parquet(theirs)})
        try:
            expected = getattr(self, self.fault.replace(" ", "_"))(sorted(first.rows + theirs))
        finally:
            for sort in self.started:
                sort.process.kill()
        assert self.our_rows() == expected
        # Other engines read every file, so nothing but the manifest may be left beside the rows.
        files = {name: data for name, data in self.place.contents().items() if not name.startswith("in/")}
        del files["t/_manifest.json"]
        assert all(name.startswith("t/d=") and name.endswith(".parquet") for name in files), list(files)
        assert _rows(files) == expected
        return self.happened

    def kill_in_commit(self, before):
        load = Load(self, "job", "abz")
        step = self.pick.choice(_EARLY_STEPS + _LATE_STEPS)
        assert self.start(load, [(*step, "SIGKILL")]).result() is None
        self.happened["killed"] += 1
        after = load.onto(before, self.mode)
        assert self.our_rows() == (after if step in _LATE_STEPS else before)
        self.succeeds(self.start(load))
        return after

    def fail_in_commit(self, before):
        load = Load(self, "job", "abz")
        files = self.place.contents()
        sort = self.start(load, [(*self.pick.choice(_EARLY_STEPS), "fail")])
        assert sort.result()["error"] == "StorageError"
        self.happened["clear error"] += 1
        assert self.place.contents() == files
        self.succeeds(self.start(load))
        return load.onto(before, self.mode)

    def kill_a_worker(self, before):
        load = Load(self, "job", "abz")
        sort = self.start(load, [("prepare", 1, "SIGSTOP")], num_mappers=2, num_reducers=2)
        family = _stopped(sort).children(recursive=True)
        self.pick.choice([process for process in family if not process.children()]).kill()
        sort.process.send_signal(signal.SIGCONT)
        self.succeeds(sort)
        return load.onto(before, self.mode)

    def commit_together(self, before):
        """Backfills reach their commits at once. In half of the trials one is killed there, and rerun."""
        loads = [Load(self, days, days) for days in ("ab", "cd", "ey", "fz")[: self.pick.randint(3, 4)]]
        scripts = [[("commit", 1, "SIGSTOP")] for _ in loads]
        if has_kill := self.pick.random() < 0.5:
            scripts[0].append((*self.pick.choice(_EARLY_STEPS[1:]), "SIGKILL"))
        sorts = list(map(self.start, loads, scripts))
        for process in list(map(_stopped, sorts)):
            process.resume()
        for sort in sorts[has_kill:]:
            self.succeeds(sort)
        if has_kill:
            assert sorts[0].result() is None
            self.happened["killed"] += 1
            self.succeeds(self.start(loads[0]))
        if self.mode == "overwrite":
            found = self.our_rows()
            assert found in [sorted(load.rows) for load in loads]
            return found
        for load in loads:
            before = load.onto(before, self.mode)
        return before

    def suspend_in_commit(self, before):
        """Another job takes over. The first then wakes, and may be killed before it can clean up."""
        load = Load(self, "job", "abz")
        other = Load(self, "other", "cy")
        script = [(*self.pick.choice(_EARLY_STEPS[1:3]), "SIGSTOP")]
        if self.pick.random() < 0.5:
            script.append(("write_if", 1, "SIGKILL"))
        sort = self.start(load, script)
        process = _stopped(sort)
        self.succeeds(self.start(other))
        process.resume()
        result = sort.result()
        assert result is None or "error" in result
        self.happened["clear error" if result else "killed"] += 1
        between = other.onto(before, self.mode)
        assert self.our_rows() == between
        self.succeeds(self.start(load))
        return load.onto(between, self.mode)

    def start(self, load, script=(), **options):
        options = {
            "input_path": self.place / f"in/{load.name}.parquet",
            "output_path": self.place / "t/",
            "key": "k",
            "partition_by": "d",
            "mode": self.mode,
            "job_id": load.name,
            "num_mappers": 2 if self.pick.random() < 0.25 else None,
        } | options
        setup = f"from {__name__} import follow; follow({options['output_path']!r}, {json.dumps(script)})"
        self.started.append(Sort(options, self.place.server.variables if self.place.server else {}, setup))
        self.happened["jobs"] += 1
        return self.started[-1]

    def succeeds(self, sort):
        assert "error" not in sort.result(), sort.result()
        self.happened["exact"] += 1

    def our_rows(self):
        entries = find_inputs(self.place / "t/", self.place.access)
        return _rows({entry.path: self.place.store.read(entry.path) for entry in entries})


def follow(output, script):
    """Makes the coordinator in this process follow a script of (method, nth call, signal or "fail")."""

    def watch(owner, name):
        call = getattr(owner, name)
        calls = itertools.count(1)

        def watched(*arguments, **options):
            number = next(calls)
            for action in (action for *step, action in script if step == [name, number]):
                if action == "fail":
                    raise StorageError("The script says so.")
                os.kill(os.getpid(), getattr(signal, action))
            if name == "commit":
                for method in {method for method, _ in _EARLY_STEPS + _LATE_STEPS}:
                    watch(open_store(output, Access()), method)
            return call(*arguments, **options)

        setattr(owner, name, watched)

    watch(folder.FolderSink, "prepare")
    watch(table.TableSink, "commit")


def _stopped(sort):
    process = psutil.Process(sort.process.pid)
    wait_for(lambda: process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE), HANG_SECONDS)
    assert process.status() == psutil.STATUS_STOPPED, sort.result()
    return process


def _parquet(rows):
    sink = io.BytesIO()
    pq.write_table(pa.table({"d": [day for day, _ in rows], "k": [key for _, key in rows]}), sink)
    return sink.getvalue()


def _rows(files):
    return sorted(
        (name.split("/d=")[1][0], key)
        for name, data in files.items()
        for key in pq.ParquetFile(io.BytesIO(data)).read()["k"].to_pylist()
    )
