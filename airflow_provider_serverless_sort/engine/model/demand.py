"""The bytes, requests and computing that each phase of the engine's sort needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..execution import Limits, pace_for
from ..memory import MB, MemoryBudget
from ..shuffle import geometry as shuffle
from ..sinks.joining import parts_per_task
from ..sinks.shared_file import upload_part_size
from ..sinks.writer import MAX_UPLOADS, MIN_UPLOAD_PART
from ..storage import Entry
from ..storage.compression import split_extension
from .equations import PhaseDemand, Transfer
from .store_speeds import StoreSpeeds, WorkerSpeeds

#: About how many times larger records are than a compressed or Parquet file, until that is known.
_EXPANSION = 4
_TYPICAL_ROW = 100
_KEYS_A_PAGE = 1000

# CPU cost per row and per byte; 1 is the time to sort one probe key. Fitted to rows of 23 and 100 bytes.
_MAP_ROW, _MAP_BYTE = 0.85, 0.001
_REDUCE_ROW, _REDUCE_BYTE = 0.3, 0.0006
# Writing Parquet or compressed text: roughly 3 s a gigabyte, though that varies much with the columns.
_ENCODE_BYTE = 0.06
# Page faults, per byte. On an object store a task allocates twice its data, up to four runs or windows.
_FRESH_BYTE = 0.01
_BUFFERS = 4
# Loading the kernels and keying the sample.
_SAMPLE_WORK = 1e6
# Importing an object store's SDK.
_SDK_WORK = 3e6
#: A worker that reads faster than this does not wait on a network, but copies with the cores that also sort.
_COPYING = 1000 * MB

# The coordinator's own requests, one after another: to open the job, and to commit and close it.
_OPEN_READS, _OPEN_WRITES = 5, 2
_CLOSE_READS, _CLOSE_WRITES = 6, 5
# An attempt's assignment is written and read, and so is its result.
_DISPATCH_REQUESTS = 2
# A new worker reads the assignments and writes its status, and that is read.
_START_REQUESTS = 3


@dataclass(frozen=True)
class Workload:
    """An input's size once expanded, an estimate of its rows, and its number of files."""

    bytes: int
    rows: int | None = None
    files: int = 1
    #: Whether the output is a folder of parts, which needs no joining.
    parts: bool = False
    #: Whether the output is Parquet or compressed, which takes several times the computing.
    encoded: bool = False

    @classmethod
    def of(cls, inputs: Sequence[Entry], parquet: bool = False) -> "Workload":
        """Estimates the workload from a listing, before any file is opened."""

        def packed(path: str) -> bool:
            extension, codec = split_extension(path)
            return parquet or bool(codec) or extension == ".parquet"

        size = sum(entry.size * (_EXPANSION if packed(entry.path) else 1) for entry in inputs)
        return cls(size, files=len(inputs))


@dataclass(frozen=True)
class StoreModel:
    """What the model knows of a store."""

    speeds: StoreSpeeds
    remote: bool
    #: How many requests one process has under way there, given many to make.
    in_flight: int


@dataclass(frozen=True)
class Scenario:
    """Everything about a sort that its time depends on, except the numbers of tasks."""

    workload: Workload
    input: StoreModel
    #: The output is taken to be in the same store.
    scratch: StoreModel
    workers: WorkerSpeeds
    limits: Limits
    #: The most workers at a time.
    slots: int
    #: Bytes of input read at a time.
    chunk: int


class SortDemand:
    """The phases of a sort with these numbers of tasks. `calls` is 0 in the calling process."""

    def __init__(self, scenario: Scenario, mappers: int, reducers: int, calls: int) -> None:
        self._scenario = scenario
        self._mappers, self._reducers = mappers, reducers
        self._calls = calls
        self._size = scenario.workload.bytes
        self._memory = MemoryBudget(scenario.limits.memory)
        self._rows = scenario.workload.rows or self._size // _TYPICAL_ROW
        self._shuffled = self._size + shuffle.ENTRY_OVERHEAD * self._rows
        self._shape = shuffle.geometry(
            self._shuffled, mappers, reducers, self._memory.shuffle, scenario.scratch.remote, self._rows
        )
        speeds = scenario.scratch.speeds
        self._pace = pace_for(calls, speeds.request_rate, scenario.limits.remote)
        #: Control requests a second, which leave that many fewer for the data.
        self.heartbeats = self._pace.requests_a_second(calls) if calls else 0
        left = 1 - min(self.heartbeats / speeds.request_rate, 0.5)
        self._reads, self._writes = (
            replace(direction, request_rate=direction.request_rate * left)
            for direction in (speeds.read, speeds.write)
        )

    def _read(self, name: str, requests: int, size: float = 0, depth: int = 1) -> Transfer:
        return Transfer(name, self._reads, size, requests, depth=depth)

    def _write(self, name: str, requests: int, size: float = 0, depth: int = 1) -> Transfer:
        return Transfer(name, self._writes, size, requests, writes=True, depth=depth)

    def _on_workers(self, phase: PhaseDemand) -> PhaseDemand:
        if not self._calls:
            return phase
        requests = _DISPATCH_REQUESTS * phase.tasks
        control = self._read("read orders", requests), self._write("write results", requests)
        delay = self._pace.tick + self._pace.poll / 2 if self._pace.remote else 0
        return replace(phase, overhead=phase.overhead + control, dispatch_seconds=delay)

    def _streaming(self, phase: PhaseDemand) -> PhaseDemand:
        scratch = self._scenario.scratch
        fresh = min(2 * self._size, _BUFFERS * self._shape.run_bytes * phase.tasks) if scratch.remote else 0
        copying = not self._scenario.limits.remote and scratch.speeds.read.bandwidth > _COPYING
        return self._on_workers(replace(phase, work=phase.work + _FRESH_BYTE * fresh, shares_cores=copying))

    def sample(self) -> PhaseDemand:
        scenario = self._scenario
        reads = shuffle.sample_reads(self._reducers, self._shape.windows, scenario.scratch.remote)
        overhead = (
            self._read("inspect", _OPEN_READS),
            self._write("open the job", _OPEN_WRITES),
            self._read("greet workers", _START_REQUESTS * self._calls, depth=max(1, self._calls)),
            Transfer("read samples", scenario.input.speeds.read, 0, reads, depth=scenario.input.in_flight),
        )
        work = _SAMPLE_WORK + (_SDK_WORK if scenario.scratch.remote or scenario.input.remote else 0)
        return PhaseDemand("sample", 1, work=work, overhead=overhead)

    def map(self) -> PhaseDemand:
        scenario = self._scenario
        shape = self._shape
        mappers = self._mappers
        chunk = self._memory.chunk(scenario.chunk)
        chunks = max(1, math.ceil(self._size / mappers / chunk))
        files = scenario.workload.files
        # Small files are read many at a time.
        depth = min(max(1, files // mappers), scenario.input.in_flight)
        stream = (
            Transfer(
                "read input",
                scenario.input.speeds.read,
                self._size,
                chunks * mappers + files - 1,
                depth=depth,
            ),
            self._write("write runs", shape.runs, self._shuffled),
        )
        # Two chunks come at once.
        overlaps = scenario.scratch.remote and shuffle.writes_behind(shape.run_bytes, self._memory.shuffle)
        batches = max(1, min(self._size / mappers / (2 * chunk), shape.runs / mappers)) if overlaps else 1
        work = _MAP_ROW * self._rows + _MAP_BYTE * self._size
        return self._streaming(PhaseDemand("map", mappers, stream, work, batches))

    def reduce(self) -> PhaseDemand:
        remote = self._scenario.scratch.remote
        shape = self._shape
        reducers = self._reducers
        parts = self._scenario.workload.parts
        part_size = MIN_UPLOAD_PART if parts else upload_part_size(self._size, self._scenario.limits)
        # In one file, a reducer's span starts within an upload part.
        upload_parts = max(1, math.ceil(self._size / reducers / part_size + (0 if parts else 0.5))) * reducers
        stream = (
            self._read(
                "read runs",
                shape.runs * shape.windows,
                self._shuffled,
                shuffle.PARALLEL_READS if remote else 1,
            ),
            self._write("write output", upload_parts, self._size, MAX_UPLOADS if remote else 1),
        )
        index_updates = min(shuffle.INDEX_BATCHES, self._mappers.bit_length())
        # A part's upload is recorded before it starts, and again with its id.
        uploads = 3 * reducers if parts else 0
        overhead = self._read("read indexes", index_updates * reducers), self._write("start uploads", uploads)
        window = self._shuffled // shape.windows
        batches = (
            shape.windows / reducers if remote and shuffle.reads_ahead(window, self._memory.shuffle) else 1
        )
        work = _REDUCE_ROW * self._rows + _REDUCE_BYTE * self._size
        if self._scenario.workload.encoded:
            work += _ENCODE_BYTE * self._size
        return self._streaming(PhaseDemand("reduce", reducers, stream, work, batches, overhead))

    def join(self) -> PhaseDemand | None:
        """In one file on an object store, upload parts that several reducers share are written last."""
        if self._scenario.workload.parts or not self._scenario.scratch.remote or self._reducers == 1:
            return None
        part_size = upload_part_size(self._size, self._scenario.limits)
        upload_parts = max(1, min(self._reducers - 1, math.ceil(self._size / part_size)))
        size = min(upload_parts * part_size, self._size)
        depth = self._scenario.scratch.in_flight
        stream = (
            self._read("read edges", upload_parts + self._reducers - 1, size, depth),
            self._write("write cells", upload_parts, size, depth),
        )
        phase = PhaseDemand(
            "join",
            math.ceil(
                upload_parts / parts_per_task(part_size, upload_parts, self._scenario.limits.concurrency)
            ),
            stream,
        )
        return self._on_workers(phase) if phase.tasks > 1 else phase

    def commit(self) -> PhaseDemand:
        parts = self._reducers if self._scenario.workload.parts else 1
        pages = self._shape.runs // _KEYS_A_PAGE
        depth = self._scenario.scratch.in_flight
        overhead = (
            self._read("list parts", 2 * parts, depth=depth),
            self._write("complete uploads", 2 * parts, depth=depth),
            self._read("list scratch", _CLOSE_READS + pages),
            self._write("remove scratch", _CLOSE_WRITES + pages),
        )
        return PhaseDemand("commit", 1, overhead=overhead)
