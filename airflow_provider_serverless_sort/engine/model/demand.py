"""The bytes, requests and computing that each phase of the engine's sort needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..execution import Limits, pace_for
from ..memory import MemoryBudget
from ..shuffle import geometry as shuffle
from ..sinks.joining import parts_per_task
from ..sinks.shared_file import upload_part_size
from ..sinks.writer import MAX_UPLOADS, MIN_UPLOAD_PART
from ..storage import Entry
from ..storage.compression import split_extension
from .equations import PhaseDemand, Transfer
from .store_speeds import MB, StoreFigures, WorkerFigures

#: About how many times larger records are than a compressed or Parquet file, until that is known.
_EXPANSION = 4
_TYPICAL_ROW = 100
_KEYS_A_PAGE = 1000

# Computing, in keys of the profiler's probe for each row and byte. Fitted to rows of 23 and of 100 bytes.
_MAP_ROW, _MAP_BYTE = 0.85, 0.001
_REDUCE_ROW, _REDUCE_BYTE = 0.3, 0.0006
# Writing Parquet or compressed text: roughly 3 s a gigabyte, though that varies much with the columns.
_ENCODE_BYTE = 0.06
# On an object store, a task first touches buffers for twice its data, up to about four runs or windows.
_FRESH_BYTE, _BUFFERS = 0.01, 4
# Loading the compiled loops and keying the sample; and importing an object store's SDK.
_SAMPLE_WORK, _SDK_WORK = 1e6, 3e6
#: A worker that reads faster than this does not wait on a network, but copies with the cores that also sort.
_COPYING = 1000 * MB

# The coordinator's own reads and writes, one after another: to open the job, and to commit and close it.
_OPENING, _CLOSING = (5, 2), (6, 5)
# An attempt's order is written and read, and so is its result.
_HAND_OVER = 2
# A new worker reads the board and writes its status, and that is read.
_GREETING = 3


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
        """As far as a listing tells."""

        def packed(path: str) -> bool:
            extension, codec = split_extension(path)
            return parquet or bool(codec) or extension == ".parquet"

        size = sum(entry.size * (_EXPANSION if packed(entry.path) else 1) for entry in inputs)
        return cls(size, files=len(inputs))


@dataclass(frozen=True)
class Place:
    """A store, as far as the model cares."""

    figures: StoreFigures
    remote: bool
    #: How many requests one process has under way there, given many to make.
    lanes: int


@dataclass(frozen=True)
class Setting:
    """Everything about a sort that its time depends on, but for the numbers of tasks."""

    workload: Workload
    input: Place
    #: The output is taken to be in the same store.
    scratch: Place
    workers: WorkerFigures
    limits: Limits
    #: The most workers at a time.
    slots: int
    #: Bytes of input read at a time.
    chunk: int


class SortDemand:
    """The phases of a sort with these numbers of tasks. `calls` is 0 in the calling process."""

    def __init__(self, setting: Setting, mappers: int, reducers: int, calls: int) -> None:
        self._setting, self._mappers, self._reducers, self._calls = setting, mappers, reducers, calls
        self._size, self._memory = setting.workload.bytes, MemoryBudget(setting.limits.memory)
        self._rows = setting.workload.rows or self._size // _TYPICAL_ROW
        self._shuffled = self._size + shuffle.ENTRY_OVERHEAD * self._rows
        self._shape = shuffle.geometry(
            self._shuffled, mappers, reducers, self._memory.shuffle, setting.scratch.remote, self._rows
        )
        figures = setting.scratch.figures
        self._pace = pace_for(calls, figures.request_rate, setting.limits.remote)
        #: Control requests a second, which leave that many fewer for the data.
        self.heartbeats = self._pace.requests_a_second(calls) if calls else 0
        left = 1 - min(self.heartbeats / figures.request_rate, 0.5)
        self._reads, self._writes = (
            replace(channel, request_rate=channel.request_rate * left)
            for channel in (figures.read, figures.write)
        )

    def _read(self, name: str, requests: int, size: float = 0, depth: int = 1) -> Transfer:
        return Transfer(name, self._reads, size, requests, depth=depth)

    def _write(self, name: str, requests: int, size: float = 0, depth: int = 1) -> Transfer:
        return Transfer(name, self._writes, size, requests, writes=True, depth=depth)

    def _on_workers(self, phase: PhaseDemand) -> PhaseDemand:
        if not self._calls:
            return phase
        requests = _HAND_OVER * phase.tasks
        control = self._read("read orders", requests), self._write("write results", requests)
        delay = self._pace.tick + self._pace.poll / 2 if self._pace.remote else 0
        return replace(phase, errands=phase.errands + control, hand_over=delay)

    def _streaming(self, phase: PhaseDemand) -> PhaseDemand:
        scratch = self._setting.scratch
        fresh = min(2 * self._size, _BUFFERS * self._shape.run_bytes * phase.tasks) if scratch.remote else 0
        copying = not self._setting.limits.remote and scratch.figures.read.bandwidth > _COPYING
        return self._on_workers(replace(phase, work=phase.work + _FRESH_BYTE * fresh, shares_cores=copying))

    def sample(self) -> PhaseDemand:
        setting = self._setting
        reads = shuffle.sample_reads(self._reducers, self._shape.windows, setting.scratch.remote)
        errands = (
            self._read("inspect", _OPENING[0]),
            self._write("open the job", _OPENING[1]),
            self._read("greet workers", _GREETING * self._calls, depth=max(1, self._calls)),
            Transfer("read samples", setting.input.figures.read, 0, reads, depth=setting.input.lanes),
        )
        work = _SAMPLE_WORK + (_SDK_WORK if setting.scratch.remote or setting.input.remote else 0)
        return PhaseDemand("sample", 1, work=work, errands=errands)

    def map(self) -> PhaseDemand:
        setting, shape, mappers = self._setting, self._shape, self._mappers
        chunk = self._memory.chunk(setting.chunk)
        chunks, files = max(1, math.ceil(self._size / mappers / chunk)), setting.workload.files
        # Small files are read many at a time.
        depth = min(max(1, files // mappers), setting.input.lanes)
        stream = (
            Transfer(
                "read input",
                setting.input.figures.read,
                self._size,
                chunks * mappers + files - 1,
                depth=depth,
            ),
            self._write("write runs", shape.runs, self._shuffled),
        )
        # Two chunks come at once.
        overlaps = setting.scratch.remote and shuffle.writes_behind(shape.run_bytes, self._memory.shuffle)
        pieces = max(1, min(self._size / mappers / (2 * chunk), shape.runs / mappers)) if overlaps else 1
        work = _MAP_ROW * self._rows + _MAP_BYTE * self._size
        return self._streaming(PhaseDemand("map", mappers, stream, work, pieces))

    def reduce(self) -> PhaseDemand:
        remote, shape, reducers = self._setting.scratch.remote, self._shape, self._reducers
        parts = self._setting.workload.parts
        cell = MIN_UPLOAD_PART if parts else upload_part_size(self._size, self._setting.limits)
        # In one file, a reducer's span starts within a cell.
        cells = max(1, math.ceil(self._size / reducers / cell + (0 if parts else 0.5))) * reducers
        stream = (
            self._read(
                "read runs",
                shape.runs * shape.windows,
                self._shuffled,
                shuffle.PARALLEL_READS if remote else 1,
            ),
            self._write("write output", cells, self._size, MAX_UPLOADS if remote else 1),
        )
        batches = min(shuffle.INDEX_BATCHES, self._mappers.bit_length())
        # A part's upload is recorded before it starts, and again with its id.
        uploads = 3 * reducers if parts else 0
        errands = self._read("read indexes", batches * reducers), self._write("start uploads", uploads)
        window = self._shuffled // shape.windows
        pieces = (
            shape.windows / reducers if remote and shuffle.reads_ahead(window, self._memory.shuffle) else 1
        )
        work = _REDUCE_ROW * self._rows + _REDUCE_BYTE * self._size
        work += _ENCODE_BYTE * self._size * self._setting.workload.encoded
        return self._streaming(PhaseDemand("reduce", reducers, stream, work, pieces, errands))

    def join(self) -> PhaseDemand | None:
        """In one file on an object store, the cells that hold an edge between reducers are written last."""
        if self._setting.workload.parts or not self._setting.scratch.remote or self._reducers == 1:
            return None
        cell = upload_part_size(self._size, self._setting.limits)
        cells = max(1, min(self._reducers - 1, math.ceil(self._size / cell)))
        size, depth = min(cells * cell, self._size), self._setting.scratch.lanes
        stream = (
            self._read("read edges", cells + self._reducers - 1, size, depth),
            self._write("write cells", cells, size, depth),
        )
        phase = PhaseDemand(
            "join", math.ceil(cells / parts_per_task(cell, cells, self._setting.limits.concurrency)), stream
        )
        return self._on_workers(phase) if phase.tasks > 1 else phase

    def commit(self) -> PhaseDemand:
        parts = self._reducers if self._setting.workload.parts else 1
        pages, depth = self._shape.runs // _KEYS_A_PAGE, self._setting.scratch.lanes
        errands = (
            self._read("list parts", 2 * parts, depth=depth),
            self._write("complete uploads", 2 * parts, depth=depth),
            self._read("list scratch", _CLOSING[0] + pages),
            self._write("remove scratch", _CLOSING[1] + pages),
        )
        return PhaseDemand("commit", 1, errands=errands)
